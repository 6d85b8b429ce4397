"""Honest trees in little bags, and the local linear equations that every forest solves on them.

After Athey, Tibshirani and Wager (2019). A forest weighs the rows that share a point's leaves, and
solves mean(Z (y - D theta)) = 0 under those weights. Forests differ only in Z and D.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.parallel import cores, spread_jobs, stream
from banditlab.learning.forest_kernels import BINS, Sample, add_leaf_means, grow, scratch_for

BLOCK_CELLS = 2**22


class Tree(NamedTuple):
    nodes: Any
    held: Any  # the rows that fill its leaves, none of which chose a split


@dataclass(frozen=True)
class Bins:
    edges: list[Floats]

    @classmethod
    def fit(cls, matrix: Floats) -> "Bins":
        edges = []
        for column in matrix.T:
            ordered = np.sort(column)
            values = ordered[np.append(True, ordered[1:] > ordered[:-1])]
            below = np.arange(len(values) - 1)
            if len(values) > BINS:
                quantiles = ordered[np.arange(1, BINS) * len(ordered) // BINS]
                below = np.unique(np.searchsorted(values, quantiles).clip(max=len(values) - 2))
            edges.append((values[below] + values[below + 1]) / 2)
        return cls(edges)

    def codes(self, matrix: Floats) -> Any:
        """Features x rows."""
        pairs = zip(self.edges, matrix.T, strict=True)
        return np.array([np.searchsorted(edges, column) for edges, column in pairs], np.uint8)


@dataclass(frozen=True)
class Equations:
    """One row of Z and of D for each training row, and a ridge penalty on each coefficient."""

    instruments: Floats
    regressors: Floats
    outcome: Floats
    penalty: Any = 0.0

    def moments(self) -> Floats:
        right = np.column_stack([self.regressors, self.outcome])
        products = self.instruments[:, :, None] * right[:, None, :]
        return np.ascontiguousarray(products.reshape(len(right), -1))


@dataclass(frozen=True)
class Grove:
    """Bags of two trees. Each bag grows on half of the clusters, and the next on the other half."""

    bags: list[tuple[Tree, Tree]]
    halves: list[Any]  # for each two bags, a bit a row: whether the first of them has it
    importance: Floats
    n_jobs: int | None

    @classmethod
    def grow(
        cls,
        sample: Sample,
        clusters: Ints,
        *,
        trees: int,
        min_leaf: int,
        tries: int,
        seed: int,
        n_jobs: int | None,
    ) -> "Grove":
        units, features = int(clusters.max()) + 1, len(sample.codes)

        def four_trees(index: int, advance: Any) -> tuple[list[Tree], Any, Floats]:
            rng, grown, importance = stream(seed, index), [], np.zeros(features)
            order = rng.permutation(units)
            for half in (order[: units // 2],) * 2 + (order[units // 2 :],) * 2:
                part = np.zeros(units, np.int8)
                part[half] = rng.permutation(len(half)) % 2 + 1
                part = part[clusters]
                rows, held = (np.flatnonzero(part == use).astype(np.uint32) for use in (2, 1))
                nodes = np.empty((2 * len(rows) + 1, 3), np.int32)
                settings = min_leaf, tries, int(rng.integers(1, 2**31 - 1))
                work = scratch_for(max(len(rows), len(held)), features)
                count = grow(sample, rows, held, settings, work, nodes, importance)
                grown.append(Tree(nodes[:count].copy(), held))
            advance(1.0)
            return grown, np.packbits(part == 0), importance

        parts = spread_jobs(four_trees, math.ceil(trees / 4), n_jobs, None)
        bags = [(grown[at], grown[at + 1]) for grown, _, _ in parts for at in (0, 2)]
        importance = np.sum([part[2] for part in parts], axis=0)
        return cls(bags, [part[1] for part in parts], importance / (importance.sum() or 1), n_jobs)

    def solve(
        self, equations: Equations, codes: Any, contrasts: Floats, *, own: bool, spread: bool
    ) -> tuple[Floats, Floats]:
        """Each point's contrast of theta and, with `spread`, its standard error.

        With `own` the points are the training rows, and each uses only bags that lack it.
        """
        table, count = equations.moments(), codes.shape[1]
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else cores()
        step = max(min(BLOCK_CELLS // table.shape[1], math.ceil(count / threads)), 1024)

        def block(index: int, advance: Any) -> tuple[Floats, Floats]:
            rows = slice(index * step, min((index + 1) * step, count))
            reader = _Reader(self, table, np.ascontiguousarray(codes[:, rows].T), rows, own)
            return reader.solve(equations, contrasts[rows], spread)

        blocks = spread_jobs(block, max(math.ceil(count / step), 1), self.n_jobs, None)
        values, errors = map(np.concatenate, zip(*blocks, strict=True))
        return values, errors


@dataclass(frozen=True)
class _Reader:
    """One block of points on its way through the trees."""

    grove: Grove
    table: Floats
    points: Any
    rows: slice
    own: bool

    @property
    def bag_count(self) -> int:
        return len(self.grove.bags) // (2 if self.own else 1)

    def _bags(self) -> Iterator[tuple[tuple[Tree, Tree], Ints]]:
        everyone = np.arange(len(self.points))
        for index, bag in enumerate(self.grove.bags):
            if not self.own:
                yield bag, everyone
                continue
            in_first: Bools = np.unpackbits(self.grove.halves[index // 2])[self.rows].view(bool)
            yield bag, np.flatnonzero(in_first if index % 2 else ~in_first)

    def _add(self, tree: Tree, chosen: Ints, out: Floats) -> None:
        means, ready = np.empty((len(tree.nodes), out.shape[1])), np.zeros(len(tree.nodes), bool)
        add_leaf_means(tree.nodes, tree.held, self.table, self.points, chosen, means, ready, out)

    def solve(self, equations: Equations, contrasts: Floats, spread: bool) -> tuple[Floats, Floats]:
        count, width = len(self.points), equations.regressors.shape[1]
        totals = np.zeros((count, self.table.shape[1]))
        for bag, chosen in self._bags():
            for tree in bag:
                self._add(tree, chosen, totals)
        means = totals.reshape(count, width, width + 1) / (2 * self.bag_count)
        # The sliver keeps a neighbourhood in which nothing varies solvable. Its error is then huge.
        sliver = 1e-12 * np.abs(equations.instruments * equations.regressors).mean(axis=0) + 1e-100
        gram = means[:, :, :-1] + np.diag(equations.penalty + sliver)
        theta = np.linalg.solve(gram, means[:, :, -1:])[:, :, 0]
        values = np.einsum("ij,ij->i", contrasts, theta)
        if not spread:
            return values, np.full(count, np.nan)
        pull = np.linalg.solve(gram.swapaxes(1, 2), contrasts[:, :, None])
        influence = pull * np.column_stack([-theta, np.ones(count)])[:, None, :]
        return values, self._std_errors(influence.reshape(totals.shape))

    def _std_errors(self, influence: Floats) -> Floats:
        """Half-samples vary as much as the whole sample does, but for the trees' own noise."""
        total, squares, within = np.zeros((3, len(self.points)))
        for bag, chosen in self._bags():
            errors = []
            for tree in bag:
                self._add(tree, chosen, means := np.zeros(influence.shape))
                errors.append(np.einsum("ij,ij->i", means, influence))
            middle, gap = (errors[0] + errors[1]) / 2, (errors[0] - errors[1]) / 2
            total, squares, within = total + middle, squares + middle**2, within + gap**2
        bags = self.bag_count
        between, within = (squares - total**2 / bags).clip(0) / (bags - 1), within / bags
        # The difference can fall below zero by chance, so take its mean given that it is positive.
        noise = np.sqrt(2 * (between**2 + within**2) / bags) + 1e-300
        ratio = (between - within) / noise
        sampling = noise * (ratio + math.sqrt(2 / math.pi) / erfcx(-ratio / math.sqrt(2)))
        return np.asarray(np.sqrt(sampling + within / bags))

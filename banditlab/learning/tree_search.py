"""The best tree of depth two by exhaustive search, and deeper ones by looking two levels ahead."""

import math
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.core.parallel import Advance, spread_jobs
from banditlab.learning.tree_kernels import scan, sweep
from banditlab.learning.tree_questions import Column, columns_of
from banditlab.serving.trees import Branch, Leaf, Node, Path, rows_on

CAPS = (16_383, 1_023, 255, 63)  # on a column's split points: the first that is affordable
AFFORDABLE_STEPS = 3e10  # a step is about one addition
MOST_STEPS = 3e12
TIE = 1e-11  # a gain below this share of all the scores is rounding


@dataclass(frozen=True)
class _Options:
    """Every first question at a node, and what each answer's rows would then earn."""

    columns: list[Column]
    as_leaves: Floats  # answers x questions
    with_split: Floats


@dataclass
class Search:
    """It keeps what it finds, so that trying another penalty costs next to nothing."""

    table: pd.DataFrame
    scores: Floats
    actions: tuple[str, ...]
    min_leaf: int
    max_splits: int | None
    n_jobs: int | None
    is_exact: bool = field(default=True, init=False)
    _known: dict[tuple[Path, bool], _Options] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        # Taking a constant from a row changes no choice, and keeps the sums small.
        centred = self.scores - self.scores.mean(axis=1, keepdims=True)
        self._tie = TIE * float(np.abs(centred).sum())
        self.scores = np.ascontiguousarray(np.column_stack([centred, np.ones(len(centred))]))
        self._pairs = math.comb(len(self.actions), 2)

    def tree(self, depth: int, penalty: float, path: Path = ()) -> Node:
        """The tree with the largest total score, less `penalty` for each split."""
        rows = rows_on(path, self.table)
        totals = self.scores[rows, :-1].sum(axis=0)
        leaf = Leaf(self.actions[int((totals >= totals.max() - self._tie).argmax())], len(rows))
        if not depth or len(rows) < 2 * self.min_leaf:
            return leaf
        if (key := (path, depth > 1)) not in self._known:
            self._known[key] = self._options(rows, depth > 1)
        options, cost = self._known[key], penalty + self._tie
        values = np.maximum(options.as_leaves, options.with_split - cost).sum(axis=0) - cost
        if values.max(initial=-np.inf) <= totals.max():
            return leaf
        index = int((values >= values.max() - self._tie / 4).argmax())
        for column in options.columns:
            if index < (count := len(column.groups) or len(column.tops)):
                break
            index -= count
        question = column.question(index)
        yes, no = (self.tree(depth - 1, penalty, (*path, (question, a))) for a in (True, False))
        return Branch(question, yes, no)

    def _options(self, rows: Ints, looks_ahead: bool) -> _Options:
        scores = self.scores[rows]
        columns = self._columns(rows, scores, looks_ahead)
        self.is_exact &= all(column.is_complete for column in columns)
        if not columns:
            return _Options([], np.empty((2, 0)), np.empty((2, 0)))
        total = scores.sum(axis=0)

        def as_leaves(column: Column) -> Floats:
            sides = np.array([yes := column.yes_sums, total - yes])
            return np.where(sides[:, :, -1] >= self.min_leaf, sides[:, :, :-1].max(axis=2), -np.inf)

        values = np.hstack([as_leaves(column) for column in columns])
        if not looks_ahead:
            return _Options(columns, values, values)
        below = spread_jobs(
            lambda index, advance: self._below(columns[index], columns, scores, advance),
            len(columns),
            self.n_jobs,
            None,
        )
        return _Options(columns, values, np.hstack(below))

    def _columns(self, rows: Ints, scores: Floats, looks_ahead: bool) -> list[Column]:
        if not looks_ahead:
            return list(columns_of(self.table, rows, scores, self.max_splits or len(rows)))
        for cap in [self.max_splits] if self.max_splits else CAPS:
            columns = list(columns_of(self.table, rows, scores, cap))
            steps = sum(min(self._steps(a, b)) for a in columns for b in columns)
            # The largest cap is worth its time only if it makes the search exact.
            is_wasted = cap == CAPS[0] and not all(c.is_complete or c.groups for c in columns)
            if steps <= AFFORDABLE_STEPS and not is_wasted:
                break
        if steps > MOST_STEPS:
            raise InputError(
                f"Depth 2 on {counted(len(rows), 'row')}, {self.table.shape[1]:,} columns "
                f"and {len(self.actions):,} actions would take hours. Use fewer columns, "
                "max_depth=1 or a smaller max_splits."
            )
        return columns

    def _steps(self, first: Column, second: Column) -> tuple[float, float]:
        """The work of `scan` and of `sweep`, for one column below another."""
        rows, bins, width = len(first.codes), len(second.sums), self.scores.shape[1]
        moved = rows * (1 + len(first.groups) * (len(first.levels) < 10) / 2)
        looks = (len(first.groups) or len(first.tops)) * (bins + 4 * len(second.groups))
        can_sweep = self.min_leaf == 1 and not first.groups and not second.groups
        swept = 8 * rows * math.log2(2 * bins) * (self._pairs + 2) if can_sweep else math.inf
        return 4 * (moved + 2 * looks) * width, swept

    def _below(
        self, first: Column, columns: list[Column], scores: Floats, advance: Advance
    ) -> Floats:
        """For each question on `first`, the value of the best split of each answer's rows."""
        totals = np.array([yes := first.yes_sums, first.sums.sum(axis=0) - yes])
        if not first.groups:
            rows = np.argsort(first.codes, kind="stable")
            return self._pass(first, columns, rows, scores, totals, advance)
        found = []
        for at, group in enumerate(first.groups):
            rows = np.flatnonzero(np.isin(first.codes, group))
            found.append(self._pass(first, columns, rows, scores, totals[:, [at]].copy(), advance))
        return np.hstack(found)

    def _pass(
        self,
        first: Column,
        columns: list[Column],
        rows: Ints,
        scores: Floats,
        totals: Floats,
        advance: Advance,
    ) -> Floats:
        """`rows` answer yes, in the order in which the questions take them."""
        ends, scores = totals[0, :, -1].astype(np.int64), scores.take(rows, axis=0)
        best, part = np.full((2, len(ends)), -np.inf), np.empty(len(self.actions))
        for second in columns:
            advance(0.0)  # lets an interrupt through
            codes, (scanned, swept) = second.codes.take(rows), self._steps(first, second)
            if swept < scanned:
                self._sweep(codes, len(second.sums), scores, ends, best)
            else:
                sums = np.array([np.zeros_like(second.sums), second.sums])
                scan(codes, scores, ends, totals, second.listing, self.min_leaf, sums, part, best)
        return best

    def _sweep(self, codes: Ints, bins: int, scores: Floats, ends: Ints, best: Floats) -> None:
        pairs = np.array(list(combinations(range(len(self.actions)), 2)))
        shape = 2 << (bins - 1).bit_length(), 3, len(pairs)
        sweep(codes, scores, ends, pairs, np.zeros(shape), best[0])
        # The other answer's rows are the same sweep, from the far end.
        backward, from_end = best[1, ::-1].copy(), len(codes) - ends[::-1]
        sweep(codes[::-1].copy(), scores[::-1].copy(), from_end, pairs, np.zeros(shape), backward)
        best[1] = backward[::-1]

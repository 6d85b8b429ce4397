"""The best tree of depth two by exhaustive search, and deeper ones by looking two levels ahead."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.core.parallel import Advance, spread_jobs
from banditlab.learning.base import row_means
from banditlab.learning.tree_kernels import scan, sweep
from banditlab.learning.tree_questions import Column, columns_of
from banditlab.learning.tree_shortlists import promising_actions, promising_columns
from banditlab.serving.trees import Branch, Leaf, Node, Path, rows_on

MOST_STEPS = 3e12  # a step is about one addition
TIE = 1e-11  # a gain below this share of all the scores is rounding


class Effort(NamedTuple):
    """How hard a search looks ahead. Past `steps` it takes shortlists, and then lower caps."""

    caps: tuple[int, ...]  # on a column's split points
    steps: float
    last_cap: int | None = None  # on those of a split that has only leaves below it


@dataclass(frozen=True)
class _Options:
    """Every first question at a node, and what each answer's rows would then earn."""

    columns: list[Column]
    as_leaves: Floats  # answers x questions
    with_split: Floats | None  # if there was a look ahead


@dataclass
class Search:
    """It keeps what it finds, so that trying another penalty costs next to nothing."""

    table: pd.DataFrame
    scores: Floats
    actions: tuple[str, ...]
    min_leaf: int
    effort: Effort
    n_jobs: int | None
    is_exact: bool = field(default=True, init=False)
    _leaves: dict[Path, tuple[Leaf, float]] = field(default_factory=dict, init=False)
    _known: dict[tuple[Path, bool], _Options] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        # Taking a constant from a row changes no choice, and keeps the sums small.
        given, self.scores = self.scores, np.ones((len(self.scores), len(self.actions) + 1))
        centred = np.subtract(given, row_means(given), out=self.scores[:, :-1])
        self._cells = {str(name): column.values for name, column in self.table.items()}
        self._tie = TIE * float(np.abs(centred).sum())

    def tree(self, depth: int, penalty: float, path: Path = ()) -> Node:
        """The tree with the largest total score, less `penalty` for each split."""
        if path not in self._leaves:
            rows = rows_on(path, self.table)
            totals = np.einsum("ij->j", self.scores.take(rows, axis=0))[:-1]
            action = self.actions[int((totals >= totals.max() - self._tie).argmax())]
            self._leaves[path] = Leaf(action, len(rows)), totals.max()
        leaf, unsplit = self._leaves[path]
        if not depth or leaf.rows < 2 * self.min_leaf:
            return leaf
        if (key := (path, depth > 1)) not in self._known:
            self._known[key] = self._options(rows_on(path, self.table), depth > 1)
        options, cost = self._known[key], penalty + self._tie
        earned = options.as_leaves
        if options.with_split is not None:
            earned = np.maximum(earned, options.with_split - cost)
        values = earned[0] + earned[1] - cost
        if values.max(initial=-np.inf) <= unsplit:
            return leaf
        index = int((values >= values.max() - self._tie / 4).argmax())
        for column in options.columns:
            if index < len(column):
                break
            index -= len(column)
        question = column.question(index)
        yes, no = (self.tree(depth - 1, penalty, (*path, (question, a))) for a in (True, False))
        return Branch(question, yes, no)

    def _options(self, rows: Ints, looks_ahead: bool) -> _Options:
        scores = self.scores if len(rows) == len(self.scores) else self.scores[rows]
        if looks_ahead:
            columns, firsts, few = self._plan(rows, scores)
        else:
            columns = list(columns_of(self._cells, rows, scores, self.effort.last_cap or len(rows)))
        self.is_exact &= all(column.is_complete for column in columns)
        if not columns:
            return _Options([], np.empty((2, 0)), None)
        as_leaves = [column.as_leaves(scores, self.min_leaf) for column in columns]
        if not looks_ahead:
            return _Options(columns, np.hstack(as_leaves), None)
        self.is_exact &= len(firsts) == len(columns) and few.shape == scores.shape
        ahead, with_split = _LookAhead(columns, few, self.min_leaf), as_leaves.copy()
        found = spread_jobs(
            lambda at, advance: ahead.below(firsts[at], advance), len(firsts), self.n_jobs, None
        )
        for first, values in zip(firsts, found, strict=True):
            with_split[first] = values
        return _Options(columns, np.hstack(as_leaves), np.hstack(with_split))

    def _plan(self, rows: Ints, scores: Floats) -> tuple[list[Column], Ints, Floats]:
        """The columns, the places of those to look ahead from, and the scores to do it with."""
        finest, *coarser = self.effort.caps
        columns = list(columns_of(self._cells, rows, scores, finest))
        firsts: Ints = np.arange(len(columns))
        steps = _all_steps(columns, firsts, scores, self.min_leaf)
        if steps > MOST_STEPS and math.isinf(self.effort.steps):
            raise InputError(
                f"Depth 2 on {counted(len(rows), 'row')}, {self.table.shape[1]:,} columns "
                f"and {len(self.actions):,} actions would take hours. Use fewer columns, "
                "max_depth=1 or a smaller max_splits."
            )
        # The finest of several caps is worth its time only if it makes the search exact.
        is_wasted = coarser and not all(c.is_complete or c.groups for c in columns)
        if steps <= self.effort.steps and not is_wasted:
            return columns, firsts, scores
        few = scores.take(np.append(promising_actions(columns, scores), -1), axis=1)
        firsts = promising_columns(columns, few)
        for cap in coarser:
            columns = list(columns_of(self._cells, rows, scores, cap))
            if _all_steps(columns, firsts, few, self.min_leaf) <= self.effort.steps / 10:
                break
        return columns, firsts, few


def _steps(first: Column, seconds: Floats, width: int, min_leaf: int) -> tuple[Floats, Floats]:
    """The work of `scan` and of `sweep` below one column, for each of the `_sizes` of others."""
    rows, (bins, groups) = len(first.codes), seconds
    moved = rows * (1 + len(first.groups) * (len(first.levels) < 10) / 2)
    scanned = 4 * (moved + 2 * len(first) * (bins + 4 * groups)) * width
    swept = 8 * rows * np.log2(2 * bins) * (math.comb(width - 1, 2) + 2)
    return scanned, np.where((groups == 0) & (min_leaf == 1 and not first.groups), swept, np.inf)


def _sizes(columns: list[Column]) -> Floats:
    return np.array([[c.bins for c in columns], [len(c.groups) for c in columns]], float)


def _all_steps(columns: list[Column], firsts: Ints, scores: Floats, min_leaf: int) -> float:
    sizes, width = _sizes(columns), scores.shape[1]
    return float(
        sum(np.minimum(*_steps(columns[at], sizes, width, min_leaf)).sum() for at in firsts)
    )


class _LookAhead:
    def __init__(self, columns: list[Column], scores: Floats, min_leaf: int) -> None:
        self.columns, self.scores, self.min_leaf = columns, scores, min_leaf
        self.sums, self.sizes = [column.sums(scores) for column in columns], _sizes(columns)

    def below(self, place: int, advance: Advance) -> Floats:
        """For each question on one column, the value of the best split of each answer's rows."""
        first = self.columns[place]
        totals = first.sides(self.sums[place])
        if not first.groups:
            return self._pass(first, np.argsort(first.codes, kind="stable"), totals, advance)
        found = []
        for at, group in enumerate(first.groups):
            rows = np.flatnonzero(np.isin(first.codes, group))
            found.append(self._pass(first, rows, totals[:, [at]].copy(), advance))
        return np.hstack(found)

    def _pass(self, first: Column, rows: Ints, totals: Floats, advance: Advance) -> Floats:
        """`rows` answer yes, in the order in which the questions take them."""
        ends, scores = totals[0, :, -1].astype(np.int64), self.scores.take(rows, axis=0)
        best, part = np.full((2, len(ends)), -np.inf), np.empty(scores.shape[1] - 1)
        scanned, swept = _steps(first, self.sizes, scores.shape[1], self.min_leaf)
        for second, whole, sweeps in zip(self.columns, self.sums, swept < scanned, strict=True):
            advance(0.0)  # lets an interrupt through
            codes = second.codes.take(rows)
            if sweeps:
                _sweep(codes, second.bins, scores, ends, best)
            else:
                sums = np.zeros((2, *whole.shape))
                sums[1] = whole
                scan(codes, scores, ends, totals, second.listing, self.min_leaf, sums, part, best)
        return best


def _sweep(codes: Ints, bins: int, scores: Floats, ends: Ints, best: Floats) -> None:
    pairs = np.array(list(combinations(range(scores.shape[1] - 1), 2)))
    shape = 2 << (bins - 1).bit_length(), 3, len(pairs)
    sweep(codes, scores, ends, pairs, np.zeros(shape), best[0])
    # The other answer's rows are the same sweep, from the far end.
    backward, from_end = best[1, ::-1].copy(), len(codes) - ends[::-1]
    sweep(codes[::-1].copy(), scores[::-1].copy(), from_end, pairs, np.zeros(shape), backward)
    best[1] = backward[::-1]

"""The questions that a tree may ask about a column, for the rows of one node."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.learning.tree_kernels import accumulate, add_by_bin, best_actions
from banditlab.serving.trees import Among, AtMost, IsBlank, Question

CODE = np.uint32  # one type, so that each kernel is compiled once
MOST_LEVELS = 100  # the commonest texts of a column; a rarer one always answers no
ALL_SUBSETS_UP_TO = 7  # levels
RIVALS = 6  # actions, for whose pairs a longer column gets the subset where one beats the other


@dataclass(frozen=True)
class Column:
    """Rows in bins. A question takes the first bins or, for text, one of `groups`."""

    name: str
    codes: Ints
    bins: int
    is_complete: bool = True  # no split point was passed over
    tops: Floats = field(default_factory=lambda: np.empty(0))  # each bin's largest number
    nexts: Floats = field(default_factory=lambda: np.empty(0))  # and the smallest after that
    blank: bool | None = None
    levels: list[str] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)

    def __len__(self) -> int:
        """The number of questions."""
        return len(self.groups) or len(self.tops)

    def sums(self, scores: Floats) -> Floats:
        """Bins x columns of the scores."""
        return _sums(self.codes, scores, self.bins)

    def sides(self, sums: Floats) -> Floats:
        """From the bins' sums, those of the rows that answer yes, and no, to each question."""
        sides = np.empty((2, len(self), sums.shape[1]))
        if self.groups:
            sides[0] = [sums[group].sum(axis=0) for group in self.groups]
            sides[1] = sums.sum(axis=0) - sides[0]
        else:
            accumulate(sums, sides)
        return sides

    def as_leaves(self, scores: Floats, min_leaf: int) -> Floats:
        """Answers x questions: the most that one action earns on those rows, if they are enough."""
        sums = self.sums(scores)
        if self.groups:
            sides = self.sides(sums)
            return np.where(sides[:, :, -1] >= min_leaf, sides[:, :, :-1].max(axis=2), -np.inf)
        best_actions(sums, min_leaf, np.empty(sums.shape[1]), best := np.empty((2, len(self))))
        return best

    @cached_property
    def listing(self) -> Ints:
        """The groups as a kernel takes them."""
        pairs = [(code, code == group[-1]) for group in self.groups for code in group]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def question(self, index: int) -> Question:
        if self.groups:
            return Among(self.name, tuple(self.levels[code] for code in self.groups[index]))
        low, high = float(self.tops[index]), float(self.nexts[index])
        if math.isinf(low) or math.isinf(high):
            return IsBlank(self.name)
        return AtMost(self.name, _roundest(low, high), self.blank)


def columns_of(cells: dict[str, Any], rows: Ints, scores: Floats, most: int) -> Iterator[Column]:
    """`scores` are those of `rows`. A column of numbers has at most `most` split points."""
    for name, column in cells.items():
        values = column if len(rows) == len(column) else column[rows]
        if isinstance(values, pd.Categorical):
            found = [_text(name, values, scores)]
        elif (blank := np.isnan(values)).any():  # tried below every number, and again above
            fills = (True, -np.inf), (False, np.inf)
            found = [_numbers(name, np.where(blank, x, values), yes, most) for yes, x in fills]
        else:
            found = [_numbers(name, values, None, most)]
        yield from filter(len, found)


def _sums(codes: Ints, scores: Floats, bins: int) -> Floats:
    add_by_bin(codes, scores, sums := np.zeros((bins, scores.shape[1])))
    return sums


def _numbers(name: str, values: Floats, blank: bool | None, most: int) -> Column:
    order = np.argsort(values)
    ordered, codes = values.take(order), np.empty(len(values), CODE)
    cuts = np.flatnonzero(ordered[1:] > ordered[:-1])  # the last place in each bin
    if len(cuts) == len(values) - 1 <= most:  # a bin for each row
        codes[order] = np.arange(len(values), dtype=CODE)
        return Column(name, codes, len(values), True, ordered[:-1], ordered[1:], blank)
    if not (is_complete := len(cuts) <= most):
        quantiles = np.arange(1, most + 1) * len(values) / (most + 1)
        cuts = cuts[np.unique(np.minimum(np.searchsorted(cuts, quantiles - 1), len(cuts) - 1))]
    starts = np.zeros(len(values), CODE)
    starts[cuts + 1] = 1
    codes[order] = starts.cumsum(dtype=CODE)
    return Column(name, codes, len(cuts) + 1, is_complete, ordered[cuts], ordered[cuts + 1], blank)


def _text(name: str, cells: pd.Categorical, scores: Floats) -> Column:
    texts = [*cells.categories, ""]
    codes = cells.codes.astype(np.intp) % len(texts)
    counts = np.bincount(codes, minlength=len(texts))
    common = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))]
    kept = sorted(common.tolist(), key=texts.__getitem__)
    places = np.full(len(texts), len(kept), CODE)
    places[kept] = np.arange(len(kept))
    binned, bins, every = places[codes], len(kept) + 1, range(len(kept))
    if is_complete := len(kept) <= ALL_SUBSETS_UP_TO:
        sizes = range(1, len(kept) // 2 + 1)
        subsets = [subset for size in sizes for subset in combinations(every, size)]
        groups = [list(s) for s in subsets if 2 * len(s) < len(kept) or 0 in s]
    else:
        sums = _sums(binned, scores, bins)
        rivals = np.argsort(-sums[:, :-1].sum(axis=0), kind="stable")[:RIVALS]
        wins = [sums[:-1, a] < sums[:-1, b] for a, b in combinations(rivals, 2)]
        groups = [[code] for code in every]
        groups += [np.flatnonzero(win).tolist() for win in wins if 1 < win.sum() < len(kept)]
    levels = [texts[code] for code in kept]
    return Column(name, binned, bins, is_complete, levels=levels, groups=groups)


def _roundest(low: float, high: float) -> float:
    """A number with few digits, from `low` up to but not including `high`."""
    middle = low / 2 + high / 2
    nearby = (float(f"{x:.{digits}g}") for digits in range(1, 17) for x in (middle, low))
    return next((x for x in nearby if low <= x < high), low) + 0.0

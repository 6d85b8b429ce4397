"""The questions that a tree may ask about a column, for the rows of one node."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.serving.trees import Among, AtMost, IsBlank, Question

MOST_LEVELS = 100  # the commonest texts of a column; a rarer one always answers no
ALL_SUBSETS_UP_TO = 7  # levels
RIVALS = 6  # actions, for whose pairs a longer column gets the subset where one beats the other


@dataclass(frozen=True)
class Column:
    """Rows in bins. A question takes the first bins or, for text, one of `groups`."""

    name: str
    codes: Ints
    sums: Floats  # of the scores in each bin
    is_complete: bool = True  # no split point was passed over
    tops: Floats = field(default_factory=lambda: np.empty(0))  # each bin's largest number
    nexts: Floats = field(default_factory=lambda: np.empty(0))  # and the smallest after that
    blank: bool | None = None
    levels: list[str] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)

    @property
    def yes_sums(self) -> Floats:
        """For each question, the sums of the scores of the rows that answer yes."""
        if self.groups:
            return np.array([self.sums[group].sum(axis=0) for group in self.groups])
        return self.sums.cumsum(axis=0)[:-1]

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


def columns_of(table: pd.DataFrame, rows: Ints, scores: Floats, most: int) -> Iterator[Column]:
    """`scores` are those of `rows`. A column of numbers has at most `most` split points."""
    for name in table.columns:
        if isinstance(cells := table[name].array, pd.Categorical):
            found = [_text(name, cells[rows], scores)]
        else:
            values = table[name].to_numpy()[rows]
            blank = np.isnan(values)
            # Blanks are tried below every number, and again above.
            fills = {True: -np.inf, False: np.inf} if blank.any() else {None: 0.0}
            found = [
                _numbers(name, np.where(blank, fill, values), answer, scores, most)
                for answer, fill in fills.items()
            ]
        yield from (column for column in found if column.groups or len(column.tops))


def _sums(codes: Ints, scores: Floats, bins: int) -> Floats:
    return np.column_stack([np.bincount(codes, column, bins) for column in scores.T])


def _numbers(name: str, values: Floats, blank: bool | None, scores: Floats, most: int) -> Column:
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    cuts = np.arange(len(distinct) - 1)
    if not (is_complete := len(cuts) <= most):
        quantiles = np.arange(1, most + 1) * len(values) / (most + 1)
        cuts = np.unique(np.searchsorted(counts.cumsum(), quantiles).clip(max=len(cuts) - 1))
        codes = np.searchsorted(cuts, np.arange(len(distinct)))[codes]
    sums = _sums(codes, scores, len(cuts) + 1)
    tops, nexts = distinct[cuts], distinct[cuts + 1]
    return Column(
        name,
        codes.astype(np.min_scalar_type(max(len(cuts), 256))),
        sums,
        is_complete,
        tops,
        nexts,
        blank,
    )


def _text(name: str, cells: pd.Categorical, scores: Floats) -> Column:
    texts = [*cells.categories, ""]
    codes = cells.codes.astype(np.intp) % len(texts)
    counts = np.bincount(codes, minlength=len(texts))
    common = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))]
    kept = sorted(common.tolist(), key=texts.__getitem__)
    places = np.full(len(texts), len(kept), np.uint16)
    places[kept] = np.arange(len(kept))
    sums, every = _sums(places[codes], scores, len(kept) + 1), range(len(kept))
    if is_complete := len(kept) <= ALL_SUBSETS_UP_TO:
        sizes = range(1, len(kept) // 2 + 1)
        subsets = [subset for size in sizes for subset in combinations(every, size)]
        groups = [list(s) for s in subsets if 2 * len(s) < len(kept) or 0 in s]
    else:
        rivals = np.argsort(-sums[:, :-1].sum(axis=0), kind="stable")[:RIVALS]
        wins = [sums[:-1, a] < sums[:-1, b] for a, b in combinations(rivals, 2)]
        groups = [[code] for code in every]
        groups += [np.flatnonzero(win).tolist() for win in wins if 1 < win.sum() < len(kept)]
    levels = [texts[code] for code in kept]
    return Column(name, places[codes], sums, is_complete, levels=levels, groups=groups)


def _roundest(low: float, high: float) -> float:
    """A number with few digits, from `low` up to but not including `high`."""
    middle = low / 2 + high / 2
    nearby = (float(f"{x:.{digits}g}") for digits in range(1, 17) for x in (middle, low))
    return next((x for x in nearby if low <= x < high), low) + 0.0

"""Turn sparse, named features into columns."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.core.arrays import Floats, Ints, allocate, release
from banditlab.logs.cells import TEXT, Cells, joined
from banditlab.logs.rows import categorical, frame_over, recode
from banditlab.logs.spelling import id_text, natural_order
from banditlab.logs.spool import Spool
from banditlab.logs.words import Faults, are_repeats, distinct, holds, shown

MOST_NAMES = 200_000


class Features(NamedTuple):
    """Numbered sets of features, with one entry a feature."""

    sets: int
    owners: Ints
    names: Cells  # each once
    codes: Ints  # each entry's place in `names`
    numbers: Floats
    levels: Cells  # the value, where it is text

    @classmethod
    def none(cls) -> "Features":
        nobody, nothing = np.empty(0, int), pa.array([], TEXT)
        return cls(1, nobody, nothing, nobody, np.empty(0), nothing)

    def faults(self) -> Faults:
        faults = Faults()
        faults.flag(
            ~np.isfinite(self.numbers),
            lambda at: (
                f"has {self.numbers[at]} for the feature {shown(self.names, self.codes[at])}"
            ),
            self.owners,
        )
        return faults

    def settled(self) -> "Features":
        """Repeated numbers add up later. Where text is involved, a repeat is a flag `name=text`."""
        if self.levels.null_count == len(self.levels):
            return self
        codes, is_text = self.codes, np.asarray(self.levels.is_valid())
        if not (is_later := are_repeats(self.owners, codes)).any():
            return self
        follows_text = pd.Series(is_text).groupby([self.owners, codes]).transform("first")
        is_flag = is_later & (is_text | follows_text.to_numpy())
        values = pa.array(map(str, self.numbers[is_flag].tolist()), TEXT)
        names = self.names.take(codes)
        flags = joined(names.filter(is_flag), "=", self.levels.filter(is_flag).fill_null(values))
        names, codes = distinct(pc.replace_with_mask(names, is_flag, flags))
        numbers = np.where(is_flag, ~are_repeats(self.owners, codes), self.numbers)
        levels = pc.if_else(is_flag, None, self.levels)
        return self._replace(names=names, codes=codes, numbers=numbers, levels=levels)

    def values_of(self, feature: str) -> list[str | None]:
        """Each set's value of the one feature whose name ends so, or None."""
        found = np.flatnonzero(
            holds(pc.ends_with(joined(".", self.names), f".{feature}"))[self.codes]
        )
        found = found[np.bincount(self.owners[found])[self.owners[found]] == 1]
        values: list[str | None] = [None] * self.sets
        for at, level in zip(found.tolist(), self.levels.take(found).to_pylist(), strict=True):
            values[self.owners[at]] = level or id_text(self.numbers[at])
        return values


def numbered(known: dict[Any, int], keys: Iterable[Any]) -> Ints:
    """The number of each key. New ones are added to `known`."""
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int32)


class FeatureTable:
    """Sets of features, gathered a block of events at a time."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._levels: dict[str, int] = {}
        self._uses, self._has_text = np.zeros(MOST_NAMES), np.zeros(MOST_NAMES, bool)
        self._entries = Spool()
        self._rows: list[Ints] = []
        self._starts = [0]  # each block's first set

    def add(self, features: Features, chosen: Ints) -> None:
        """Add a row for each of the `chosen` sets."""
        uses = np.bincount(chosen, minlength=features.sets)
        names, codes = features.names, features.codes
        counts = np.bincount(codes, uses[features.owners], len(names))
        numbers = np.full(len(names), -1, np.int32)
        numbers[counts > 0] = list(map(self._number, names.filter(counts > 0).to_pylist()))
        self._uses[numbers[numbers >= 0]] += counts[numbers >= 0]

        renumbered = (np.cumsum(uses > 0) - 1).astype(np.int32)
        entries = pa.record_batch(
            {
                "set": renumbered[features.owners],
                "name": numbers[codes],
                "value": features.numbers,
                "level": features.levels,
            }
        )
        if not (uses.all() and (numbers >= 0).all()):
            entries = entries.filter((uses > 0)[features.owners] & (numbers[codes] >= 0))
        self._entries.add(self._with_level_numbers(entries))
        self._rows.append(renumbered[chosen] + self._starts[-1])
        self._starts.append(self._starts[-1] + int(np.count_nonzero(uses)))

    def _number(self, name: str) -> int:
        if self.is_full:
            return self._names.get(name, -1)
        return self._names.setdefault(name, len(self._names))

    def _with_level_numbers(self, entries: Any) -> Any:
        """The value of a text becomes its level's number, from 1."""
        is_text, values = np.asarray(entries["level"].is_valid()), np.array(entries["value"])
        levels, codes = distinct(entries["level"].drop_null())
        values[is_text] = 1 + numbered(self._levels, levels.to_pylist())[codes]
        self._has_text[np.asarray(entries["name"])[is_text]] = True
        columns = entries["set"], entries["name"], values, is_text
        return pa.record_batch(list(columns), ["set", "name", "value", "is_text"])

    @property
    def rows(self) -> Ints:
        """The row of `frame` for each row that was added."""
        return np.concatenate(self._rows)

    @property
    def width(self) -> int:
        return len(self._names)

    @property
    def is_full(self) -> bool:
        return self.width >= MOST_NAMES

    def frame(self, most: int) -> pd.DataFrame:
        """One row a set, with the `most` features that occur most often.

        An absent number is 0, and an absent text is blank. Any text makes all values text.
        """
        frequent = sorted(zip((-self._uses[: self.width]).tolist(), self._names, strict=True))
        names = natural_order(name for _, name in frequent[:most])
        kept = np.array([self._names[name] for name in names], int)
        places = np.full(self.width, len(names))  # the others share a spare row
        places[kept] = range(len(names))
        block = allocate((len(names), self._starts[-1]))
        for entries, (start, stop) in zip(self._entries, pairwise(self._starts), strict=True):
            sets, name, values, is_text = map(np.asarray, entries.columns)
            cells = places[name] * (stop - start) + sets
            sums = np.bincount(cells, values, (len(names) + 1) * (stop - start))
            if len(odd := cells[self._has_text[name] & ~is_text]):
                numbers, codes = np.unique(sums[odd], return_inverse=True)
                sums[odd] = 1 + numbered(self._levels, map(id_text, numbers))[codes]
            block[:, start:stop] = sums.reshape(len(names) + 1, -1)[:-1]
            release()
        levels = np.array([None, *self._levels], object)
        columns = {
            name: _categories(values, levels) if self._has_text[number] else values
            for name, number, values in zip(names, kept, block, strict=True)
        }
        return frame_over(columns, self._starts[-1])


def _categories(numbers: Floats, levels: Any) -> pd.Categorical:
    codes, used = pd.factorize(numbers.astype(np.int32))
    ordered = pd.Index(natural_order(filter(None, levels[used])))
    found = categorical(codes, pd.RangeIndex(len(used)))
    return recode(found, ordered.get_indexer(levels[used]), ordered)

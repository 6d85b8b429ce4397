"""Turn sparse, named features into columns."""

import math
from array import array
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Ints, allocate
from banditlab.logs.files import BadLineError
from banditlab.logs.rows import categorical, frame_over, with_levels
from banditlab.logs.spelling import id_text, natural_order

Features = tuple[tuple[str, float | str], ...]

MOST_NAMES = 200_000
MOST_REMEMBERED = 50_000


def number(text: Any, meaning: str) -> float:
    try:
        return float(text)
    except (TypeError, ValueError, OverflowError):
        raise BadLineError(f"has {text!r:.40} for {meaning}, which is not a number") from None


def put(features: dict[str, float | str], name: str, value: float | str) -> None:
    """Add a feature. Repeated numbers add up, and a second text becomes a flag `name=text`."""
    if not isinstance(value, str) and not math.isfinite(value):
        raise BadLineError(f"has {value} for the feature {name!r:.40}")
    if (held := features.get(name)) is None:
        features[name] = value
    elif isinstance(held, str) or isinstance(value, str):
        features[f"{name}={value}"] = 1.0
    else:
        features[name] = held + value


class _Column:
    def __init__(self) -> None:
        self.number_sets, self.numbers = array("i"), array("d")
        self.text_sets, self.codes = array("i"), array("i")
        self.levels: dict[str, int] = {}

    def add(self, at: int, value: float | str) -> None:
        if isinstance(value, str):
            self.text_sets.append(at)
            self.codes.append(self.levels.setdefault(value, len(self.levels)))
        else:
            self.number_sets.append(at)
            self.numbers.append(value)

    def values(self, sets: int) -> Any:
        """An absent number is 0, and an absent text is blank. Any text makes all values text."""
        if not self.levels:
            numbers = allocate(sets)
            numbers[self.number_sets] = self.numbers
            return numbers
        codes = np.full(sets, -1, np.int32)
        codes[self.text_sets] = self.codes
        for at, value in zip(self.number_sets, self.numbers, strict=True):
            codes[at] = self.levels.setdefault(id_text(value), len(self.levels))
        return with_levels(categorical(codes, list(self.levels)), natural_order(self.levels))


class FeatureTable:
    """Sets of features. Actions repeat theirs from event to event, so equal sets are shared."""

    def __init__(self) -> None:
        self._columns: dict[str, _Column] = {}
        self._known: dict[Features, int] = {}
        self._rows = array("i")
        self._sets = 0

    def add(self, features: Features) -> None:
        if (at := self._known.get(features)) is None:
            at, self._sets = self._sets, self._sets + 1
            if len(self._known) < MOST_REMEMBERED:
                self._known[features] = at
            for name, value in features:
                if (column := self._columns.get(name)) is None:
                    if self.is_full:
                        continue
                    column = self._columns[name] = _Column()
                column.add(at, value)
        self._rows.append(at)

    @property
    def rows(self) -> Ints:
        """The row of `frame` for each call of `add`."""
        return np.asarray(self._rows)

    @property
    def width(self) -> int:
        return len(self._columns)

    @property
    def is_full(self) -> bool:
        return self.width >= MOST_NAMES

    def frame(self, most: int) -> pd.DataFrame:
        """One row a set, with the `most` features that occur most often."""
        uses = np.bincount(self.rows)

        def rarity(name: str) -> tuple[int, str]:
            column = self._columns[name]
            return -uses[column.number_sets + column.text_sets].sum(), name

        names = natural_order(sorted(self._columns, key=rarity)[:most])
        columns = {name: self._columns[name].values(self._sets) for name in names}
        return frame_over(columns, self._sets)

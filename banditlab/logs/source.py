"""What a table must offer to be read as a log, and the offer of a DataFrame."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints, allocate
from banditlab.core.errors import InputError
from banditlab.logs.rows import categorical, recode
from banditlab.logs.spelling import Times, id_text, utc_times


class Source(ABC):
    """Whole columns by exact name. Cells that need a closer look are left to `Columns`."""

    names: list[str]
    rows: int
    notes: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    commas_seen = False  # whether other cells have decimal commas
    skipped = 0  # records that gave no row
    marked: Collection[str] = ()  # columns known to hold categories

    @abstractmethod
    def where(self, row: int) -> str: ...

    @abstractmethod
    def text(self, name: str) -> pd.Categorical:
        """The cells as text, with levels in order of first appearance."""

    @abstractmethod
    def floats(self, names: Sequence[str]) -> tuple[Floats, list[str]]:
        """One row a column, NaN for blanks; and the columns that are not all plain numbers."""

    @abstractmethod
    def times(self, name: str) -> Times | None:
        """The column as UTC times, if it is typed or plainly written as such."""

    def index(self) -> "pd.Index[Any] | None":
        """The labels that pandas would give the rows, if they are known."""
        return pd.RangeIndex(self.rows)

    def is_categorical(self, name: str) -> bool:
        """Whether the source marks the column as categories, whatever its cells look like."""
        return name in self.marked

    def groups(self, name: str) -> pd.Categorical:
        """Like `text`, for callers that need only know which cells are equal."""
        return self.text(name)

    def cell(self, name: str, row: int) -> str:
        return str(self.text(name)[row])

    def sample(self, name: str, rows: int) -> pd.Categorical:
        """The first cells as text."""
        return self.text(name)[:rows]

    def repeats(self, name: str) -> Ints:
        """The rows whose cell is not blank and has occurred before, in order."""
        codes = self.text(name).codes
        return np.flatnonzero(pd.Index(codes).duplicated() & (codes >= 0))

    def locate(self, name: str, table: "Source", key: str) -> Ints:
        """For each row, the row of `table` whose `key` equals this row's `name`, or else -1."""
        ours, theirs = self.text(name), table.text(key)
        row_of_level = np.full(len(theirs.categories) + 1, -1)
        row_of_level[theirs.codes] = np.arange(len(theirs))
        row_of_level[-1] = -1
        levels = np.append(theirs.categories.get_indexer(ours.categories), -1)
        found: Ints = row_of_level[levels][ours.codes]
        return found

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Free working memory. The source can still be read."""


class FrameSource(Source):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.names = [str(name) for name in frame.columns]
        self.rows = len(frame)
        refuse_repeated_names(self.names, "The table")
        self._frame = frame.copy(deep=False)

    def _column(self, name: str) -> "pd.Series[Any]":
        return self._frame.iloc[:, self.names.index(name)]

    def where(self, row: int) -> str:
        return f"row {row + 1}"

    def text(self, name: str) -> pd.Categorical:
        return as_text(self._column(name))

    def sample(self, name: str, rows: int) -> pd.Categorical:
        return as_text(self._column(name).iloc[:rows])

    def floats(self, names: Sequence[str]) -> tuple[Floats, list[str]]:
        block, unread = allocate((len(names), self.rows)), []
        for values, name in zip(block, names, strict=True):
            column = self._column(name)
            if column.dtype.kind in "biuf":
                values[:] = column.to_numpy(np.float64, na_value=np.nan)
            else:
                unread.append(name)
        return block, unread

    def times(self, name: str) -> Times | None:
        column = self._column(name)
        return utc_times(column) if column.dtype.kind == "M" else None

    def index(self) -> "pd.Index[Any] | None":
        return self._frame.index

    def is_categorical(self, name: str) -> bool:
        return name in self.marked or isinstance(self._column(name).dtype, pd.CategoricalDtype)


class BareRows(FrameSource):
    """The source of a log made from arrays: it numbers the rows and has no columns."""

    def __init__(self, rows: int) -> None:
        self.names, self.rows = [], rows

    def index(self) -> None:
        return None


def as_text(values: Any) -> pd.Categorical:
    """Values of any type as text. Only missing values and empty text are blank."""
    column = pd.Series(values, copy=False)
    try:
        codes, levels = pd.factorize(column)
    except TypeError:
        codes, levels = pd.factorize(column.map(_list_as_json))
    texts = np.array([id_text(_list_as_json(level)) or None for level in levels], object)
    merged, names = pd.factorize(texts)
    return recode(categorical(codes, pd.RangeIndex(len(levels))), merged, pd.Index(list(names)))


def _list_as_json(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        return json.dumps([id_text(item) for item in cell])
    return str(cell) if isinstance(cell, dict) else cell


def refuse_repeated_names(names: Sequence[str], owner: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{owner} has {count} columns named {name!r}. Rename or remove one.")

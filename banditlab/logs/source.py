"""What a table must offer to be read as a log, and the offer of a DataFrame."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError
from banditlab.logs import ids
from banditlab.logs.cells import TEXT, Cells, text_of, times_of
from banditlab.logs.rows import categorical, named, recode
from banditlab.logs.spelling import Times, id_text, utc_times


class Source(ABC):
    """Whole columns by exact name. Cells that need a closer look are left to `Columns`."""

    notes: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    commas_seen = False  # whether other cells have decimal commas
    skipped = 0  # records that gave no row
    marked: Collection[str] = ()  # columns known to hold categories

    def __init__(self, names: list[str], rows: int) -> None:
        self.rows = rows
        self.rename(names)

    def rename(self, names: list[str]) -> None:
        self.names, self.numbers = names, {name: number for number, name in enumerate(names)}

    @abstractmethod
    def where(self, row: int) -> str: ...

    @abstractmethod
    def ids(self, name: str) -> Iterator[Cells]:
        """The column, a piece at a time, as text, a dictionary of text, or integers."""

    @abstractmethod
    def floats(self, names: Sequence[str]) -> tuple[Floats, set[str]]:
        """One row a column, NaN for blanks; and the columns that are not all plain numbers."""

    @abstractmethod
    def times(self, name: str) -> Times | None:
        """The column as UTC times, if it is typed or plainly written as such."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing)
        """Let go of any open file. The columns can still be read."""

    def texts(self, name: str) -> Iterator[Cells]:
        """The column as text, a piece at a time, with null for a blank."""
        return map(text_of, self.ids(name))

    def index(self) -> "pd.Index[Any] | None":
        """The labels that pandas would give the rows, if they are known."""
        return pd.RangeIndex(self.rows)

    def is_categorical(self, name: str) -> bool:
        """Whether the source marks the column as categories, whatever its cells look like."""
        return name in self.marked

    def coded(self, name: str) -> tuple[Ints, Cells]:
        """Each cell's number, or -1 for a blank, and the distinct ids in order of appearance."""
        return ids.coded(self.ids(name), self.rows)

    def cell(self, name: str, row: int) -> str:
        for piece in self.texts(name):
            if row < len(piece):
                return piece[row].as_py() or ""
            row -= len(piece)
        raise IndexError(row)

    def head(self, name: str, rows: int) -> list[Cells]:
        """The first rows of `ids`."""
        pieces, count = [], 0
        for piece in self.ids(name):
            pieces.append(piece[: rows - count])
            if (count := count + len(pieces[-1])) == rows:
                break
        return pieces

    def sample(self, name: str, rows: int) -> Cells:
        """The filled cells of the first rows, as text."""
        return pa.chunked_array(map(text_of, self.head(name, rows)), TEXT).drop_null()

    def repeats(self, name: str) -> Ints:
        """The rows whose cell is not blank and has occurred before, in order."""
        if ids.are_distinct(self.ids(name), self.rows):
            return np.empty(0, np.int64)
        return ids.repeats(self.texts(name), self.rows)

    def locate(self, name: str, table: "Source", key: str) -> Ints:
        """For each row, the row of `table` whose `key` equals this row's `name`, or else -1."""
        return ids.locate(self.texts(name), self.rows, table.texts(key), table.rows)

    def _times_from(self, pieces: Iterator[Cells | None]) -> Times | None:
        times, start = allocate(self.rows, "datetime64[us]"), 0
        has_pattern = "%" in (self.date_format or "")
        for piece in pieces:
            if piece is None or (has_pattern and piece.type == TEXT):
                return None
            if (found := times_of(piece)) is None:
                return None
            times[start : (start := start + len(piece))] = found
        return times


class FrameSource(Source):
    def __init__(self, frame: pd.DataFrame) -> None:
        names = [str(name) for name in frame.columns]
        refuse_repeated_names(names, "The table")
        super().__init__(names, len(frame))
        self._frame = frame.copy(deep=False)
        self._frame.columns = pd.RangeIndex(len(names))

    def _column(self, name: str) -> "pd.Series[Any]":
        return self._frame[self.numbers[name]]

    def where(self, row: int) -> str:
        return f"row {row + 1}"

    def ids(self, name: str) -> Iterator[Cells]:
        return ids_of(self._column(name))

    def coded(self, name: str) -> tuple[Ints, Cells]:
        cells = self._column(name).values
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "iu"):
            return super().coded(name)
        if (cells[1:] >= cells[:-1]).all():  # ids in order need no hashing
            is_new = np.append(True, cells[1:] != cells[:-1])
            return is_new.cumsum() - 1, pa.array(cells[is_new])
        codes, levels = pd.factorize(cells)
        return codes, pa.array(levels)

    def floats(self, names: Sequence[str]) -> tuple[Floats, set[str]]:
        block, unread = allocate((len(names), self.rows)), set()
        for values, name in zip(block, names, strict=True):
            column = self._column(name)
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
                values[:] = column.values
            elif column.dtype.kind in "biuf":
                values[:] = column.to_numpy(np.float64, na_value=np.nan)
            else:
                unread.add(name)
        return block, unread

    def times(self, name: str) -> Times | None:
        column = self._column(name)
        if column.dtype.kind == "O":
            return self._times_from(self.texts(name))
        return utc_times(column) if column.dtype.kind == "M" else None

    def index(self) -> "pd.Index[Any] | None":
        return self._frame.index

    def is_categorical(self, name: str) -> bool:
        return name in self.marked or isinstance(self._column(name).dtype, pd.CategoricalDtype)


class BareRows(FrameSource):
    """The source of a log made from arrays: it numbers the rows and has no columns."""

    def __init__(self, rows: int) -> None:
        Source.__init__(self, [], rows)

    def index(self) -> None:
        return None


def _is_plain(values: "pd.Series[Any] | pd.Index[Any]") -> bool:
    """Whether Arrow writes each value as `id_text` does."""
    if values.dtype == pd.ArrowDtype(pa.string_view()):  # pandas cannot infer its type
        return False
    is_whole = values.dtype.kind in "iu" and not isinstance(values.dtype, pd.SparseDtype)
    return is_whole or pd.api.types.infer_dtype(values) == "string"


def ids_of(column: "pd.Series[Any]") -> Iterator[Cells]:
    """The cells of `as_text`, as `Source.ids` gives them."""
    if _is_plain(column):
        cells = pa.chunked_array(pa.array(column, from_pandas=True))
        for rows in chunks(len(column)):
            pieces = cells[rows].chunks
            yield from pieces if pa.types.is_integer(cells.type) else map(text_of, pieces)
        return
    coded = as_text(column)
    levels = text_of(pa.chunked_array(pa.array(coded.categories, TEXT)).combine_chunks())
    for rows in chunks(len(column)):
        places = pa.array(coded.codes[rows], mask=coded.codes[rows] < 0)
        yield pa.DictionaryArray.from_arrays(places, levels, safe=False)


def as_text(values: Any) -> pd.Categorical:
    """Values of any type as text. Only missing values and empty text are blank."""
    column = pd.Series(values, copy=False)
    try:
        codes, levels = pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists, as objects or in Arrow
        codes, levels = pd.factorize(column.astype(object).map(_list_as_json))
    if isinstance(levels, pd.CategoricalIndex):
        levels = levels.categories[levels.codes]
    if _is_plain(levels) and not (levels == "").any():
        return named(codes, pa.array(levels).cast(TEXT))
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

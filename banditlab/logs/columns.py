"""A table's columns by name, read on demand."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from banditlab.core.arrays import Bools, Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted, listed, suggestion
from banditlab.logs import spelling
from banditlab.logs.cells import TEXT, Cells, text_of
from banditlab.logs.rows import (
    are_used,
    categorical,
    flagged,
    frame_over,
    gather,
    named,
    renumbered,
)
from banditlab.logs.source import Source
from banditlab.logs.spelling import Times, header_key

MOST_SORTED_LEVELS = 100_000
MOST_NAMED_GROUPS = 1_000_000  # more users than this are numbered, since each name costs memory


class Columns:
    """Some rows of a source. Row numbers in and out count those rows, from 0."""

    def __init__(
        self, source: Source, rows: Ints | None = None, names: Sequence[str] | None = None
    ) -> None:
        self.source = source
        self.names = list(source.names if names is None else names)
        self._rows = rows
        self._exact = set(self.names)

    def __len__(self) -> int:
        return self.source.rows if self._rows is None else len(self._rows)

    def __repr__(self) -> str:
        return f"Columns({counted(len(self), 'row')}: {listed(self.names) or 'none'})"

    def take(self, rows: Ints) -> "Columns":
        return Columns(self.source, self._in_source(rows), self.names)

    def select(self, names: Sequence[str]) -> "Columns":
        return Columns(self.source, self._rows, names)

    def where(self, row: int) -> str:
        """'line 14' for a text file, 'row 13' for anything else. Both count from 1."""
        return self.source.where(self._source_row(row))

    def index(self) -> "pd.Index[Any] | None":
        """The labels that pandas would give these rows, if they are known."""
        labels = self.source.index()
        return labels if labels is None or self._rows is None else labels[self._rows]

    def cell(self, name: str, row: int) -> str:
        return self.source.cell(self.require(name), self._source_row(row))

    def find(self, name: str) -> str | None:
        """The column called `name`, forgiving case and spacing."""
        if name in self._exact:
            return name
        key = header_key(name)
        if len(self._by_key) < len(self.names):
            matches = [column for column in self.names if header_key(column) == key]
            if len(matches) > 1:
                raise InputError(
                    f"{name!r} could be any of the columns {listed(map(repr, matches))}."
                )
        return self._by_key.get(key)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return dict(zip(map(header_key, self.names), self.names, strict=True))

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise InputError(f"There is no column {name!r}. {suggestion(name, self.names)}")
        return column

    def with_prefix(self, prefix: str) -> dict[str, str]:
        """The columns that start with `prefix`, by the rest of the name, case and all."""
        start = r"[\s_-]".join(map(re.escape, header_key(prefix).split("_")))
        pattern = re.compile(rf"\s*{start}(.+)", re.IGNORECASE | re.DOTALL)
        return {match[1]: name for name in self.names if (match := pattern.fullmatch(name))}

    def text(self, name: str) -> pd.Categorical:
        """The cells as text, with numbers first among the levels. Blank cells are missing."""
        codes, levels = self._coded(name)
        if len(levels) <= MOST_SORTED_LEVELS:
            places = {level: place for place, level in enumerate(text_of(levels).to_pylist())}
            order = np.array([places[level] for level in spelling.natural_order(places)], int)
            codes, levels = renumbered(codes, np.argsort(order), len(order)), levels.take(order)
        return named(codes, levels)

    def texts(self, name: str) -> Cells:
        """The cells as Arrow text, which for ids is far cheaper than `text`."""
        cells = pa.chunked_array(self.source.texts(self.require(name)), TEXT)
        return cells if self._rows is None else cells.take(self._rows)

    def groups(self, name: str) -> pd.Categorical:
        """Which cells are equal, coded in order of first appearance."""
        codes, levels = self._coded(name)
        if len(levels) > MOST_NAMED_GROUPS:
            return categorical(codes, pd.RangeIndex(len(levels)))
        return named(codes, levels)

    def codes(self, name: str) -> tuple[Ints, int]:
        """The codes of `groups`, and their number."""
        codes, levels = self._coded(name)
        return codes, len(levels)

    def numbers(self, names: Sequence[str], *, blanks: bool = False) -> Floats:
        """One column of finite numbers a name. With `blanks`, blank cells are NaN."""
        names = [self.require(name) for name in ([names] if isinstance(names, str) else names)]
        block, unread = self._floats(names)
        test = np.isinf if blanks else lambda values: ~np.isfinite(values)
        if not (unread or any(test(block[:, at]).any() for at in chunks(len(self), len(names)))):
            return block.T
        for values, name in zip(block, names, strict=True):
            if name in unread:
                self._parse_numbers(name, values)
            self._refuse_cells(name, values, np.isinf, "is infinite")
            if not blanks:
                self._refuse_cells(name, values, np.isnan, "is blank")
        return block.T

    def features(self, names: Sequence[str], *, blanks: Sequence[str] = ()) -> pd.DataFrame:
        """Each column as float64 if all its filled cells are numbers, and else as categories.

        Among numbers, the lower-case words in `blanks` count as blank.
        """
        words = spelling.TRUTH | dict.fromkeys(blanks, np.nan)
        names = [self.require(name) for name in names]
        unmarked = [name for name in names if not self.source.is_categorical(name)]
        block, unread = self._floats(unmarked)
        if not unread and len(unmarked) == len(names) == len(set(names)):
            return pd.DataFrame(block.T, columns=names, copy=False)
        numeric: dict[str, Any] = dict(zip(unmarked, block, strict=True))
        columns = {}
        for name in names:
            if name in numeric and name not in unread:
                columns[name] = numeric[name]
                continue
            columns[name] = cells = self.text(name)
            if name in numeric and not spelling.has_text(cells.categories[-3:], words):
                values, bad = self._level_numbers(name, cells, words)
                if not bad.any():
                    columns[name] = gather(np.append(values, np.nan), cells.codes)
        return frame_over(columns, len(self))

    def times(self, name: str) -> Times:
        """A column of dates as UTC times, or of numbers as float64."""
        name = self.require(name)
        if (times := self.source.times(name)) is not None:
            return times if self._rows is None else gather(times, self._rows)
        may_be_numbers = "%" not in (self.source.date_format or "")
        if may_be_numbers and (column := self.features([name])[name]).dtype == np.float64:
            return column.to_numpy()
        cells = self.text(name)
        with self._placing_doubts(name, cells):
            times = spelling.parse_times(cells.categories.tolist(), self.source.date_format)
        mend = "Give its pattern, as in date_format=%d.%m.%Y, or leave it out with time=false."
        self._refuse_levels(name, cells, np.isnat(times), "is not a date", mend)
        return gather(np.append(times, np.datetime64("NaT", "us")), cells.codes)

    def locate(self, name: str, table: Source, key: str) -> Ints:
        """For each row, the row of `table` whose `key` equals this row's `name`, or else -1."""
        found = self.source.locate(name, table, key)
        return found if self._rows is None else gather(found, self._rows)

    def refuse(
        self,
        test: Callable[[slice], Bools],
        fault: str,
        mend: str = "",
        show: Callable[[int], object] | None = None,
        width: int = 1,
    ) -> None:
        """Raise if `test` flags any row, with the count, the first place and what it holds."""
        count, first = flagged(len(self), test, width)
        if count:
            shown = f" ({str(show(first))[:80]})" if show else ""
            place = f"{'first ' if count > 1 else ''}at {self.where(first)}{shown}"
            raise InputError(f"{fault} in {counted(count, 'row')}, {place}. {mend}".rstrip())

    def _source_row(self, row: int) -> int:
        return range(len(self))[row] if self._rows is None else int(self._rows[row])

    def _in_source(self, rows: Ints) -> Ints:
        return rows if self._rows is None else gather(self._rows, rows)

    def _coded(self, name: str) -> tuple[Ints, Cells]:
        codes, levels = self.source.coded(self.require(name))
        if self._rows is None:
            return codes, levels
        is_used = are_used(codes := gather(codes, self._rows), len(levels))
        levels = levels.filter(is_used)
        return renumbered(codes, np.cumsum(is_used) - 1, len(levels)), levels

    def _floats(self, names: Sequence[str]) -> tuple[Floats, set[str]]:
        block, unread = self.source.floats(names)
        if self._rows is None:
            return block, unread
        selected = allocate((len(names), len(self)))
        for into, values in zip(selected, block, strict=True):
            for chunk in chunks(len(self)):
                into[chunk] = values[self._rows[chunk]]
        return selected, unread

    def _parse_numbers(self, name: str, into: Floats) -> None:
        cells = self.text(name)
        values, bad = self._level_numbers(name, cells, spelling.ANSWERS)
        self._refuse_levels(name, cells, bad, "is not a number", "Mend those cells.")
        values = np.append(values, np.nan)
        for chunk in chunks(len(self)):
            into[chunk] = values[cells.codes[chunk]]

    def _level_numbers(
        self, name: str, cells: pd.Categorical, words: dict[str, float]
    ) -> tuple[Floats, Bools]:
        with self._placing_doubts(name, cells):
            return spelling.parse_numbers(
                cells.categories.tolist(), self.source.decimal, words, self.source.commas_seen
            )

    def _refuse_cells(self, name: str, values: Floats, test: np.ufunc, fault: str) -> None:
        self.refuse(lambda rows: test(values[rows]), f"Column {name!r} {fault}")

    def _refuse_levels(
        self, name: str, cells: pd.Categorical, bad: Bools, fault: str, mend: str
    ) -> None:
        flags = np.append(bad, False)
        self.refuse(
            lambda rows: flags[cells.codes[rows]],
            f"Column {name!r} {fault}",
            mend,
            lambda row: repr(cells[row]),
        )

    @contextmanager
    def _placing_doubts(self, name: str, cells: pd.Categorical) -> Iterator[None]:
        try:
            yield
        except spelling.AmbiguousCellError as doubt:
            level = doubt.index
            _, row = flagged(len(self), lambda rows: cells.codes[rows] == level)
            raise InputError(
                f"Column {name!r} holds {cells[row]!r} at {self.where(row)}, {doubt.advice}"
            ) from None

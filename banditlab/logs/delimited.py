"""The rows of a CSV file, a block of lines at a time."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv

from banditlab.core.arrays import Ints
from banditlab.core.errors import InputError, counted
from banditlab.logs.cells import TEXT, Cells
from banditlab.logs.dialects import Dialect, reader_of, span_of
from banditlab.logs.files import BadLineError, Block, Places
from banditlab.logs.tables import Piece

# What a column is likely to be asked for. A wrong guess costs only time.
Use = Literal["numbers", "text", "either"]
Uses = Callable[[str], Use | None]

NUMBERS = pa.float64()
PLAIN = pa.string()
_LEVELS = pa.dictionary(pa.int32(), PLAIN)
_NUMBERS = {mark: re.compile(rf"((-?\d+([{mark}]\d+)?([eE][+-]?\d+)?)?\n)*") for mark in (".", ",")}


def likely_types(dialect: Dialect, uses: dict[int, Use | None], decimal: str) -> dict[int, Any]:
    """The type that is quickest for each column, to judge by its use and its first cells."""
    rows = [row for row in dialect.body if len(row) == len(dialect.names)]
    types = dict.fromkeys(uses, PLAIN)
    for place, use in uses.items():
        first = "\n".join([row[place] for row in rows[:8]]) + "\n"
        if use != "text" and _NUMBERS[decimal].fullmatch(first):
            if (use == "numbers" and first.strip()) or (use and decimal in first):
                types[place] = NUMBERS
        elif 2 * len({row[place] for row in rows}) < len(rows):
            types[place] = _LEVELS
        elif use == "text":
            types[place] = TEXT
    return types


@dataclass(frozen=True)
class Parser:
    """Arrow's reading of some columns, which are given by their places."""

    separator: str
    width: int
    types: dict[int, Any]
    decimal: str = "."

    @cached_property
    def _options(self) -> tuple[Any, Any, Any]:
        types = {f"f{place}": kind for place, kind in self.types.items()}
        return (
            pyarrow.csv.ReadOptions(
                column_names=[f"f{place}" for place in range(self.width)],
                use_threads=False,
                block_size=2**30,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=self.decimal,
            ),
        )

    @cached_property
    def without_numbers(self) -> "Parser | None":
        types = {place: PLAIN if kind is NUMBERS else kind for place, kind in self.types.items()}
        return replace(self, types=types) if NUMBERS in self.types.values() else None

    def parse(self, data: Any) -> Any:
        table = pyarrow.csv.read_csv(pa.py_buffer(data), *self._options)
        batches = (table.combine_chunks() if table[0].num_chunks > 1 else table).to_batches()
        return batches[0] if len(table) else None

    def parse_regular(self, block: Block) -> tuple[Any, range | Ints] | None:
        """The rows and their lines, if none is ragged or blank and every cell fits its type."""
        separator = self.separator
        if separator == " " or not (
            separator.isascii() and _has_plain_quotes(block.data, separator)
        ):
            return None
        try:
            batch = self.parse(block.data)
        except pa.ArrowInvalid:
            return None
        if batch is None or _may_have_blank_rows(batch):
            return None
        lines = block.numbers if len(batch) == block.size else _first_lines(block)
        return (batch, lines) if len(lines) == len(batch) else None


def _may_have_blank_rows(batch: Any) -> bool:
    is_blank = np.ones(len(batch), bool)
    for cells in map(batch.column, range(batch.num_columns)):
        cells = cells if cells.type == NUMBERS else Piece(0, 0, cells, is_padded=True).tidied()
        if not cells.null_count or not (is_blank := is_blank & np.asarray(cells.is_null())).any():
            return False
    return True


def _first_lines(block: Block) -> Ints:
    """The lines that are not empty, and do not go on with a quoted cell."""
    codes, starts = np.frombuffer(block.data, np.uint8), block.starts()
    is_outside = np.searchsorted(np.flatnonzero(codes == ord('"')), starts) % 2 == 0
    return block.line + np.flatnonzero(is_outside & ~np.isin(codes[starts], list(b"\r\n")))


def _has_plain_quotes(data: bytes, separator: str) -> bool:
    """Whether quotes only enclose whole cells. Arrow lets a stray one pass."""
    if b'"' not in data:
        return True
    codes, is_edge = np.frombuffer(data, np.uint8), np.zeros(256, bool)
    is_edge[list(f'"\r\n{separator}'.encode())] = True
    quotes = np.flatnonzero(codes == ord('"'))
    outside = codes.take(np.append(quotes[::2] - 1, quotes[1::2] + 1), mode="clip")
    return len(quotes) % 2 == 0 and bool(is_edge.take(outside).all())


def parse_rows(
    block: Block, later: Iterator[Block], dialect: Dialect, path: Path, places: Places
) -> list[Cells]:
    """Every column, row by row, with the line of each row, or its fault, put in `places`.

    A row that runs past the block's end brings the next block in too.
    """
    last_line, end = "", block.line
    padded = re.compile(rf'("(?:[^"]|"")*")( +(?={re.escape(dialect.separator)}|\r|$))?')

    def lines() -> Iterator[str]:
        nonlocal last_line, end
        for current in chain([block], later):
            end += current.size
            for last_line in current.lines():
                is_padded = '" ' in last_line and dialect.separator != " "
                yield padded.sub(r"\1", last_line) if is_padded else last_line

    reader, width = reader_of(lines(), dialect.separator, strict=True), len(dialect.names)
    needed, rows, numbers = span_of(dialect.names), [], []
    while (line := block.line + reader.line_num) < end or not reader.line_num:
        try:
            cells = next(reader)
        except csv.Error:
            fault = "is cut off inside quotes, or has a stray quote"
            if block.line + reader.line_num > line + 1:  # it has swallowed uncounted rows
                raise InputError(f"In {path}, line {line} {fault}. Mend the file.") from None
            places.fault(path, line, BadLineError(fault))
            continue
        if not (span := span_of(cells)):
            continue
        if needed <= len(cells) and span <= width:
            numbers.append(line)
            rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        else:
            is_cut = len(cells) < width and not last_line.endswith(("\n", "\r"))
            fault = f"has {counted(len(cells), 'cell')} where the header has {width}"
            places.fault(path, line, BadLineError(fault + ", so the file looks cut off" * is_cut))
    places.add(path, numbers)
    return [pa.array(cells, TEXT) for cells in zip(*rows, strict=True)]

"""The dialect, header and rows of a CSV file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from banditlab.core.errors import InputError, counted
from banditlab.logs import spelling
from banditlab.logs.cells import TEXT, Cells, text_of, unpadded
from banditlab.logs.files import LONGEST_LINE, BadLineError, Block, Places, read_head
from banditlab.logs.options import SEPARATORS, ReadOptions


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    header_end: int  # the header's last line
    titles: int  # lines of text above the header
    body: list[list[str]]  # the first rows

    @property
    def has_decimal_commas(self) -> bool:
        if not any("," in "".join(row) for row in self.body):
            return False
        cells = {cell.strip() for row in self.body for cell in row}
        has_points = any(map(spelling.DECIMAL_POINT.fullmatch, cells))
        return any(map(spelling.DECIMAL_COMMA.fullmatch, cells)) and not has_points


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _span(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    span = len(cells)
    while span and not cells[span - 1].strip():
        span -= 1
    return span


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_dialect(path: Path, options: ReadOptions) -> Dialect:
    """No library's guess both skips title lines and keeps the rows above an early ragged one."""
    head = read_head(path, options.encoding)
    seen = [mark for mark in SEPARATORS.values() if mark == "," or mark in "".join(head)]
    marks = [options.separator_mark] if options.separator_mark else seen
    return max((_try_separator(path, head, mark) for mark in marks), key=lambda fit: fit[0])[1]


def _try_separator(
    path: Path, head: list[str], separator: str
) -> tuple[tuple[bool, bool, float, int], Dialect]:
    """How well a separator fits the first lines, and the dialect that goes with it."""
    reader = _reader(head, separator)
    rows = [(reader.line_num, cells) for cells in reader if _span(cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    titles = _count_titles([cells for _, cells in rows])
    (header_end, header), body = rows[titles], [cells for _, cells in rows[titles + 1 :]]
    names = [name.strip() for name in header]
    # Decimal commas or lists of ids can split rows evenly too, but they leave the header whole.
    is_wordy = not (titles and _has_numbers(names))
    evenness = sum(len(row) == len(names) for row in body) / max(len(body), 1)
    fit = (_span(header) > 1, is_wordy, evenness - titles / (len(rows) + 1), len(names))
    return fit, Dialect(separator, names, header_end, titles, body)


def _has_numbers(cells: list[str]) -> bool:
    return any(cell.lstrip(" -")[:1].isdigit() for cell in cells)


def _count_titles(rows: list[list[str]]) -> int:
    """How many rows come before the header: short ones, with few filled cells."""
    lengths = Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (lengths[length], length))
    width = max(_span(cells) for cells in rows if len(cells) == usual)
    titles = next(
        at
        for at, cells in enumerate(rows)
        if _span(cells) >= width or _filled(cells) > max(2, width // 2)
    )
    # Numbers below a row of several words are data under a header that is too short.
    return titles - (titles > 0 and _filled(rows[titles - 1]) > 1 and _has_numbers(rows[titles]))


def parse_regular(block: Block, dialect: Dialect, places: Sequence[int]) -> list[Cells] | None:
    """The columns at `places`, if each line of the block is one whole row that is not blank."""
    separator = dialect.separator
    if separator == " " or not separator.isascii() or not _has_plain_quotes(block.data, separator):
        return None
    names = [str(place) for place in range(len(dialect.names))]
    wanted = [names[place] for place in places]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(block.data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != block.size:
        return None
    columns: list[Cells] = table.combine_chunks().to_batches()[0].columns
    is_blank = np.ones(block.size, bool)
    for cells in columns:
        is_blank &= text_of(unpadded(cells)).is_null().to_numpy(zero_copy_only=False)
        if not is_blank.any():
            return columns
    return None


def _has_plain_quotes(data: bytes, separator: str) -> bool:
    """Whether quotes only enclose whole cells. Arrow lets a stray one pass."""
    if b'"' not in data:
        return True
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_edge = np.isin(np.arange(256), list(f'"\r\n{separator}'.encode()))
    outside = np.append(quotes[::2] - 1, quotes[1::2] + 1)
    return len(quotes) % 2 == 0 and bool(is_edge[codes[outside]].all())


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

    reader, width = _reader(lines(), dialect.separator, strict=True), len(dialect.names)
    needed, rows, numbers = _span(dialect.names), [], []
    while (line := block.line + reader.line_num) < end or not reader.line_num:
        try:
            cells = next(reader)
        except csv.Error:
            fault = "is cut off inside quotes, or has a stray quote"
            if block.line + reader.line_num > line + 1:  # it has swallowed uncounted rows
                raise InputError(f"In {path}, line {line} {fault}. Mend the file.") from None
            places.fault(path, line, BadLineError(fault))
            continue
        if not (span := _span(cells)):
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

"""The dialect, header and rows of a CSV file."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from banditlab.core.errors import InputError, counted
from banditlab.logs import spelling
from banditlab.logs.files import (
    LONGEST_LINE,
    BadLineError,
    Places,
    open_bytes,
    read_head,
)
from banditlab.logs.options import SEPARATORS, ReadOptions


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    header_end: int  # the header's last line
    titles: int  # lines of text above the header
    has_decimal_commas: bool
    pads_quotes: bool  # a space before an opening quote, which DuckDB reads wrongly


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _span(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def find_dialect(path: Path, options: ReadOptions) -> Dialect:
    """DuckDB's own guess skips the rows above an early ragged one, so the header is found here."""
    head = read_head(path, options.encoding)
    marks = [mark] if (mark := options.separator_mark) else list(SEPARATORS.values())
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
    cells = {cell.strip() for row in body for cell in row}
    has_commas = any(map(spelling.DECIMAL_COMMA.fullmatch, cells))
    has_points = any(map(spelling.DECIMAL_POINT.fullmatch, cells))
    # Decimal commas or lists of ids can split rows evenly too, but they leave the header whole.
    is_wordy = not (titles and _has_numbers(names))
    evenness = sum(len(row) == len(names) for row in body) / max(len(body), 1)
    fit = (_span(header) > 1, is_wordy, evenness - titles / (len(rows) + 1), len(names))
    pads_quotes = any(f'{separator} "' in line for line in head)
    decimal_commas = has_commas and not has_points
    return fit, Dialect(separator, names, header_end, titles, decimal_commas, pads_quotes)


def _has_numbers(cells: list[str]) -> bool:
    return any(cell.lstrip(" -")[:1].isdigit() for cell in cells)


def _count_titles(rows: list[list[str]]) -> int:
    """How many rows come before the header: short ones, with few filled cells."""
    lengths = Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (lengths[length], length))
    width = max(_span(cells) for cells in rows if len(cells) == usual)
    filled = [sum(1 for cell in cells if cell.strip()) for cells in rows]
    titles = next(
        at
        for at, cells in enumerate(rows)
        if _span(cells) >= width or filled[at] > max(2, width // 2)
    )
    # Numbers below a row of several words are data under a header that is too short.
    return titles - (titles > 0 and filled[titles - 1] > 1 and _has_numbers(rows[titles]))


def count_lines(path: Path) -> tuple[int, bool]:
    """The number of the last line that is not empty, and whether a line break ends it."""
    breaks, trailing = 0, 0
    with open_bytes(path) as file:
        while block := file.read(2**22):
            breaks += block.count(b"\n")
            kept = len(block.rstrip(b"\r\n"))
            trailing = block.count(b"\n", kept) + (0 if kept else trailing)
    return breaks - trailing + 1, trailing > 0


def read_rows(path: Path, dialect: Dialect, places: Places) -> Iterator[list[str]]:
    """The rows below the header, with the line of each, or its fault, put in `places`."""
    last_line = ""

    def lines() -> Iterator[str]:
        nonlocal last_line
        for number, last_line in enumerate(places.lines(path), 1):
            yield last_line if number > dialect.header_end else "\n"

    reader, width = _reader(lines(), dialect.separator, strict=True), len(dialect.names)
    needed = _span(dialect.names)
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            fault = "is cut off inside quotes, or has a stray quote"
            if reader.line_num > line:  # it has swallowed other rows, so no count would be true
                raise InputError(f"In {path}, line {line} {fault}. Mend the file.") from None
            places.fault(path, line, BadLineError(fault))
            continue
        if not (span := _span(cells)):
            continue
        if needed <= len(cells) and span <= width:
            places.add(path, line)
            yield cells[:width]
        else:
            is_cut = len(cells) < width and not last_line.endswith(("\n", "\r"))
            fault = f"has {counted(len(cells), 'cell')} where the header has {width}"
            places.fault(path, line, BadLineError(fault + ", so the file looks cut off" * is_cut))

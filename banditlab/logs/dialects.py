"""The separator and header of a CSV file, and what its first rows hold."""

import csv
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from banditlab.core.errors import InputError
from banditlab.logs import spelling
from banditlab.logs.files import LONGEST_LINE
from banditlab.logs.options import SEPARATORS, ReadOptions

ENOUGH_TEXT = 2**14  # characters that take us past any title


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    header_end: int  # the header's last line
    titles: int  # lines of text above the header
    body: list[list[str]]  # the first rows

    def has_decimal_commas(self, head: list[str]) -> bool:
        lines = head[self.header_end :]
        if not any(('"' if self.separator == "," else ",") in line for line in lines):
            return False
        rows = [("".join(row), row) for row in reader_of(lines, self.separator)]

        def holds(mark: str, number: re.Pattern[str]) -> bool:
            cells = (cell for text, row in rows if mark in text for cell in row if mark in cell)
            return any(number.fullmatch(cell.strip()) for cell in cells)

        return holds(",", spelling.DECIMAL_COMMA) and not holds(".", spelling.DECIMAL_POINT)


def reader_of(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def span_of(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    span = len(cells)
    while span and not cells[span - 1].strip():
        span -= 1
    return span


def _filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def find_dialect(path: Path, head: list[str], options: ReadOptions) -> Dialect:
    """No library's guess both skips title lines and keeps the rows above an early ragged one."""
    # Long lines are cut short of a full head, but so that rows still outnumber titles.
    head = head[: 2 * bisect(list(accumulate(map(len, head))), ENOUGH_TEXT) + 6]
    seen = [mark for mark in SEPARATORS.values() if mark == "," or mark in "".join(head)]
    marks = [options.separator_mark] if options.separator_mark else seen
    return max((_try_separator(path, head, mark) for mark in marks), key=lambda fit: fit[0])[1]


def _try_separator(
    path: Path, head: list[str], separator: str
) -> tuple[tuple[bool, bool, float, int], Dialect]:
    """How well a separator fits the first lines, and the dialect that goes with it."""
    reader = reader_of(head, separator)
    rows = [(reader.line_num, cells) for cells in reader if span_of(cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    titles = _count_titles([cells for _, cells in rows])
    (header_end, header), body = rows[titles], [cells for _, cells in rows[titles + 1 :]]
    names = [name.strip() for name in header]
    # Decimal commas or lists of ids can split rows evenly too, but they leave the header whole.
    is_wordy = not (titles and _has_numbers(names))
    evenness = sum(len(row) == len(names) for row in body) / max(len(body), 1)
    fit = (span_of(header) > 1, is_wordy, evenness - titles / (len(rows) + 1), len(names))
    return fit, Dialect(separator, names, header_end, titles, body)


def _has_numbers(cells: list[str]) -> bool:
    return any(cell.lstrip(" -")[:1].isdigit() for cell in cells)


def _count_titles(rows: list[list[str]]) -> int:
    """How many rows come before the header: short ones, with few filled cells."""
    lengths = Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (lengths[length], length))
    width = max(span_of(cells) for cells in rows if len(cells) == usual)
    titles = next(
        at
        for at, cells in enumerate(rows)
        if span_of(cells) >= width or _filled(cells) > max(2, width // 2)
    )
    # Numbers below a row of several words are data under a header that is too short.
    return titles - (titles > 0 and _filled(rows[titles - 1]) > 1 and _has_numbers(rows[titles]))

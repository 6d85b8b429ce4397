"""The ways in which people spell names, ids, numbers and times.

The parsers take a column's distinct cells, so that each is parsed once and the whole column can
settle what one cell leaves open.
"""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError

Times = NDArray[Any]  # datetime64[us] in UTC, or float64

_FLOATS = (float, np.floating)
TRUTH = {"true": 1.0, "false": 0.0}
ANSWERS = TRUTH | {"yes": 1.0, "no": 0.0}
DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d{4,},\d+|[\d.]+,(\d{1,2}|\d{4,}))([eE][+-]?\d+)?")

DECIMAL_POINT = re.compile(r"[+-]?(0?\.\d+|\d{4,}\.\d+|[\d,]+\.(\d{1,2}|\d{4,}))([eE][+-]?\d+)?")
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d*)?")
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_CURRENCY = re.compile("[$€£¥₹]")
_LEDGER_MINUS = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
_YEAR_LAST = re.compile(r"(?<![\d.:/-])(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})(?!\d)")
_FULL_DATE = re.compile(r"\d{4}.*\d|\d.*\d{4}|\d+[ ./-]\w+[ ./-]\d\d|^[A-Za-z]{3,}[ -]\d{4}$")


class AmbiguousCellError(Exception):
    """A cell with two readings. The caller knows its column and line."""

    def __init__(self, index: int, advice: str) -> None:
        self.index, self.advice = index, advice


@lru_cache(maxsize=2**15)
def header_key(name: str) -> str:
    """What is left of a header when case and spacing are forgiven."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def id_text(value: object) -> str:
    """An id as text. A typed 3.0 is the id 3; the text '3.0' stays as it is."""
    if isinstance(value, _FLOATS) and float(value).is_integer():
        return str(int(value))
    return str(value)


def natural_order(ids: Iterable[str]) -> list[str]:
    """Ids that are numbers by value, then the others alphabetically."""

    def key(text: str) -> tuple[float, str]:
        is_number = text[-1:].isdigit() and _NUMBER.fullmatch(text)
        return float(text) if is_number else np.inf, text

    return sorted(ids, key=key)


def guard_cell(text: str) -> str:
    """`text` for a CSV cell, behind an apostrophe if a spreadsheet would run it as a formula.

    So that dropping one leading apostrophe gives any text back, text that starts with one, or has
    spaces at either end, is guarded too.
    """
    is_risky = text.startswith(("=", "+", "-", "@", "'")) or text != text.strip()
    is_number = text[-1:].isdigit() and _NUMBER.fullmatch(text)
    return f"'{text}" if is_risky and not is_number else text


def parse_numbers(
    cells: Sequence[str], decimal: str | None, words: dict[str, float], commas_seen: bool = False
) -> tuple[Floats, NDArray[np.bool_]]:
    """Each cell's value, and which cells are not numbers.

    `decimal` is the mark that the user declared. `commas_seen` says that other columns of the
    file have decimal commas, which puts 1.234 in doubt.
    """
    signs = {sign for cell in cells for sign in _CURRENCY.findall(cell)}
    currency = signs.pop() if len(signs) == 1 else ""  # a mix of currencies is not a number
    texts = [_undressed(cell, currency) for cell in cells]
    mark = decimal or _decimal_mark(texts)
    values, bad = np.full(len(texts), np.nan), np.zeros(len(texts), bool)
    doubts = []
    for index, text in enumerate(texts):
        if _SPACED.fullmatch(text):
            text = re.sub(r"[\s'\u2019]", "", text)
        grouping = next((sign for sign in ",." if _GROUPED[sign].fullmatch(text)), None)
        if grouping and text.count(",") + text.count(".") == 1:
            if mark is None and (grouping == ",") != commas_seen:
                doubts.append(index)
            if grouping == (mark or ("," if commas_seen else ".")):
                grouping = None
        text = text.replace(grouping, "") if grouping else text
        text = text if mark == "." else text.replace(",", ".")
        if _NUMBER.fullmatch(text):
            values[index] = float(text) / (100 if cells[index].rstrip().endswith("%") else 1)
        elif text.lower() in words:
            values[index] = words[text.lower()]
        else:
            bad[index] = True
    if doubts and not bad.any():
        raise AmbiguousCellError(
            doubts[0], "which has two readings. Say which with decimal=point or decimal=comma."
        )
    return values, bad


def has_text(cells: Iterable[str], words: dict[str, float]) -> bool:
    """Whether a cell is no number under either decimal mark, whatever else its column holds."""
    return any(all(parse_numbers([cell], mark, words)[1][0] for mark in ".,") for cell in cells)


def _undressed(cell: str, currency: str) -> str:
    """A number without its currency or percent sign, and with any minus in front."""
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace(currency, "")
    text = text.strip().removesuffix("%").rstrip()
    return "-" + (minus[1] or minus[2]) if (minus := _LEDGER_MINUS.fullmatch(text)) else text


def _decimal_mark(texts: Sequence[str]) -> str | None:
    if any(map(DECIMAL_COMMA.fullmatch, texts)):
        return ","
    return "." if any(map(DECIMAL_POINT.fullmatch, texts)) else None


def parse_times(cells: Sequence[str], date_format: str | None) -> Times:
    """Each cell as a UTC time, or NaT. A time without a zone is taken to be in UTC."""
    texts = pd.Series(cells, dtype=object).str.strip()
    if date_format not in (None, "day_first", "month_first"):
        try:
            return utc_times(pd.to_datetime(texts, format=date_format, errors="coerce", utc=True))
        except (ValueError, re.error) as error:
            raise InputError(f"date_format={date_format} is not a date pattern: {error}") from None
    for index, text in enumerate(() if date_format else texts):
        if re.match(r"\d\d-\d\d-\d\d(?!\d)", text):
            advice = "whose year is in doubt. Give its pattern, as in date_format=%y-%m-%d."
            raise AmbiguousCellError(index, advice)
    day_first = date_format == "day_first" if date_format else _is_day_first(list(texts))
    year_first = r"\3-\2-\1" if day_first else r"\3-\1-\2"

    def reorder(date: re.Match[str]) -> str:
        return ("20" if len(date[3]) == 2 else "") + date.expand(year_first)

    # A bare "May" or "10:30" would be completed from today's date.
    texts = texts.where(texts.map(lambda text: bool(_FULL_DATE.search(text))))
    texts = texts.str.replace(_YEAR_LAST, reorder, regex=True)
    texts = texts.str.replace(r"(\.\d{6})\d+", r"\1", regex=True)  # nanoseconds span few years
    times = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if times.isna().any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an unknown zone name gives NaT, which is reported
            times = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    return utc_times(times)


def _is_day_first(texts: Sequence[str]) -> bool:
    dates = {index: date for index, text in enumerate(texts) if (date := _YEAR_LAST.search(text))}
    if any(int(date[1]) > 12 for date in dates.values()):
        day_first, doubts = True, [i for i, date in dates.items() if int(date[2]) > 12]
    elif any(int(date[2]) > 12 for date in dates.values()):
        day_first, doubts = False, []
    else:
        day_first, doubts = False, [i for i, date in dates.items() if int(date[1]) != int(date[2])]
    if doubts:
        raise AmbiguousCellError(
            doubts[0],
            "where the order of day and month is in doubt. "
            "Say which with date_format=day_first or date_format=month_first.",
        )
    return day_first


def utc_times(times: "pd.Series[Any]") -> Times:
    if isinstance(times.dtype, pd.ArrowDtype):  # Arrow's dates cannot be asked for their zone
        times = pd.to_datetime(times, utc=True)
    if times.dt.tz is not None:
        times = times.dt.tz_convert(None)
    return times.to_numpy("datetime64[us]")


def in_days(times: Times) -> Floats:
    """Since 1970, with NaN for a blank."""
    return np.asarray((times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"), float)

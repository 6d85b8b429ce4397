"""A report as plain data, before it is printed or written."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    table: pd.DataFrame | None = None  # of text, ready to show
    figure: tuple[str, Callable[["Figure"], None]] | None = None  # a file stem, and what draws it


@dataclass(frozen=True)
class Report:
    title: str  # the answer, in one line
    lines: list[str]
    table: pd.DataFrame  # of text, ready to show
    result: dict[str, Any]  # becomes result.json
    tables: dict[str, pd.DataFrame]  # tidy, by file stem; "summary" is what a sweep collects
    sections: list[Section]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tone: str = ""  # "better" or "worse" colours the title
    table_on_page: bool = True  # false if a section shows it more fully


def number(value: float, error: float = math.nan, sign: str = "") -> str:
    """A value to the digits that its error justifies, or else to four."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else f"{value:+}"
    if error > 0 and math.isfinite(error):
        places = 1 - math.floor(math.log10(error))
    else:
        places = 3 - math.floor(math.log10(abs(value))) if value else 0
    if places > 9 or abs(value) >= 1e15:
        return f"{value:{sign}.4g}"
    return f"{value:{sign}z,.{max(places, 0)}f}"


def with_error(value: float, std_error: float) -> str:
    if math.isnan(value) or math.isnan(std_error):
        return number(value)
    return f"{number(value, std_error)} ± {number(std_error, std_error)}"


def with_interval(value: float, interval: tuple[float, float], sign: str = "") -> str:
    value_text, low, high = (
        number(x, (interval[1] - interval[0]) / 4, sign) for x in (value, *interval)
    )
    return f"{value_text} [{low}, {high}]"


def shown(table: pd.DataFrame, labels: list[str], measures: list[str]) -> pd.DataFrame:
    """Label columns as text, and each measure with its standard error or its interval."""
    columns = {name: [_label(value) for value in table[name]] for name in labels}
    for name in measures:
        if f"{name}_low" in table:
            cells = zip(table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True)
            sign = "+" if name == "lift" else ""
            texts = [with_interval(value, (low, high), sign) for value, low, high in cells]
        else:
            texts = list(map(with_error, table[name], table[f"{name}_std_error"]))
        columns[name.replace("_", " ")] = texts
    return pd.DataFrame(columns)


def _label(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)

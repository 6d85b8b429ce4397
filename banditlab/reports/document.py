"""A report as plain data, before it is printed or written."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    table: pd.DataFrame | None = None  # of text, ready to show
    # A file stem, and what draws it: None if only its picture was stored.
    figure: tuple[str, partial[None] | None] | None = None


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

    @property
    def figures(self) -> dict[str, partial[None]]:
        pairs = (section.figure for section in self.sections if section.figure)
        return {stem: draw for stem, draw in pairs if draw}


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
        elif name == "coverage":
            texts = list(map(_as_percent, table[name], table[f"{name}_std_error"]))
        else:
            texts = list(map(with_error, table[name], table[f"{name}_std_error"]))
        columns[name.replace("_", " ")] = texts
    return pd.DataFrame(columns)


def shown_estimates(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """Estimators side by side: each value with its interval, if any, and its standard error."""
    cells = table[["value", "value_low", "value_high", "std_error"]].to_numpy(float).tolist()
    values = [
        number(value, error) if math.isnan(low) else with_interval(value, (low, high))
        for value, low, high, error in cells
    ]
    errors = [number(error, error) for *_, error in cells]
    return shown(table, labels, []).assign(**{"value": values, "standard error": errors})


def _as_percent(share: float, std_error: float) -> str:
    return "n/a" if math.isnan(share) else f"{with_error(100 * share, 100 * std_error)}%"


def _label(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)

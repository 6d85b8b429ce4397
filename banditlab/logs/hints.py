"""Warnings about columns that may not be what the user took them for."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from banditlab.core.errors import counted
from banditlab.core.features import MOST_LEVELS
from banditlab.logs.columns import Columns
from banditlab.logs.ids import are_distinct
from banditlab.logs.rows import flagged
from banditlab.logs.spelling import header_key

SAMPLE_ROWS = 200_000

_PERSON = "user|customer|cust|visitor|member|account|client|subscriber|patient|player|person"
_USER_ID = re.compile(
    rf"(.*[_.])?(({_PERSON}|session|device|cookie|household)_?(id|uuid|guid|key|hash|no|number)"
    rf"|uid|username|email)|(.*\.)?({_PERSON}|session|cookie)"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\s*(\d{{4}}[-/]\d\d?[-/]\d|\d\d?[.-]\d\d?[.-]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|(\d\d?[ -])?{_MONTH}[ -]\d\d?(\d\d|,? \d{{4}}|$)|\d{{4}}-(0\d|1[012])$)",
    re.IGNORECASE,
)
ROWS_A_CATEGORY = 10


def is_user_id(key: str) -> bool:
    return key[-1:].isalpha() and bool(_USER_ID.fullmatch(key))  # wide tables number their names


def repeating_users(table: Columns, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if is_user_id(header_key(name)):
            if are_distinct(head := table.source.head(name, SAMPLE_ROWS), sum(map(len, head))):
                continue
            sample = table.source.sample(name, SAMPLE_ROWS)
            users, rows = len(sample.unique()), len(sample)
            if 1 < users < rows:
                scope = "the first " if table.source.rows > SAMPLE_ROWS else ""
                yield (
                    f"Column {name!r} looks like a user id that repeats ({users:,} values in "
                    f"{scope}{counted(rows, 'row')}). If so, give user_id={name}: intervals that "
                    "take one user's rows as independent are too narrow."
                )


def lookalike_actions(actions: Iterable[object]) -> Iterator[str]:
    """Ids are compared exactly, so a slip of case, spacing or accents makes a second action."""
    seen: dict[str, str] = {}
    for action in map(str, actions):
        key = unicodedata.normalize("NFKC", action).casefold().strip().rstrip(".")
        if (twin := seen.setdefault(key, action)) != action:
            yield (
                f"The actions {twin!a:.60} and {action!a:.60} look alike, but are counted as two. "
                "If they are one, spell them the same."
            )
            return


def spoilt_numbers(table: Columns, name: str, cells: pd.Categorical) -> Iterator[str]:
    """A feature that is mostly numbers has become categories because of a few cells."""
    if len(cells.categories) < 4:
        return
    levels = pd.Series(cells.categories).str.replace(",", ".")
    is_text = pd.to_numeric(levels, errors="coerce").isna().to_numpy()
    if 0 < is_text.sum() <= 3 and len(is_text) >= 4 * is_text.sum():
        codes = np.flatnonzero(is_text)
        count, first = flagged(len(cells), lambda rows: np.isin(cells.codes[rows], codes))
        yield (
            f"Column {name!r} is read as categories, because it is not a number in "
            f"{counted(count, 'row')}, first at {table.where(first)} ({cells[first]!r:.40}). "
            "If it holds numbers, leave such cells empty."
        )


def has_many_values(cells: pd.Categorical) -> bool:
    """Too many for a model to learn about one by one."""
    return len(cells.categories) > min(MOST_LEVELS, max(len(cells) / ROWS_A_CATEGORY, 10))


def are_many_dates(cells: pd.Categorical) -> bool:
    some = cells.categories[:: 1 + len(cells.categories) // 100]
    return has_many_values(cells) and sum(bool(_DATE.match(str(t))) for t in some) > len(some) / 2


def dates_as_categories(name: str, cells: pd.Categorical) -> Iterator[str]:
    if are_many_dates(cells):
        yield (
            f"Column {name!r} holds {len(cells.categories):,} dates, which models take as "
            "unrelated categories. Give a number instead, such as the days since that date."
        )

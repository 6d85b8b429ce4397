"""What a table says about actions: which exist, which were eligible, and with what chances."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from banditlab.core.arrays import Floats, allocate, chunks
from banditlab.core.errors import InputError, counted, listed
from banditlab.logs import arguments
from banditlab.logs.columns import Columns
from banditlab.logs.record import match_ids
from banditlab.logs.rows import take_rows
from banditlab.logs.source import as_text
from banditlab.logs.spelling import id_text, natural_order

_LISTS = json.JSONDecoder(parse_int=str)


def declared_actions(declared: int | Sequence[object], known: Sequence[str]) -> "pd.Index[Any]":
    """The actions that `actions=` stands for, which must include all the `known` ones."""
    if not isinstance(declared, int):
        actions = arguments.as_actions([id_text(action) for action in declared])
        if missing := [action for action in known if action not in actions]:
            raise InputError(f"actions= leaves out {listed(missing)}. List every action.")
        return actions
    count = len(arguments.as_actions(declared))
    if count == len(known):
        return pd.Index(known)
    for first in (0, 1):
        numbered = pd.Index([str(number) for number in range(first, first + count)])
        if pd.Index(known).isin(numbered).all():
            return numbered
    raise InputError(
        f"actions={count} does not fit the log's {counted(len(known), 'action')} "
        f"({listed(known)}). List the ids, as in actions=[a,b,c]."
    )


class EligibleSets:
    """A column of lists of ids: `a;b;c`, `a|b|c`, `a,b,c` or a JSON array."""

    def __init__(self, table: Columns, name: str, logged: "pd.Index[Any]") -> None:
        self._cells = cells = table.text(name)
        table.refuse(
            lambda rows: cells.codes[rows] < 0,
            f"The eligible actions (column {name!r}) are blank",
            "Fill them in, or leave the column out with eligible=false.",
        )
        known, texts = set(logged.tolist()), cells.categories.tolist()
        lists = [cell for cell in texts if cell not in known]
        separator = next((mark for mark in ";|," if any(mark in cell for cell in lists)), ";")
        self._sizes, items = list[int](), list[str]()
        for cell in texts:
            ids = [cell] if cell in known and ";" not in cell else _split(cell, separator)
            self._sizes.append(len(ids))
            items += ids
        self._items = as_text(pd.Series(items, dtype=object))

    @property
    def ids(self) -> set[str]:
        return set(self._items.categories.tolist())

    def mask(self, actions: "pd.Index[Any]") -> "csr_array[Any]":
        distinct = arguments.mask_of(self._sizes, self._items, actions)
        return take_rows(distinct, self._cells.codes)  # type: ignore[no-any-return]


def _split(cell: str, separator: str) -> list[str]:
    if not (cell.startswith("[") and cell.endswith("]")):
        return list(filter(None, map(str.strip, cell.split(separator))))
    try:
        items: list[Any] = _LISTS.decode(cell)
    except (ValueError, RecursionError):  # a Python list, as pandas writes one
        return [item.strip(" '\"") for item in cell[1:-1].split(",") if item.strip()]
    return items if set(map(type, items)) == {str} else list(map(id_text, items))


def probability_columns(
    table: Columns, prefix: str | None, known: Sequence[str], used: set[str]
) -> dict[str, str]:
    """The `logging_<action>` column of each action that has one."""
    found = table.with_prefix(prefix or "logging_")
    found = {suffix: name for suffix, name in found.items() if name not in used}
    numbers = match_ids(known, found, headers=True)
    if not (numbers >= 0).any():
        if prefix:
            raise InputError(
                f"logging_probabilities={prefix} fits no column. "
                f"Expected names such as {prefix}{known[0]}."
            )
        return {}
    unknown = [name for name, number in zip(found.values(), numbers, strict=True) if number < 0]
    kinds = table.features(unknown).dtypes if unknown else pd.Series()
    columns = {}
    for (suffix, name), number in zip(found.items(), numbers, strict=True):
        if number >= 0:
            # Where two headers differ only in case, the exact one keeps the action.
            is_taken = suffix != known[number] and known[number] in found
            columns[suffix if is_taken else known[number]] = name
        elif kinds[name] == np.float64:  # and so is not, say, logging_policy
            columns[suffix] = name
    return columns


def read_probabilities(
    table: Columns, columns: dict[str, str], actions: "pd.Index[Any]", in_percent: bool
) -> tuple[Floats, list[str]]:
    """One column an action, and notes. What is left out is 0, which the sums will bear out."""
    ids = [action for action in map(id_text, actions.tolist()) if action in columns]
    values = table.numbers([columns[action] for action in ids], blanks=True)
    scale = 100 if in_percent and np.nansum(values[0]) > 2 else 1
    matrix = values if len(ids) == len(actions) else allocate((len(table), len(actions)))
    places = arguments.column_numbers(actions, ids)
    for rows in chunks(len(table), len(actions)):
        part = values[rows]
        part[np.isnan(part)] = 0
        part /= scale
        if matrix is not values:
            matrix[rows, places] = part
    note = "Divided the logging probabilities by 100 (propensity_unit=percent)."
    return matrix, [note] * (scale == 100)


class Items:
    """A table of action features, keyed by action id."""

    def __init__(self, table: Columns, action_column: str) -> None:
        keys = (action_column, "action", "action_id", "item_id", "id")
        key = next(filter(None, map(table.find, keys)), None)
        if key is None:
            raise InputError(
                f"action_features needs a column of action ids, named {action_column!r}. "
                f"Its columns are: {listed(table.names)}."
            )
        ids = table.text(key)
        table.refuse(lambda rows: ids.codes[rows] < 0, "In action_features, the id is blank")
        is_repeat = pd.Index(ids.codes).duplicated()
        table.refuse(
            lambda rows: is_repeat[rows], "In action_features, an id repeats", show=ids.__getitem__
        )
        self.ids = list(ids)
        names = [name for name in table.names if name not in (key, "unnamed_1")]
        self._features = table.features(names)

    def features(self, actions: "pd.Index[Any]", logged: pd.Categorical) -> pd.DataFrame:
        if missing := natural_order(set(logged.categories) - set(self.ids)):
            raise InputError(
                f"action_features has no row for {counted(len(missing), 'logged action')}: "
                f"{listed(missing)}. Its ids are {listed(self.ids, 4)}."
            )
        order = arguments.column_numbers(pd.Index(self.ids), actions)
        return self._features.reindex(order).reset_index(drop=True)

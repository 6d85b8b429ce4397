"""Tables that have one column an action, lined up with a log's actions."""

from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted, listed
from banditlab.logs import Log
from banditlab.logs.rows import gather


def from_array(log: Log, array: Any, name: str) -> tuple[Floats, list[Any]]:
    """A bare array as rows x actions, and the action that each column stands for.

    Columns are the actions 0, 1, 2 and so on if those cover the log's, and otherwise follow
    `log.actions`. A third axis is the position.
    """
    try:
        table = np.asarray(array, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, one column an action.") from None
    if table.ndim not in (2, 3) or len(table) != len(log):
        raise InputError(
            f"{name} has the shape {table.shape}, but the log has {counted(len(log), 'row')} "
            f"and {counted(len(log.actions), 'action')}."
        )
    if table.ndim == 3:
        table = _at_positions(log, table, name)
    numbers = list(range(table.shape[1]))
    if (log.match_actions(numbers) >= 0).sum() == len(log.actions):
        return table, numbers
    if len(numbers) == len(log.actions):
        return table, list(log.actions)
    raise InputError(
        f"{name} has {counted(len(numbers), 'column')}, but the log has "
        f"{counted(len(log.actions), 'action')} ({listed(log.actions)}). "
        "Pass a DataFrame whose columns are the actions."
    )


def _at_positions(log: Log, table: Floats, name: str) -> Floats:
    slots = table.shape[2]
    if slots == 1:
        return table[:, :, 0]
    if log.position is None or len(log.position.categories) != slots:
        known = 0 if log.position is None else len(log.position.categories)
        raise InputError(f"{name} has {slots} positions on its last axis; the log has {known}.")
    return table[np.arange(len(log)), :, log.position.codes]


def by_action(table: Floats, numbers: Ints, actions: int) -> Floats:
    """`table` with its column i moved to column `numbers[i]`, or dropped where that is -1."""
    if np.array_equal(numbers, np.arange(actions)):
        return table
    ordered = allocate((len(table), actions))
    for rows in chunks(len(table), actions):
        ordered[rows, numbers[numbers >= 0]] = table[rows][:, numbers >= 0]
    return ordered


def rows_of(reward_model: Any, log: Log, rows: Ints) -> Any:
    """Given predictions for some of the log's rows. Any other kind of model is left as it is."""
    if isinstance(reward_model, pd.DataFrame) and len(reward_model) == len(log):
        return reward_model.iloc[rows]
    if isinstance(reward_model, np.ndarray) and len(reward_model) == len(log):
        return gather(reward_model, rows)
    return reward_model

"""Tables that have one column an action, lined up with a log's actions."""

from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted, listed
from banditlab.logs import Columns, Log, join_columns, read_table
from banditlab.logs.arguments import is_reordered
from banditlab.logs.rows import gather


def event_key(table: Columns, log: Log) -> str | None:
    """The table's column of event ids, if it has one."""
    names = [*([] if log.event_id is None else log.event_id.names), "event_id"]
    return next(filter(None, map(table.find, names)), None)


def lined_up(frame: pd.DataFrame, log: Log, name: str) -> tuple[Columns, list[str]]:
    """A DataFrame with one row for each of the log's, and its columns other than the event id."""
    if event_key(table := read_table(frame), log) is None and is_by_event(frame.index, log):
        table = read_table(frame := frame.reset_index(names="event_id"))
    if key := event_key(table, log):
        table = join_columns(log, frame)
    else:
        check_rows(frame, log, name)
    return table, [column for column in table.names if column != key]


def is_by_event(index: "pd.Index[Any]", log: Log) -> bool:
    """Whether an index holds event ids: it is named after them, or is text that has them all."""
    if (ids := log.event_id) is None or index.nlevels > 1:
        return False
    if index.name is not None:
        return index.name in ("event_id", *ids.names)
    is_text = index.inferred_type == "string"
    return is_text and bool(ids.text(ids.names[0]).categories.isin(index).all())


def check_rows(values: Any, log: Log, name: str) -> None:
    """Rows are matched by their places, so labels that say otherwise are refused."""
    if len(values) != len(log):
        mend = " Some were dropped in reading: join on event_id." * (len(values) == log.rows_read)
        raise InputError(
            f"{name} has {counted(len(values), 'row')}, but the log has {len(log):,}.{mend}"
        )
    if not isinstance(values, pd.Series | pd.DataFrame) or (ours := log.other.index()) is None:
        return
    if is_reordered(values.index, ours):
        raise InputError(
            f"The index of {name.replace('The', 'the')} has the log's rows in another order.\n"
            "With `table` as the log's DataFrame, pass it with .loc[table.index] to match rows by "
            "label, or with .set_axis(table.index) to match them by place."
        )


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
    places = log.match_actions(numbers)
    if (places >= 0).all() and len(numbers) == len(log.actions) and (places != numbers).any():
        raise InputError(
            f"{name}'s columns could be the actions {listed(numbers)}, or follow the log's order, "
            f"{listed(log.actions)}. Pass a DataFrame whose columns are the actions."
        )
    if (places >= 0).sum() == len(log.actions):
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
    numbers = pd.to_numeric(pd.Series(log.position.categories), errors="coerce").to_numpy(float)
    if np.isnan(numbers).any():
        raise InputError(
            f"{name} has positions on its last axis, but the log's are not numbers "
            f"({listed(log.position.categories)}), so their order is unknown. Number them."
        )
    return table[np.arange(len(log)), :, numbers.argsort().argsort()[log.position.codes]]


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
    if isinstance(reward_model, pd.DataFrame):
        table, ids = lined_up(reward_model, log, "reward_model")
        numbers = table.take(rows).numbers(ids, blanks=True)
        return pd.DataFrame(numbers, log.other.take(rows).index(), ids, copy=False)
    if isinstance(reward_model, np.ndarray | list):
        check_rows(reward_model, log, "reward_model")
        return gather(np.asarray(reward_model), rows)
    return reward_model

"""The log of decisions that simulators write, readers load and estimators take."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted, suggestion
from banditlab.core.settings import PositiveProbability, checked
from banditlab.logs import arguments, checks, spelling
from banditlab.logs.columns import Columns
from banditlab.logs.rows import (
    categorical,
    entries,
    rows_where,
    sparse_rows,
    take_rows,
    with_levels,
)
from banditlab.logs.source import BareRows

GROUPS = ("user_id", "position", "logger_id")
NUMBERS = ("reward", "propensity", "row_weight")
PER_ROW = ("action", *NUMBERS, *GROUPS, "time", "context", "logging_probabilities", "eligible")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Log:
    """One row a decision: its context, the action taken, that action's propensity, the reward.

    A log is checked once, when it is made, and never changes. Its arrays are read-only views, and
    may share memory with those that it was given.
    """

    action: pd.Categorical  # the codes are column numbers
    reward: Floats
    propensity: Floats | None
    context: pd.DataFrame
    logging_probabilities: "Floats | csr_array[np.float64] | None"
    eligible: "csr_array[np.bool_] | None"
    action_features: pd.DataFrame | None  # one row an action
    candidate_features: pd.DataFrame | None  # one row a stored entry of `eligible`
    event_id: Columns | None  # one column, which stays in its source until it is asked for
    user_id: pd.Categorical | None
    position: pd.Categorical | None
    logger_id: pd.Categorical | None
    time: spelling.Times | None
    row_weight: Floats | None
    propensity_floor: float | None
    reward_range: tuple[float, float] | None
    declared_range: tuple[float, float] | None
    adaptive: bool
    reward_is_cost: bool
    other: Columns
    roles: Mapping[str, str]  # the source's column for each role
    rows_read: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    left_out: tuple[str, ...]

    def __init__(
        self,
        *,
        action: Any,
        reward: Any,
        propensity: Any = None,
        context: Any = None,
        actions: Any = None,
        logging_probabilities: Any = None,
        propensity_floor: float | None = None,
        reward_range: Iterable[float] | None = None,
        eligible: Any = None,
        event_id: Any = None,
        user_id: Any = None,
        time: Any = None,
        position: Any = None,
        logger_id: Any = None,
        row_weight: Any = None,
        action_features: Any = None,
        candidate_features: Any = None,
        adaptive: bool = False,
        reward_is_cost: bool = False,
        other: Columns | None = None,
        roles: Mapping[str, str] | None = None,
        rows_read: int | None = None,
        notes: Iterable[str] = (),
        warnings: Iterable[str] = (),
        left_out: Iterable[str] = (),
    ) -> None:
        given = locals()
        rows = _common_length({name: given[name] for name in PER_ROW} | {"event_id": event_id})
        self._set(
            dict.fromkeys(field.name for field in fields(self)),
            other=Columns(BareRows(rows)) if other is None else other,
            roles=dict(roles or {}),
            rows_read=rows_read or rows,
            notes=tuple(notes),
            warnings=tuple(warnings),
            left_out=tuple(left_out),
            adaptive=checked("adaptive", np.asarray(adaptive).tolist(), bool),
            reward_is_cost=reward_is_cost,
            declared_range=_as_range(reward_range),
            propensity_floor=checked(
                "propensity_floor", propensity_floor, PositiveProbability | None
            ),
            time=None if time is None else arguments.as_times(time),
            event_id=None if event_id is None else _as_event_ids(event_id),
            context=arguments.as_features(
                "context", np.empty((rows, 0)) if context is None else context, "x"
            ),
        )
        for names, convert in ((NUMBERS, arguments.as_floats), (GROUPS, arguments.as_groups)):
            self._set({key: convert(key, given[key]) for key in names if given[key] is not None})
        self._set_actions(action, actions, logging_probabilities, eligible, candidate_features)
        if action_features is not None:
            self._set(action_features=arguments.as_action_features(action_features, self.actions))
        self._validate()
        self._set(reward_range=self.declared_range or checks.binary_range(self.reward))

    def _set(self, values: Mapping[str, Any] | None = None, **more: Any) -> "Log":
        for name, value in {**(values or {}), **more}.items():
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
            object.__setattr__(self, name, value)
        return self

    def _set_actions(
        self, action: Any, actions: Any, probabilities: Any, eligible: Any, candidates: Any
    ) -> None:
        action = arguments.as_flat("action", action)
        if isinstance(probabilities, pd.DataFrame):
            actions = probabilities.columns if actions is None else actions
            order = arguments.column_numbers(probabilities.columns, arguments.as_actions(actions))
            probabilities = probabilities.iloc[:, order] if (order >= 0).all() else probabilities
        if probabilities is not None:
            probabilities = arguments.as_probabilities(probabilities)
        if eligible is None and getattr(candidates, "ndim", 0) == 3:
            rows, width = len(action), candidates.shape[1]
            columns = np.tile(np.arange(width, dtype=np.int32), rows)
            eligible = sparse_rows(np.full(rows, width), columns, columns >= 0, width)
        mask = None if eligible is None else arguments.as_mask(eligible)
        are_ids = eligible is not None and mask is None
        sizes, ids = arguments.as_id_lists(eligible) if are_ids else ([], [])

        matrices = {"logging_probabilities": probabilities, "eligible": mask}
        widths = {name: array.shape[1] for name, array in matrices.items() if array is not None}
        if actions is None:
            actions = arguments.infer_actions(action, max(widths.values(), default=None), ids)
        actions = arguments.as_actions(actions)
        for name, width in widths.items():
            if width != len(actions):
                found = f"{counted(width, 'column')} for {counted(len(actions), 'action')}"
                raise InputError(f"{name} has {found}.")
        self._set(
            action=arguments.code_actions(action, actions, self.other),
            logging_probabilities=probabilities,
            eligible=arguments.mask_of(sizes, ids, actions) if are_ids else mask,
        )
        if candidates is not None:
            self._set(candidate_features=arguments.as_candidate_features(candidates, self.eligible))

    def _validate(self) -> None:
        if self.logging_probabilities is None:
            checks.check_log(self)
            return
        stated = self.propensity
        chosen = checks.logged_probabilities(
            self.logging_probabilities, self.action.codes, self.other
        )
        self._set(propensity=np.minimum(chosen, 1, out=chosen) if stated is None else stated)
        checks.check_log(self)
        if stated is not None:
            checks.check_agreement(self, stated, chosen)

    def __len__(self) -> int:
        return len(self.reward)

    def __repr__(self) -> str:
        sizes = {"row": len(self), "action": len(self.actions), "feature": self.context.shape[1]}
        return f"Log({', '.join(counted(count, noun) for noun, count in sizes.items())})"

    @property
    def actions(self) -> "pd.Index[Any]":
        """Every action that the log knows of, in column order."""
        return self.action.categories

    def where(self, row: int) -> str:
        """Where a row came from: 'line 14' of a text file, or else 'row 13'."""
        return self.other.where(row)

    def match_actions(self, ids: Iterable[object], *, headers: bool = False) -> Ints:
        """The column number of each id, compared as text, or -1.

        With `headers`, an id with no exact match may have one that differs in case or spacing.
        """
        return match_ids(self.actions, ids, headers=headers)

    def moment(self, value: object) -> Any:
        """A cut-off, given as text or a number, as a value that compares with `time`."""
        if self.time is None:
            raise InputError("The log has no time column. Name one with time=.")
        text = spelling.id_text(value)
        is_dated = self.time.dtype.kind == "M"
        try:
            number, is_text = spelling.parse_numbers([text], ".", {})
            if not is_dated and not is_text[0] and np.isfinite(number[0]):
                return number[0]
            if is_dated and not np.isnat(moment := spelling.parse_times([text], None)[0]):
                return moment
        except spelling.AmbiguousCellError:
            pass
        kind = "dates. Write it as in 2024-01-31" if is_dated else "numbers. Give a number"
        raise InputError(f"{text!r} is no cut-off for a log whose times are {kind}.")

    def take(self, rows: Any) -> "Log":
        """The log of some rows, given as a mask, a slice or row numbers."""
        return copy.copy(self)._set(take_fields(vars(self), _row_numbers(rows, len(self))))

    def replace(self, **changes: Any) -> "Log":
        """A log that differs in the given arguments, checked afresh."""
        kept: dict[str, Any] = dict(
            vars(self), actions=self.actions, reward_range=self.declared_range
        )

        del kept["declared_range"]
        kept["roles"] = {role: name for role, name in self.roles.items() if role not in changes}
        for name in changes.keys() - kept.keys():
            raise InputError(f"A log has no {name!r}. {suggestion(name, kept)}")
        kept.update(changes)
        return Log(**kept)

    def with_actions(self, more_ids: Iterable[object]) -> "Log":
        """The log with further actions, which the logging policy never chose."""
        actions = arguments.extended(self.actions, more_ids)
        if len(actions) == len(self.actions):
            return self
        renamed = categorical(self.action.codes, actions[: len(self.actions)])
        return copy.copy(self)._set(
            widen_fields(vars(self), len(actions)), action=with_levels(renamed, actions)
        )

    def to_frame(self) -> pd.DataFrame:
        """The log as a table with one row a decision, and columns named after their roles."""
        from banditlab.logs.stored import as_frame  # which builds on this module

        return as_frame(self)


def match_ids(actions: Iterable[object], ids: Iterable[object], *, headers: bool) -> Ints:
    texts = [spelling.id_text(name) for name in ids]
    numbers = arguments.column_numbers(actions, texts)
    if headers and (numbers < 0).any():
        keys = [spelling.header_key(str(action)) for action in actions]
        counts = Counter(keys)
        unique = {key: number for number, key in enumerate(keys) if counts[key] == 1}
        for index in np.flatnonzero(numbers < 0):
            numbers[index] = unique.get(spelling.header_key(texts[index]), -1)
    return numbers


def take_fields(values: Mapping[str, Any], rows: Ints) -> dict[str, Any]:
    """Those of a log's fields that follow its rows, for some of the rows."""
    taken = {name: take_rows(values.get(name), rows) for name in PER_ROW}
    for name in ("other", "event_id"):
        taken[name] = None if values.get(name) is None else values[name].take(rows)
    if (candidates := values.get("candidate_features")) is not None:
        taken["candidate_features"] = take_rows(candidates, entries(values["eligible"], rows))
    return taken


def widen_fields(values: Mapping[str, Any], width: int) -> dict[str, Any]:
    """Those of a log's fields that follow its actions, with room for more."""
    wide = {key: _widened(values.get(key), width) for key in ("logging_probabilities", "eligible")}
    if (features := values.get("action_features")) is not None:
        wide["action_features"] = features.reindex(range(width))
    return wide


def _common_length(columns: Mapping[str, Any]) -> int:
    rows = arguments.length("action", columns["action"])
    for name, values in columns.items():
        is_given = values is not None or name == "reward"
        if is_given and (found := _length(name, values)) != rows:
            raise InputError(f"{name} has {counted(found, 'row')}, but action has {rows:,}.")
    if not rows:
        raise InputError("The log has no rows.")
    arguments.refuse_mixed_orders(columns)
    return rows


def _length(name: str, values: Any) -> int:
    return len(values) if isinstance(values, Columns) else arguments.length(name, values)


def _row_numbers(rows: Any, count: int) -> Ints:
    chosen: Any = np.arange(*rows.indices(count)) if isinstance(rows, slice) else np.asarray(rows)
    if chosen.dtype == bool and chosen.shape == (count,):
        return rows_where(count, lambda chunk: chosen[chunk])
    if not chosen.size:
        return np.empty(0, np.int64)
    are_numbers = chosen.ndim == 1 and chosen.dtype.kind in "iu"
    if not (are_numbers and -count <= chosen.min() and chosen.max() < count):
        raise InputError(f"Rows are chosen by a mask of {count:,} or by numbers below that.")
    numbers: Ints = chosen.astype(np.int64)
    numbers[numbers < 0] += count
    return numbers


def _as_range(bounds: Iterable[float] | None) -> tuple[float, float] | None:
    if bounds is None:
        return None
    ends = checked("reward_range", bounds, tuple[float, ...])
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"reward_range must be [low,high] with low below high, not {list(ends)}.")
    return ends[0], ends[1]


def _as_event_ids(values: Any) -> Columns:
    if isinstance(values, Columns):  # a reader has checked these
        return values
    ids = arguments.as_column("event_id", values)
    checks.refuse_repeats(ids, ids.source.repeats("event_id"), "")
    return ids


def _widened(matrix: Any, width: int) -> Any:
    if matrix is None:
        return None
    rows, known = matrix.shape
    if isinstance(matrix, csr_array):
        return csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(rows, width))
    wide = allocate((rows, width))
    for chunk in chunks(rows, width):
        wide[chunk, :known] = matrix[chunk]
    return wide

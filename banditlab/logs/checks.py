"""The rules that every log obeys, whatever it was made from."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted
from banditlab.logs.columns import Columns
from banditlab.logs.rows import flagged, pick

if TYPE_CHECKING:
    from banditlab.logs.record import Log

ROUNDING = 0.02  # relative: thirds written as 0.33 pass
LAST_DIGIT = 5.1e-5  # absolute: so do small probabilities written with four decimals

_ALSO = "\nAlso: "  # a message has two lines at most


class Complaints:
    """The faults of steps that do not depend on each other, raised together at the end."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if self._messages and (error is None or isinstance(error, InputError)):
            messages = [*self._messages, str(error)] if error else self._messages
            first, also, others = _ALSO.join(messages).partition(_ALSO)
            raise InputError(first + also + others.replace(_ALSO, " Also: ")) from None

    def check(self, step: Callable[..., object], *arguments: Any) -> None:
        try:
            step(*arguments)
        except InputError as error:
            self._messages.append(str(error))


def check_log(log: "Log") -> None:
    _refuse_blanks(log, "action")
    with Complaints() as complaints:
        for role in ("user_id", "position", "logger_id", "time"):
            complaints.check(_refuse_blanks, log, role)
        complaints.check(_check_rewards, log)
        if log.propensity is not None:
            complaints.check(_check_propensities, log, log.propensity)
        if log.row_weight is not None:
            complaints.check(_check_weights, log, log.row_weight)
        if log.eligible is not None:
            complaints.check(_check_eligible, log, log.eligible)
        for role in ("context", "action_features", "candidate_features"):
            if (features := getattr(log, role)) is not None and features.size:
                complaints.check(_check_features, log, role, features)


def _check_weights(log: "Log", weight: Floats) -> None:
    log.other.refuse(
        lambda rows: ~((weight[rows] > 0) & (weight[rows] < np.inf)),
        f"{_label(log, 'row_weight')} is not a positive number",
        show=weight.item,
    )


def _check_features(log: "Log", role: str, features: pd.DataFrame) -> None:
    is_numeric = [kind == np.float64 for kind in features.dtypes]
    numbers = features if all(is_numeric) else features.loc[:, is_numeric]
    for rows in chunks(len(numbers), numbers.shape[1]):
        infinite = np.isinf(numbers.iloc[rows].to_numpy(np.float64))
        if infinite.any():
            name = numbers.columns[infinite.any(axis=0)][0]
            if role == "context":
                _refuse_infinite(log.other, f"Column {name!r}", numbers[name].to_numpy())
            raise InputError(f"Column {name!r} of {role} holds an infinite value.")


def _label(log: "Log", role: str) -> str:
    column = log.roles.get(role, role)
    return f"The {role}" if column == role else f"The {role} (column {column!r})"


def _refuse_infinite(place: Columns, label: str, values: Floats) -> None:
    place.refuse(lambda rows: np.isinf(values[rows]), f"{label} is infinite")


def _refuse_blanks(log: "Log", role: str) -> None:
    if (values := getattr(log, role)) is None:
        return

    def is_blank(rows: slice) -> Any:
        is_coded = isinstance(values, pd.Categorical)
        return values.codes[rows] < 0 if is_coded else ~np.isfinite(values[rows])

    can_go = role != "action" and role in log.roles
    mend = f"Fill it in, or leave the column out with {role}=false." if can_go else ""
    log.other.refuse(is_blank, f"{_label(log, role)} is blank", mend)


def _check_rewards(log: "Log") -> None:
    reward, label = log.reward, _label(log, "reward")
    if flagged(len(log), lambda rows: ~np.isfinite(reward[rows]))[0]:
        _refuse_infinite(log.other, label, reward)
        mend = "Count blanks as 0 with blank_reward=zero, or drop them with blank_reward=drop."
        log.other.refuse(
            lambda rows: np.isnan(reward[rows]), f"{label} is blank", mend if log.roles else ""
        )
    if log.declared_range:
        low, high = log.declared_range
        log.other.refuse(
            lambda rows: (reward[rows] < low) | (reward[rows] > high),
            f"{label} is outside reward_range=[{low:g},{high:g}]",
            "The range is that of the reward, which is minus the cost." * log.reward_is_cost,
            reward.item,
        )


def is_propensity(values: Floats) -> Bools:
    return (values > 0) & (values <= 1)


def _check_propensities(log: "Log", propensity: Floats) -> None:
    label = _label(log, "propensity")
    if flagged(len(log), lambda rows: ~is_propensity(propensity[rows]))[0]:
        drop = "Drop such rows with bad_propensity=drop." if "propensity" in log.roles else ""
        count, first = flagged(len(log), lambda rows: propensity[rows] > 1)
        if count:
            percent = "use propensity_unit=percent" if log.roles else "divide them by 100"
            raise InputError(
                f"{label} is above 1 in {count:,} of {counted(len(log), 'row')}, first at "
                f"{log.where(first)} ({propensity[first]:.10g}). "
                f"If these are percentages, {percent}. {drop * (2 * count < len(log))}".rstrip()
            )
        log.other.refuse(
            lambda rows: ~is_propensity(propensity[rows]),
            f"{label} is 0, negative or blank",
            f"A logged action must have had a chance. {drop}",
            lambda row: "blank" if np.isnan(propensity[row]) else f"{propensity[row]:g}",
        )
    if floor := log.propensity_floor:
        log.other.refuse(
            lambda rows: propensity[rows] < floor * (1 - ROUNDING),
            f"{label} is below propensity_floor={floor:g}",
            "Lower the floor.",
            propensity.item,
        )


def logged_probabilities(probabilities: Any, codes: Ints, place: Columns) -> Floats:
    """Each row's probability of its logged action, once the rows prove to be distributions."""
    width = probabilities.shape[1]
    is_dense = isinstance(probabilities, np.ndarray)
    ones, chosen = np.ones(width), allocate(len(codes))

    def is_faulty(rows: slice) -> Any:
        block = probabilities[rows]
        chosen[rows] = pick(block, np.arange(block.shape[0]), codes[rows])
        faulty = ~(np.abs(block @ ones - 1) <= ROUNDING)
        return faulty | ((block < 0).sum(axis=1) > 0) if block.min() < 0 else faulty

    place.refuse(
        is_faulty,
        "The logging probabilities are negative, blank or do not sum to 1",
        "Every action needs its probability.",
        lambda row: f"sum {probabilities[row : row + 1].sum():g}",
        8 * width if is_dense else 1,  # so that a block is still in the cache for its second pass
    )
    return chosen


def check_agreement(log: "Log", propensity: Floats, chosen: Floats) -> None:
    log.other.refuse(
        lambda rows: (
            np.abs(propensity[rows] - chosen[rows]) > LAST_DIGIT + ROUNDING * propensity[rows]
        ),
        f"{_label(log, 'propensity')} differs from the logged action's logging probability",
        "Keep one, with propensity=false or logging_probabilities=false." if log.roles else "",
        lambda row: f"{propensity[row]:g} against {chosen[row]:g}",
    )


def _check_eligible(log: "Log", eligible: Any) -> None:
    if eligible.nnz == len(log) * len(log.actions):
        return
    codes, probabilities = log.action.codes, log.logging_probabilities
    log.other.refuse(
        lambda rows: ~eligible[np.arange(rows.start, rows.stop), codes[rows]],
        "The logged action is not eligible",
        "Separate eligible ids with ';'." if "eligible" in log.roles else "",
        lambda row: repr(str(log.action[row])),
    )
    if probabilities is not None:
        log.other.refuse(
            lambda rows: (
                probabilities[rows].sum(axis=1)
                > eligible[rows].multiply(probabilities[rows]).sum(axis=1) + LAST_DIGIT
            ),
            "The logging probabilities give a chance to an action that is not eligible",
            width=len(log.actions) if isinstance(probabilities, np.ndarray) else 1,
        )


def refuse_repeats(ids: Columns, repeats: Ints, mend: str) -> None:
    """`ids` is a column of event ids, and `repeats` the rows that repeat an earlier one."""
    if len(repeats):
        name, first = ids.names[0], int(repeats[0])
        label = "The event_id" if name == "event_id" else f"The event_id (column {name!r})"
        raise InputError(
            f"{label} repeats, giving {counted(len(repeats), 'extra row')}; the first is "
            f"{ids.cell(name, first)!r:.80} at {ids.where(first)}. {mend}".rstrip()
        )


def binary_range(reward: Floats) -> tuple[float, float] | None:
    """The bounds of clicks, or of 0/1 costs. Other rewards have none that can be seen."""
    for step in (1.0, -1.0):
        if all(((reward[at] == 0) | (reward[at] == step)).all() for at in chunks(len(reward))):
            return min(step, 0.0), max(step, 0.0)
    return None

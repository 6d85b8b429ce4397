"""Draw decisions from a policy in a running application, and log them with their probabilities."""

import math
import os
import random
import time
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import orjson

from banditlab.core.errors import InputError, counted
from banditlab.core.paths import user_path
from banditlab.core.settings import Natural, PositiveProbability, checked
from banditlab.logs.recorded import FORMAT_VERSION, MARK, OPENING, begins_a_record
from banditlab.logs.spelling import id_text
from banditlab.serving.fixed import FixedPolicy
from banditlab.serving.stored import load_policy

EXPLORATION = 0.1  # the share of decisions that are uniform, unless a floor is given
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_PLAIN = (float, int, str, type(None))
_KEPT = {*_PLAIN, bool}


@dataclass(frozen=True, slots=True)
class Decision:
    """An action that was drawn and logged. `reward` logs what it earned."""

    action: Any  # as it was offered
    event_id: str
    propensity: float
    probabilities: dict[str, float]  # of each eligible action
    recorder: "Recorder" = field(repr=False, compare=False)

    def reward(self, value: float) -> None:
        self.recorder.reward(self.event_id, value)


class Recorder:
    """Serves `policy`, a saved file or a `FixedPolicy`; with none, it chooses uniformly.

    Each eligible action has at least the probability `floor`, by default a tenth shared evenly.
    A decision whose reward never comes counts as `default_reward`; None leaves it blank.
    With `sync`, each record is flushed to the disk, and so outlasts a power cut.

    It holds no open file and no lock, so threads and processes may share it or its log.
    """

    def __init__(
        self,
        log: str | os.PathLike[str],
        policy: FixedPolicy | str | os.PathLike[str] | None = None,
        *,
        floor: float | None = None,
        default_reward: float | None = 0.0,
        sync: bool = False,
        seed: int | None = None,
    ) -> None:
        self.path = user_path(log).absolute()
        self.policy = load_policy(policy) if isinstance(policy, str | os.PathLike) else policy
        if not isinstance(self.policy, FixedPolicy | None):
            raise InputError(
                f"policy is a {type(policy).__name__}. Give a file, a result's .policy or a "
                "fitted learner's .policy_."
            )
        self.floor = checked("floor", floor, PositiveProbability | None)
        self.default_reward = checked("default_reward", default_reward, float | None)
        self.sync = checked("sync", sync, bool)
        self._seeded = None if seed is None else random.Random(checked("seed", seed, Natural))
        with self.path.open("a+b") as file:
            file.seek(0)
            head = file.read(len(OPENING))
        if not begins_a_record(head):
            raise InputError(f"{log} exists, and is not a Recorder's log. Choose another file.")

    def decide(
        self,
        context: Mapping[str, Any] | None = None,
        eligible: Iterable[Any] | None = None,
        *,
        event_id: Any = None,
        user_id: Any = None,
    ) -> Decision:
        """Draw one of `eligible`, by default the policy's actions. It is logged on return."""
        cells = {} if context is None else _cells(context)
        offered, names = self._offered(eligible)
        noise = os.urandom(18)  # from the system, so that forked workers never repeat each other
        luck = self._seeded.random() if self._seeded else int.from_bytes(noise[12:]) / 2**48
        place, probabilities = self._draw(cells, names, luck)
        event_id = noise[:12].hex() if event_id is None else _event_id(event_id)
        record = {
            MARK: FORMAT_VERSION,
            "event_id": event_id,
            "time": time.time_ns() // 1000 / 1e6,
            "action": names[place],
            "probabilities": probabilities,
            "context": cells,
            "default_reward": self.default_reward,
        }
        if user_id is not None:
            record["user_id"] = id_text(user_id)
        self._append(record)
        return Decision(offered[place], event_id, probabilities[names[place]], probabilities, self)

    def reward(self, event_id: Any, value: float) -> None:
        """Log a decision's reward, from any process. A later one replaces an earlier one."""
        value = float(value) if isinstance(value, bool | np.bool_) else value
        reward = checked("reward", value, float)
        self._append({MARK: FORMAT_VERSION, "event_id": _event_id(event_id), "reward": reward})

    def _offered(self, eligible: Iterable[Any] | None) -> tuple[Sequence[Any], Sequence[str]]:
        if eligible is None and self.policy is not None:
            return self.policy.actions, self.policy.actions
        if eligible is None or isinstance(eligible, str):
            raise InputError("Give the eligible actions as a list.")
        offered = list(eligible)
        names = [action if type(action) is str else id_text(action) for action in offered]
        if not names or len(set(names)) < len(names) or "" in names:
            raise InputError(f"The eligible actions are empty, blank or repeated: {offered!r:.80}.")
        return offered, names

    def _draw(
        self, cells: dict[str, Any], names: Sequence[str], luck: float
    ) -> tuple[int, dict[str, float]]:
        """The place at which the probabilities' running total passes `luck`, and all of them."""
        count, policy = len(names), self.policy
        floor = self.floor or EXPLORATION / count
        if floor * count > 1 + 1e-9:
            raise InputError(
                f"floor={floor:g} is too high for {counted(count, 'action')}: "
                f"it can be at most {1 / count:.4g}."
            )
        rest = max(1 - floor * count, 0.0)
        if policy and policy.softmax and (shares := policy.chances(cells, names)):
            chances = [floor + rest * share for share in shares]
            place = bisect(list(accumulate(chances)), luck, hi=count - 1)
            return place, dict(zip(names, chances, strict=True))
        if policy is None or (best := policy.choice(cells, names)) is None:
            return int(luck * count), _level(tuple(names), 1 / count).copy()
        probabilities = _level(tuple(names), floor).copy()
        probabilities[names[best]] += rest
        return int(min(luck / floor, max(best, (luck - rest) / floor), count - 1)), probabilities

    def _append(self, record: dict[str, Any]) -> None:
        try:
            line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
        except orjson.JSONEncodeError as error:
            raise InputError(f"The decision cannot be logged: {error}.") from None
        # One write to a file opened for appending is never interleaved with another.
        file = os.open(self.path, _APPEND, 0o666)
        try:
            if os.write(file, line) < len(line):
                raise OSError(f"{self.path} took only part of a record. Is the disk full?")
            if self.sync:
                os.fsync(file)
        finally:
            os.close(file)


def randomise(
    log: str | os.PathLike[str],
    values: Iterable[Any],
    context: Mapping[str, Any] | None = None,
    **ids: Any,
) -> Decision:
    """Pick one of a parameter's `values` evenly, and log it. `ids` are `event_id` and `user_id`."""
    path = os.path.abspath(user_path(log))  # noqa: PTH100 (Path.absolute is much slower)
    return _uniform(path).decide(context, values, **ids)


@lru_cache
def _uniform(log: str) -> Recorder:
    return Recorder(log)


@lru_cache(16)
def _level(names: tuple[str, ...], probability: float) -> dict[str, float]:
    """A copy of this takes a tenth as long as making it."""
    return dict.fromkeys(names, probability)


def _event_id(value: Any) -> str:
    if value is None or not (text := id_text(value)):
        raise InputError("An event id cannot be blank.")
    return text


def _cells(context: Mapping[str, Any]) -> dict[str, Any]:
    """The context as it is logged, which is also just what the policy sees."""
    if not hasattr(context, "items"):
        raise InputError(f"The context must be a dict by column, not a {type(context).__name__}.")
    if type(context) is dict and {*map(type, context)} == {str}:  # mostly it needs no change
        kinds, values = {*map(type, context.values())}, context.values()
        floats = values if kinds == {float} else filter(float.__instancecheck__, values)
        if kinds <= _KEPT and math.isfinite(sum(floats)):
            return context.copy()
    cells = {}
    for name, value in context.items():
        if type(value) is float and value - value == 0 and type(name) is str:
            cells[name] = value
            continue
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            if not math.isnan(value):
                raise InputError(f"The context's {name!r} is infinite.")
            value = None
        elif not isinstance(value, _PLAIN):
            raise InputError(
                f"The context's {name!r} is a {type(value).__name__}, not a number, text or None."
            )
        cells[str(name)] = value
    return cells

"""The per-row terms that every estimator is made of, and their means and standard errors."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.logs.rows import gather

T = TypeVar("T")


@dataclass(frozen=True)
class Terms:
    """One target on one log. Estimators are handed these a chunk at a time."""

    weight: Floats  # the target's probability of the logged action, over its propensity
    propensity: Floats
    reward: Floats
    predicted: Floats  # the reward model, for the logged action
    direct: Floats  # the reward model, averaged over the target's actions
    unsupported: Floats | None = None  # the target's probability where the logger has none
    unsupported_direct: Floats | None = None  # the part of `direct` that lies there
    row_weight: Floats | None = None  # how many events a row stands for
    users: Ints | None = None  # codes from 0, or -1 where unknown
    largest_weight: float = math.inf  # that a further row could plausibly have
    reward_range: tuple[float, float] | None = None

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def chance(self) -> Floats:
        """The target's probability of the logged action."""
        return self.weight * self.propensity

    @property
    def residual(self) -> Floats:
        return self.reward - self.predicted

    @property
    def whole_weight(self) -> Floats:
        """The weight with the unsupported probability added, so that it averages one."""
        return self.weight if self.unsupported is None else self.weight + self.unsupported

    def take(self, rows: slice | Ints) -> Self:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self,
            **{
                name: array[rows] if isinstance(rows, slice) else gather(array, rows)  # type: ignore[arg-type]
                for name, array in arrays.items()
                if isinstance(array, np.ndarray)
            },
        )

    def less(self, amount: float) -> Self:
        """The terms if every reward were `amount` smaller."""

        def lowered(values: Floats, shares: Floats | None = None) -> Floats:
            out = allocate(len(self))
            for rows in chunks(len(self)):
                out[rows] = values[rows] - amount * (1 if shares is None else shares[rows])
            return out

        bounds, unseen = self.reward_range, self.unsupported_direct
        return replace(
            self,
            reward=lowered(self.reward),
            predicted=lowered(self.predicted),
            direct=lowered(self.direct),
            unsupported_direct=None if unseen is None else lowered(unseen, self.unsupported),
            reward_range=bounds and (bounds[0] - amount, bounds[1] - amount),
        )

    def chunks(self) -> Iterator[Self]:
        # Walking `chunks` again is what lets go of a long log's pages.
        for _, part in zip(chunks(len(self)), self._parts or [self], strict=True):
            yield part

    @cached_property
    def _parts(self) -> list[Self]:
        return [self.take(rows) for rows in chunks(len(self)) if rows != slice(0, len(self))]

    def remembering(self, function: Callable[[Self], T]) -> Callable[[Self], T]:
        """For several passes: if there is only one chunk, `function` is called only once."""
        if self._parts:
            return function
        answer = function(self)
        return lambda _: answer

    @cached_property
    def answers(self) -> dict[object, Any]:
        """Room for small results that several estimators need."""
        return {}

    @cached_property
    def events(self) -> float:
        if self.row_weight is None:
            return len(self)
        return sum(float(self.row_weight[rows].sum()) for rows in chunks(len(self)))

    def weighted(self, values: Floats) -> Floats:
        return values if self.row_weight is None else values * self.row_weight

    def means(self, columns: Callable[[Self], tuple[Floats, ...]]) -> list[float]:
        """The mean over events of each of the per-row columns."""
        sums = sum(np.array([t.weighted(c).sum() for c in columns(t)]) for t in self.chunks())
        return list(map(float, np.asarray(sums) / self.events))

    def extremes(self, column: Callable[[Self], Floats]) -> tuple[float, float]:
        ends = np.array([(c.min(), c.max()) for c in map(column, self.chunks())])
        return float(ends[:, 0].min()), float(ends[:, 1].max())

    @cached_property
    def user_sizes(self) -> Floats:
        """Rows for each user code."""
        return self.by_user(lambda t: np.ones(len(t)))[0]

    @cached_property
    def units(self) -> int:
        """How many independent units there are: users, and rows without one."""
        return int(np.count_nonzero(self.user_sizes) + len(self) - self.user_sizes.sum())

    def by_user(self, column: Callable[[Self], Floats]) -> tuple[Floats, float]:
        """A column's sum for each user, and its sum of squares over rows that have no user."""
        users = self.users
        count = 0 if users is None else max(int(users[c].max()) for c in chunks(len(self))) + 1
        sums, alone = np.zeros(count + 1), 0.0
        for terms in self.chunks():
            values = column(terms)
            if terms.users is not None:
                np.add.at(sums, terms.users, values)  # code -1 lands in the spare last slot
                values = values[terms.users < 0]
            alone += float(values @ values)
        return sums[:-1], alone

    def std_error(self, influence: Callable[[Self], Floats]) -> float:
        """The standard error of an estimate whose error is the mean of `influence`."""
        units = len(self) if self.users is None else self.units
        if units < 2:
            return math.nan
        sums, alone = self.by_user(lambda t: t.weighted(influence(t)))
        return math.sqrt((sums @ sums + alone) * units / (units - 1)) / self.events

"""The empirical likelihood of a per-row score's mean, allowing for row weights and users."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from banditlab.core.arrays import Floats
from banditlab.estimators import likelihood
from banditlab.estimators.terms import Terms

Column = Callable[[Terms], Floats]
# Cross-fitted scores are slightly dependent, as each fold's model has seen the others' rewards.
MARGIN = 1.06


class Dependence(NamedTuple):
    """What repeated users do to a mean."""

    inflation: float  # of its variance
    freedom: float  # degrees of freedom of that figure


def dependence(terms: Terms, centred: Column) -> Dependence:
    if terms.users is None or terms.units == len(terms):
        return Dependence(1.0, len(terms))
    if terms.units < 2:
        return Dependence(math.inf, 1)
    sizes, rows = terms.user_sizes, len(terms)
    squared = sizes * sizes
    sums, alone = terms.by_user(centred)
    squares = sum(float(values @ values) for values in map(centred, terms.chunks()))
    # With nothing to measure it from, assume that a user's rows all say the same.
    worst = (sizes @ sizes + rows - sizes.sum()) / rows
    spread = float(np.sum((sums / (1 - sizes / rows)) ** 2)) + alone
    freedom = (worst * rows) ** 2 / (squared @ squared + rows - sizes.sum())
    inflation = max(1.0, spread / squares) if squares > 0 else worst
    return Dependence(inflation, min(terms.units - 1, max(2.0, freedom)))


class Profile:
    """`corners` has a row (weight, score) for each outcome that is possible though unseen."""

    def __init__(self, terms: Terms, score: Column, corners: Floats) -> None:
        def moments(t: Terms) -> tuple[Floats, ...]:
            excess, values = t.whole_weight - 1, score(t)
            return excess, values, excess * excess, excess * values, values * values

        mean_excess, mean, squares, products, score_squares = terms.means(moments)
        # Subtracting a multiple of the excess changes no answer, and makes the pooling finer.
        covariance = products - mean_excess * mean
        slope = covariance / (squares + 1e-12)
        variance = max(score_squares - mean**2 - slope * covariance, 1e-12 * score_squares, 1e-200)
        spreads = math.sqrt(squares) + 1e-12, math.sqrt(variance)
        self.centre, self._slope = mean - slope * mean_excess, slope
        per_row = len(terms) / terms.events  # a row that stands for many events counts for more

        def rest(t: Terms) -> Floats:
            return per_row * t.weighted(score(t) - self.centre - slope * (t.whole_weight - 1))

        parts = ((per_row * t.weighted(t.whole_weight - 1), rest(t)) for t in terms.chunks())
        seen, heaviest = likelihood.pooled(parts, len(terms), spreads), 1.0
        if terms.row_weight is not None:
            heaviest = per_row * terms.extremes(lambda t: t.weighted(np.ones(len(t))))[1]
        excess = corners[:, 0] - 1
        unseen = np.column_stack([excess, corners[:, 1] - self.centre - slope * excess, 0 * excess])
        self.points = np.concatenate([seen, heaviest * unseen])
        self.tilt, self.misfit = likelihood.best_tilt(self.points)
        self.dependence = dependence(terms, rest)
        self._bounds: dict[tuple[int, float], float] = {}

    def value(self, earning: float) -> float:
        """The mean under the likeliest distribution of the rows seen.

        Its weights may still miss one. Each unit of the weight that it lacks gets `earning`.
        """
        excess, rest, count = self.points.T
        shares = count / (1 + self.tilt * excess)
        return float(
            self.centre + shares @ (rest + (self._slope - earning) * excess) / shares.sum()
        )

    @property
    def std_error(self) -> float:
        _, rest, count = self.points.T
        rows, inflation = count.sum(), self.dependence.inflation
        if rows < 2 or inflation == math.inf:
            return math.nan
        return math.sqrt(inflation * (count @ rest**2) / (rows * (rows - 1)))

    @cached_property
    def _bartlett(self) -> float:
        """Bartlett's correction to the threshold. It matters when a few rows carry the variance."""
        _, rest, count = self.points.T
        if not (squares := count @ rest**2) > 0:
            return 1.0
        shares = rest / math.sqrt(squares)
        cubes = shares * shares * shares
        return float(1 + count @ (cubes * shares) / 2 - (count @ cubes) ** 2 / 3)

    def bound(self, side: int, level: float) -> float:
        """The lower (side -1) or upper (side 1) end of the two-sided interval."""
        if (side, level) not in self._bounds:
            self._bounds[side, level] = self._solve(side, level)
        return self._bounds[side, level]

    def _solve(self, side: int, level: float) -> float:
        inflation, freedom = self.dependence
        if inflation == math.inf:
            return side * math.inf
        threshold = MARGIN * inflation * self._bartlett * float(fdtri(1, freedom, level))
        budget = self.misfit + threshold / 2
        least = likelihood.least_mean(self.points * [1, -side, 1], self.tilt, budget)
        return self.centre - side * least

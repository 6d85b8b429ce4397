"""The worst that a further row could bring: what keeps an interval honest about the unseen.

A corner pairs the least or the largest weight with the least or the largest residual. The rules
for those are heuristics, supported by simulation (benchmarks/intervals.py).
"""

import math
from dataclasses import dataclass

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.estimators.terms import Terms

WELL_SEEN = 20  # rows of the largest weight, if all the weight were in such rows
ONE_SIDED = 3.1  # standard errors by which the weights may fall short of one by chance
TYPICAL_MULTIPLE = 1.5  # of the mean amount: the least that an unbounded reward's corner pays
FEW_AMOUNTS = 4  # with m amounts seen, the next may be (1 + FEW_AMOUNTS / m) times as large


@dataclass(frozen=True)
class Corners:
    trust: float  # the multiple of the reward model that the score uses
    reward_range: tuple[float, float]  # declared, or else seen
    known_weight: float  # the largest that the propensities allow
    for_value: Floats  # rows of (weight, score)
    for_lift: Floats


@dataclass(frozen=True)
class _Moments:
    weight: float
    weight_square: float
    reward: float
    direct: float
    predicted: float
    predicted_square: float
    product: float

    @classmethod
    def of(cls, terms: Terms) -> "_Moments":
        def columns(t: Terms) -> tuple[Floats, ...]:
            w, q = t.whole_weight, t.predicted
            return w, w * w, t.reward, t.direct, q, q * q, t.reward * q

        return cls(*terms.means(columns))

    @property
    def model_slope(self) -> float:
        """Of the reward on its prediction: near 1 for a sound model, and 0 for a useless one."""
        spread = self.predicted_square - self.predicted**2
        if spread <= 1e-12 * self.predicted_square:
            return 0.0
        return min(max((self.product - self.reward * self.predicted) / spread, 0.0), 1.0)


def corners_of(terms: Terms) -> Corners:
    rows, mean = len(terms), _Moments.of(terms)
    known = max(terms.largest_weight, terms.extremes(lambda t: t.whole_weight)[1], 2.0)
    # Weight that is missing beyond chance belongs to actions rarer than any that the log shows.
    noise = math.sqrt(max(mean.weight_square - mean.weight**2, 0) / rows)
    heaviest = max(known, 2 * rows * (1 - mean.weight - ONE_SIDED * noise))
    # Where heavy rows are scarce, neither the model nor the residuals have been checked on them.
    doubt = min(max(2 * WELL_SEEN * heaviest / rows - 1, 0.0), 1.0)
    trust = mean.model_slope * (1 - doubt)

    centre = mean.reward - trust * mean.predicted
    seen = np.subtract(terms.extremes(lambda t: t.reward - trust * t.predicted), centre)
    if terms.reward_range is None:
        reach = _unbounded_reach(terms, mean, np.abs(seen), heaviest, doubt) * [-1, 1]
    else:
        possible = np.subtract(terms.reward_range, trust * mean.direct + centre)
        telling = _telling_rows(terms, trust, centre)
        share = min(WELL_SEEN * heaviest / telling, 1.0) if telling else 1.0
        reach = seen + share * (possible - seen).clip([-np.inf, 0], [0, np.inf])

    weights, residuals = np.repeat([0, heaviest], 2), np.tile(centre + reach, 2)
    return Corners(
        trust,
        terms.reward_range or terms.extremes(lambda t: t.reward),
        known,
        np.c_[weights, trust * mean.direct + weights * residuals],
        np.c_[weights, (weights - 1) * residuals],
    )


def _telling_rows(terms: Terms, trust: float, centre: float) -> float:
    """How many rows carry the residuals' variance: for rare clicks, the number of clicks."""

    def powers(t: Terms) -> tuple[Floats, Floats]:
        squares = (t.reward - trust * t.predicted - centre) ** 2
        return squares, squares * squares

    second, fourth = terms.means(powers)
    is_constant = second <= 1e-20 * centre**2 or fourth == 0
    return 0.0 if is_constant else len(terms) * second**2 / fourth


def _unbounded_reach(
    terms: Terms, mean: _Moments, seen: Floats, heaviest: float, doubt: float
) -> Floats:
    """How far below and above the usual a heavy row's reward is allowed to fall.

    The largest amount on the largest weight is far too rare a pairing to plan for. The corner is
    instead one standard deviation of the weighted sum, reckoned from the amounts on all rows.
    """

    def tails(t: Terms) -> tuple[Floats, ...]:
        sides = [(side * (t.reward - mean.reward)).clip(0) for side in (-1, 1)]
        return (*(np.sign(a) for a in sides), *sides, *(a * a for a in sides))

    counts, sums, squares = len(terms) * np.reshape(terms.means(tails), (3, 2))
    counts = counts.clip(1)
    deviation = np.sqrt(mean.weight_square * squares) / heaviest
    tamed = np.minimum(seen, np.maximum(deviation, TYPICAL_MULTIPLE * sums / counts))
    return np.asarray((tamed + doubt * (seen - tamed)) * (1 + FEW_AMOUNTS / counts))

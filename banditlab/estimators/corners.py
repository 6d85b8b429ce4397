"""The worst that a further row could bring: what keeps an interval honest about the unseen."""

from dataclasses import dataclass

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.estimators.terms import Terms

WELL_SEEN = 20  # rows of the largest weight that make what was seen there representative


@dataclass(frozen=True)
class Corners:
    trust: float  # the multiple of the reward model that the score uses
    reward_range: tuple[float, float]  # declared, or else seen
    for_value: Floats  # rows of (weight, score)
    for_lift: Floats


def corners_of(terms: Terms) -> Corners:
    heaviest = max(terms.largest_weight, terms.extremes(lambda t: t.whole_weight)[1], 2.0)
    reward, predicted, direct, products, squares = terms.means(
        lambda t: (t.reward, t.predicted, t.direct, t.reward * t.predicted, t.predicted**2)
    )
    spread = squares - predicted**2
    slope = (products - reward * predicted) / spread if spread > 1e-12 * squares else 0.0
    trust = float(np.clip(slope, 0, 1)) * max(0.0, 1 - WELL_SEEN * heaviest / len(terms))
    bounds = terms.reward_range or terms.extremes(lambda t: t.reward)
    low, high = terms.extremes(lambda t: t.reward - trust * t.predicted)
    centre = reward - trust * predicted
    second, fourth = terms.means(
        lambda t: (
            (t.reward - trust * t.predicted - centre) ** 2,
            (t.reward - trust * t.predicted - centre) ** 4,
        )
    )
    telling = len(terms) * second**2 / fourth if fourth > 0 else 0
    doubt = min(1.0, WELL_SEEN * heaviest / max(telling, 1e-9))
    low += doubt * min(bounds[0] - trust * direct - low, 0)
    high += doubt * max(bounds[1] - trust * direct - high, 0)
    weights, residuals = np.repeat([0, heaviest], 2), np.tile([low, high], 2)
    return Corners(
        trust,
        bounds,
        np.c_[weights, trust * direct + weights * residuals],
        np.c_[weights, (weights - 1) * residuals],
    )

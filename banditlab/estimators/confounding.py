"""Bounds on a policy's value if the logger also looked at something that the log leaves out.

In the marginal sensitivity model (Tan 2006; Kallus and Zhou 2018), each logged action's true odds
are within a given factor of those that its propensity states.
"""

import math
from functools import partial

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.estimators.terms import Terms

MOST_STEPS = 100


def _columns(terms: Terms, odds: float, sign: int, value: float) -> tuple[Floats, Floats]:
    factor = np.where(sign * (terms.reward - value) > 0, odds, 1 / odds)
    weight = terms.chance + (terms.weight - terms.chance) * factor
    return weight * terms.reward, weight


def extreme_value(terms: Terms, odds: float, sign: int) -> float:
    """The largest (sign 1) or smallest (-1) self-normalised value that such odds allow.

    Rewards beyond the current value get all the weight that they can, until that changes nothing.
    """
    value = -sign * math.inf
    for _ in range(MOST_STEPS):
        total, weight = terms.means(partial(_columns, odds=odds, sign=sign, value=value))
        if weight == 0:
            return math.nan
        if total / weight == value:
            break
        value = total / weight
    return value


def confounded_interval(
    terms: Terms, interval: tuple[float, float], odds: float
) -> tuple[float, float]:
    """`interval`, with each end moved as far as such a confounder could move the estimate."""
    plain, low, high = (extreme_value(terms, *side) for side in ((1, 1), (odds, -1), (odds, 1)))
    if math.isnan(plain):  # the target never agrees with the log
        return interval
    least, most = terms.reward_range or (-math.inf, math.inf)
    return max(interval[0] + low - plain, least), min(interval[1] + high - plain, most)

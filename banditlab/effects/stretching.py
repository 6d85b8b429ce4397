"""Intervals that are stretched where a value plus or minus its error would cover too seldom."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from banditlab.core.arrays import Floats, Ints
from banditlab.core.regression import sums_by
from banditlab.effects.comparison import Comparison
from banditlab.effects.results import Estimate

ENOUGH_EVENTS = 50
FEWEST_FOR_SKEW = 30  # rows or clusters; with fewer, it cannot be told from chance
SLIGHT_SKEW = 0.1  # of the estimate


def holding(estimate: Estimate, other: Estimate) -> Estimate:
    """`estimate`, with an interval that holds the other's too."""
    ends = (*estimate.interval, *other.interval)
    return replace(estimate, interval=(min(ends), max(ends)))


def allow_for_learning(
    estimate_from: Callable[[Floats], Estimate], predicted: Floats, early: Floats | None
) -> Estimate:
    """`early` is what the outcome's model predicts when it has a quarter of the rows.

    If its bias falls as the root of its rows, four times the rows halved it, so the same step again
    would remove it. The interval also holds the one that such a model gives.
    """
    found = estimate_from(predicted)
    if early is None:
        return found
    ahead = estimate_from(2 * predicted - early)
    return replace(holding(found, ahead), details={"extrapolated": ahead.value})


def allow_for_skew(
    estimate: Estimate, influence: Floats, clusters: Ints | None, level: float
) -> Estimate:
    """A sample that missed the long tail shows too small a mean and too little noise at once.

    The stretch is the Cornish-Fisher term of a studentised mean (Johnson 1978).
    """
    sums = sums_by(clusters, influence)
    if len(sums) < FEWEST_FOR_SKEW or not (size := np.linalg.norm(sums)) > 0:
        return estimate
    scaled = sums / size
    skew, z = np.einsum("i,i,i", scaled, scaled, scaled), ndtri((1 + level) / 2)
    if abs(skew) < SLIGHT_SKEW:
        return estimate
    (low, high), shift = estimate.interval, float(skew * (2 * z**2 + 1) / 6 * estimate.std_error)
    return replace(estimate, interval=(low + min(shift, 0), high + max(shift, 0)))


def usual_value(outcome: Floats) -> float | None:
    """The value that at least half of the rows have, if there is one."""
    # Such a value is in every pair of rows, or else in at least half of the pairs that agree.
    candidates, left = set(), outcome
    while len(left):
        candidates |= set(left[:2].tolist())
        left = left[1::2].compress(left[:-1:2] == left[1::2])
    common = (v for v in sorted(candidates) if 2 * np.count_nonzero(outcome == v) >= len(outcome))
    return next(common, None)


def allow_for_few_events(estimate: Estimate, comparison: Comparison) -> Estimate:
    """An action that met few events by chance also shows too little noise.

    So on the side where more events would move the effect, the interval adds the variance that the
    action would have at Wilson's upper limit for its rate, with both actions' amounts.
    """
    outcome = comparison.sample.outcome[comparison.rows]
    treated = comparison.treated[comparison.rows]
    if (usual := usual_value(outcome)) is None or not (excess := outcome - usual).any():
        return estimate
    amounts, z = excess.compress(excess != 0), float(ndtri((1 + comparison.level) / 2))
    below, above = estimate.value - estimate.interval[0], estimate.interval[1] - estimate.value
    for own, sign in ((excess.compress(treated), 1), (excess.compress(~treated), -1)):
        rows, events = len(own), np.count_nonzero(own)
        if not rows or events >= ENOUGH_EVENTS:
            continue
        margin = z * math.sqrt(events * (1 - events / rows) + z**2 / 4)
        rate = (events + z**2 / 2 + margin) / (rows + z**2)
        unseen = rate * np.mean(amounts**2) - (rate * amounts.mean()) ** 2 - own.var()
        more = z * math.sqrt(max(unseen, 0) / rows)
        if sign * amounts.mean() > 0:
            above = math.hypot(above, more)
        else:
            below = math.hypot(below, more)
        estimate = replace(estimate, interval=(estimate.value - below, estimate.value + above))
    return estimate

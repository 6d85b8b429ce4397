"""Outcomes that are nearly always the same, such as purchases: only the exceptions inform."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from banditlab.core.arrays import Floats
from banditlab.effects.comparison import Comparison
from banditlab.effects.results import Estimate

ENOUGH_EVENTS = 50


def usual_value(outcome: Floats) -> float | None:
    """The value that at least half of the rows have, if there is one."""
    middle = len(outcome) // 2
    candidates = pd.unique(np.partition(outcome, [middle - 1, middle])[middle - 1 : middle + 1])
    return next((float(v) for v in candidates if np.mean(outcome == v) >= 0.5), None)


def allow_for_few_events(estimate: Estimate, comparison: Comparison) -> Estimate:
    """An action that met few events by chance also shows too little noise.

    So on the side where more events would move the effect, the interval adds the variance that the
    action would have at Wilson's upper limit for its rate, with both actions' amounts.
    """
    outcome = comparison.sample.outcome[comparison.rows]
    treated = comparison.treated[comparison.rows]
    if (usual := usual_value(outcome)) is None or not (excess := outcome - usual).any():
        return estimate
    amounts, z = excess[excess != 0], float(ndtri((1 + comparison.level) / 2))
    below, above = estimate.value - estimate.interval[0], estimate.interval[1] - estimate.value
    for own, sign in ((excess[treated], 1), (excess[~treated], -1)):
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

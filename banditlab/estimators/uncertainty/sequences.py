"""Confidence sequences: intervals that hold at every moment at once.

The empirical Bernstein sequence of Waudby-Smith et al. (2022), for the target's mean value over
the rows so far. It needs right propensities and bounded rewards, and nothing else: the logger
may learn, the world may drift, users may return, and weights need no bound.
"""

import math

import numpy as np
import pandas as pd
from scipy.special import gammainc, gammaln

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.core.errors import InputError
from banditlab.estimators.folds import time_order
from banditlab.estimators.terms import Terms
from banditlab.logs import Log

LOOKS = 200  # that are reported; the guarantee covers every row
MOST_STEPS = 50


def confidence_sequence(log: Log, terms: Terms, level: float, looks: int = LOOKS) -> pd.DataFrame:
    """One row a look: the rows so far, and the IPS value and lift with their bounds."""
    if terms.reward_range is None:
        raise InputError(
            "sequence=true needs bounds that the reward can never pass. "
            "Give them with reward_range=[LOW,HIGH]."
        )
    if terms.row_weight is not None:
        raise InputError("sequence=true needs every event, and this log has row weights.")
    (low, high), order = terms.reward_range, None if log.time is None else time_order(log)
    seen = np.unique(np.linspace(0, len(terms), looks + 1).round().astype(int))[1:]
    ordered = terms if order is None else terms.take(order)
    sums, spreads = _running(ordered, seen, low, high - low)
    least = _least_sums(sums, spreads, (1 - level) / 2) / seen
    value, shortfall, gain, loss = least.clip(0, 1)
    means, span = sums / seen, high - low
    table = pd.DataFrame(
        {
            "rows": seen,
            "value": low + span * means[0],
            "value_low": low + span * value,
            "value_high": high - span * shortfall,
            "lift": span * (2 * means[2] - 1),
            "lift_low": span * (2 * gain - 1),
            "lift_high": span * (1 - 2 * loss),
        }
    )
    if log.time is not None and order is not None:
        table.insert(1, "time", log.time[order[seen - 1]])
    return table


def _running(terms: Terms, seen: Ints, low: float, span: float) -> Floats:
    """At each look, the sums of four scores, and of their squared errors of prediction.

    Each score is never negative, and has a mean from 0 to 1: the value, one less the value, and
    half of one plus and of one minus the lift.
    """
    found, carried = np.empty((2, 4, len(seen))), np.zeros((2, 4, 1))
    for rows in chunks(len(terms), 64):
        weight, unit = terms.weight[rows], (terms.reward[rows] - low) / span
        scores = np.empty((4, len(unit)))
        np.multiply(weight, unit, out=scores[0])
        np.subtract(weight, scores[0], out=scores[1])
        scores[2], scores[3] = (scores[0] - unit + 1) / 2, (scores[1] + unit) / 2
        sums = scores.cumsum(axis=1)
        sums += carried[0]
        errors = sums - scores  # in place from here: the forecast, then its squared error
        errors += 0.5
        errors /= np.arange(rows.start + 1.0, rows.stop + 1)
        np.minimum(errors, 1, out=errors)
        errors -= scores
        errors *= errors
        here = np.flatnonzero((seen > rows.start) & (seen <= rows.stop))
        ends = seen[here] - rows.start
        pieces = np.add.reduceat(errors, np.r_[0, ends[ends < len(unit)]], axis=1)
        spreads = carried[1] + pieces.cumsum(axis=1)
        found[:, :, here] = sums[:, ends - 1], spreads[:, : len(here)]
        carried = np.array([sums[:, -1:], spreads[:, -1:]])
    return found


def _least_sums(sums: Floats, spreads: Floats, error: float) -> Floats:
    """The least expected sum at which a gamma mixture of bets has not yet won 1 / `error`.

    The log of its wealth is convex and rising in the excess, so Newton's method closes in from
    above, and stopping early can only widen the interval.
    """
    shape = spreads + 1
    goal = -math.log(error) + math.log(math.e - 1) - gammaln(shape)
    needed = np.log(shape) - math.log(error) + 2
    excess = 2 * needed + np.sqrt(2 * shape * needed)
    for _ in range(MOST_STEPS):
        reach = excess + shape
        scaled = reach - shape * np.log(reach) + np.log(gammainc(shape, reach))
        slope = excess / reach + np.exp(-scaled - gammaln(shape)) / reach
        step = (scaled - goal) / slope
        excess = excess - step
        if (np.abs(step) < 1e-6 * excess).all():
            break
    return np.asarray(sums - excess)

"""Empirical likelihood for a mean, given that the weights average one.

After Karampatziakis, Langford and Mineiro (2020). A distribution may put mass on the rows seen and
on corners: outcomes that were possible but were not seen. A point is (excess, score, count), where
the excess is the weight less one; a corner has count zero.
"""

import math
from collections.abc import Iterable

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.compiled import cached_kernel, kernel

STEPS = 8  # cells to an octave, which loses under a thousandth of the variance
SMALLEST, LARGEST = -5, 15  # the octaves that are told apart, in standard deviations
SIDE = 2 * STEPS * (LARGEST - SMALLEST)


@kernel
def _cell(value: float) -> int:
    size = min(max(abs(value), 2.0**SMALLEST), 2.0**LARGEST * 0.99)
    # A float's exponent and first three fraction bits count eighths of an octave.
    step = (np.float64(size).view(np.int64) >> 49) - STEPS * (1023 + SMALLEST)
    return int(2 * step + (value < 0))


@cached_kernel
def _pool(
    excess: Floats,
    score: Floats,
    spreads: tuple[float, float],
    slots: Ints,
    sums: Floats,
    used: int,
) -> int:
    across, along = 1 / spreads[0], 1 / spreads[1]
    for row in range(len(score)):
        cell = np.uintp(_cell(excess[row] * across) * SIDE + _cell(score[row] * along))
        if not slots[cell]:
            used += 1
            slots[cell] = used
        slot = np.uintp(slots[cell])
        sums[slot, 0] += excess[row]
        sums[slot, 1] += score[row]
        sums[slot, 2] += 1.0
    return used


def pooled(
    parts: Iterable[tuple[Floats, Floats]], rows: int, spreads: tuple[float, float]
) -> Floats:
    """Chunks of excesses and scores as points on a grid, so that the solver's cost is bounded.

    The grid's cells widen outwards. Each gets a slot, from 1, when its first row comes.
    """
    slots, sums, used = np.zeros(SIDE**2, np.int32), np.zeros((1 + min(rows, SIDE**2), 3)), 0
    for excess, score in parts:
        used = _pool(excess, score, spreads, slots, sums, used)
    points = sums[1 : used + 1]
    points[:, :2] /= points[:, 2:]
    return points


@cached_kernel
def best_tilt(points: Floats) -> tuple[float, float]:
    """The a that maximises the sum of log(1 + a * excess), and that maximum.

    It is zero when the weights average one. The excesses must lie on both sides of zero.
    """
    low, high = -math.inf, math.inf
    for row in range(len(points)):
        excess = points[row, 0]
        if excess > 0:
            low = max(low, -(1 - 1e-12) / excess)
        elif excess < 0:
            high = min(high, -(1 - 1e-12) / excess)
    tilt = 0.0
    for _ in range(200):
        slope = curve = 0.0
        for row in range(len(points)):
            term = points[row, 0] / (1 + tilt * points[row, 0])
            slope += points[row, 2] * term
            curve += points[row, 2] * term * term
        low, high = (tilt, high) if slope > 0 else (low, tilt)
        if slope * slope <= 1e-20 * curve or abs(slope) * (high - low) < 1e-10:
            break
        tilt += slope / curve
        if not low < tilt < high:
            tilt = (low + high) / 2
    total = 0.0
    for row in range(len(points)):
        total += points[row, 2] * math.log1p(tilt * points[row, 0])
    return tilt, total


@kernel
def _dual(points: Floats, pull: float, budget: float, a: float, b: float) -> tuple[float, float]:
    """The dual objective, and its first term. Corners count `pull`, as a barrier."""
    logs = rows = 0.0
    for row in range(len(points)):
        z = points[row, 1] + a * points[row, 0] + b
        if not z > 0:
            return -math.inf, 0.0
        count = max(points[row, 2], pull)
        logs += count * math.log(z)
        rows += count
    scale = math.exp((logs - budget) / rows)
    return scale - b, scale


@kernel
def _newton_step(
    points: Floats, pull: float, scale: float, a: float, b: float
) -> tuple[float, float, float]:
    """The step in a and b, and the gain that its slope promises."""
    rows = mean_a = mean_b = 0.0
    for row in range(len(points)):
        count, inverse = max(points[row, 2], pull), 1 / (points[row, 1] + a * points[row, 0] + b)
        rows += count
        mean_a += count * points[row, 0] * inverse
        mean_b += count * inverse
    mean_a, mean_b = mean_a / rows, mean_b / rows
    aa = ab = bb = 0.0
    for row in range(len(points)):
        count, inverse = max(points[row, 2], pull), 1 / (points[row, 1] + a * points[row, 0] + b)
        off_a, off_b = points[row, 0] * inverse - mean_a, inverse - mean_b
        aa += count * off_a * off_a
        ab += count * off_a * off_b
        bb += count * off_b * off_b
    slope_a, slope_b = scale * mean_a, scale * mean_b - 1
    factor = rows / (scale * (aa * bb * (1 + 1e-12) - ab * ab))
    step_a, step_b = factor * (bb * slope_a - ab * slope_b), factor * (aa * slope_b - ab * slope_a)
    return step_a, step_b, step_a * slope_a + step_b * slope_b


@cached_kernel
def least_mean(points: Floats, tilt: float, budget: float) -> float:
    """The least mean score of any distribution that gives up at most `budget` of log-likelihood.

    It maximises exp(mean log(score + a * excess + b) - budget / n) - b, which is concave. Every
    (a, b) gives a value at or below the answer, so stopping early can only widen an interval.
    """
    rows = squares = 0.0
    for row in range(len(points)):
        rows += points[row, 2]
        squares += points[row, 2] * points[row, 1] ** 2
    b = math.sqrt(squares / 4)  # the answer for normal scores
    for row in range(len(points)):
        b = max(b, -2 * points[row, 1])
    a, b = tilt * b / 2, 2 * b + 1e-300
    pull = 1.0
    while pull > 1e-6:
        pull /= 10
        value, scale = _dual(points, pull, budget, a, b)
        for _ in range(100):
            step_a, step_b, gain = _newton_step(points, pull, scale, a, b)
            # An interval's half-width is about 4 * scale / rows.
            if not gain > scale * max(0.1 * pull / rows, 1e-15):
                break
            size = 1.0
            trial, trial_scale = _dual(points, pull, budget, a + step_a, b + step_b)
            while not trial > value + 0.1 * size * gain and size > 1e-12:
                size /= 4
                trial, trial_scale = _dual(
                    points, pull, budget, a + size * step_a, b + size * step_b
                )
            if not trial > value:
                break
            a, b, value, scale = a + size * step_a, b + size * step_b, trial, trial_scale
    return _dual(points, 0.0, budget, a, b)[0]

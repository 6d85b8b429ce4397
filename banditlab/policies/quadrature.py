"""The chance that each of several independent normal draws is the largest.

p_a is the integral of f_a times the other actions' CDFs. All actions share one run of
Gauss-Legendre panels, each as wide as the narrowest density that still matters allows.
"""

import math

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.lanes import load, store, total
from banditlab.core.series import normal
from banditlab.core.steps import steps

REACH = 5.5  # deviations from its mean beyond which a draw is taken never to fall
PANEL = 2.5  # a panel's width, in deviations
LEAST_CHANCE = 1e-12  # no normal draw is impossible, so no logged propensity may be zero
NODES = 8  # in a panel, and each has a lane
PLACES, WEIGHTS = np.polynomial.legendre.leggauss(NODES)
_ROOT_TWO = math.sqrt(2)


@kernel
def chances_of_being_largest(
    means: Floats, deviations: Floats, ratios: Floats, out: Floats
) -> None:
    """Add the chances to `out`, which holds zeros. An action whose deviation is NaN gets none.

    `ratios` is scratch, actions x nodes, and `deviations` is overwritten.
    """
    start = -math.inf
    for action in steps(0, len(out), 1):
        if not math.isnan(deviations[action]):
            # A panel must be wide enough to move the grid on, even for a certain reward.
            deviations[action] = max(deviations[action], 1e-9 * abs(means[action]), 1e-100)
            start = max(start, means[action] - REACH * deviations[action])
            out[action] = LEAST_CHANCE
    while True:
        left, last, narrowest = 0, 0, math.inf
        for action in steps(0, len(out), 1):
            if means[action] + REACH * deviations[action] > start:
                left, last = left + 1, action
                narrowest = min(narrowest, deviations[action])
            else:
                deviations[action] = math.nan
        if left < 2 or not math.isfinite(start):
            break
        _add_panel(start, PANEL * narrowest / 2, means, deviations, ratios, out)
        start += PANEL * narrowest
    if left:
        out[last] += 0.5 * math.erfc((start - means[last]) / deviations[last] / _ROOT_TWO)
    mass = 0.0
    for action in steps(0, len(out), 1):
        mass += out[action]
    for action in steps(0, len(out), 1):
        out[action] /= mass if mass > 0.5 else math.nan


@inlined
def _add_panel(
    start: float, half: float, means: Floats, deviations: Floats, ratios: Floats, out: Floats
) -> None:
    offsets, weights = half * (1.0 + load(PLACES, 0, NODES)), half * load(WEIGHTS, 0, NODES)
    for action in steps(0, len(out), 1):
        if not math.isnan(deviations[action]):
            scale = 1 / deviations[action]
            density, cdf = normal((start - means[action] + offsets) * scale)
            store(ratios, action * NODES, scale * density / cdf)
            weights = weights * cdf
    for action in steps(0, len(out), 1):
        if not math.isnan(deviations[action]):
            out[action] += total(weights * load(ratios, action * NODES, NODES))

"""The chance that each of several independent normal draws is the largest.

p_a is the integral of f_a times the other actions' CDFs. All actions share one run of
Gauss-Legendre panels, each as wide as the narrowest density that still matters allows.
"""

import math

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel

REACH = 5.5  # deviations from its mean beyond which a draw is taken never to fall
PANEL = 2.5  # a panel's width, in deviations
LEAST_CHANCE = 1e-12  # no normal draw is impossible, so no logged propensity may be zero
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_ROOT_TWO = math.sqrt(2)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@kernel
def chances_of_being_largest(
    means: Floats, deviations: Floats, ratios: Floats, out: Floats
) -> None:
    """Add the chances to `out`, which holds zeros. An action whose deviation is NaN gets none.

    `ratios` is scratch, and `deviations` is overwritten.
    """
    start = -math.inf
    for action in range(len(out)):
        if not math.isnan(deviations[action]):
            # A panel must be wide enough to move the grid on, even for a certain reward.
            deviations[action] = max(deviations[action], 1e-9 * abs(means[action]), 1e-100)
            start = max(start, means[action] - REACH * deviations[action])
            out[action] = LEAST_CHANCE
    while True:
        left, last, narrowest = 0, 0, math.inf
        for action in range(len(out)):
            if means[action] + REACH * deviations[action] > start:
                left, last = left + 1, action
                narrowest = min(narrowest, deviations[action])
            else:
                deviations[action] = math.nan
        if left < 2 or not math.isfinite(start):
            break
        half = PANEL * narrowest / 2
        for node in range(len(_NODES)):
            y = start + half * (1 + _NODES[node])
            _add_node(y, half * _WEIGHTS[node], means, deviations, ratios, out)
        start += 2 * half
    if left:
        out[last] += 0.5 * math.erfc((start - means[last]) / deviations[last] / _ROOT_TWO)
    total = 0.0
    for action in range(len(out)):
        total += out[action]
    for action in range(len(out)):
        out[action] /= total if total > 0.5 else math.nan


@kernel
def _add_node(
    y: float, weight: float, means: Floats, deviations: Floats, ratios: Floats, out: Floats
) -> None:
    for action in range(len(out)):
        ratios[action] = 0.0
        if not math.isnan(deviations[action]):
            z = (y - means[action]) / deviations[action]
            cdf = 0.5 * math.erfc(-z / _ROOT_TWO)
            ratios[action] = math.exp(-0.5 * z * z) / (_ROOT_TWO_PI * deviations[action] * cdf)
            weight *= cdf
    for action in range(len(out)):
        out[action] += weight * ratios[action]

"""The chance that each of several independent Beta draws is the largest.

On the log-odds scale every Beta density is smooth. One run of Gauss-Legendre panels integrates the
densities into CDFs and, at the same nodes, each density times the other actions' CDFs.
"""

import math

import numpy as np
from numpy.polynomial import legendre

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import cached_kernel, inlined
from banditlab.policies.choice import normalise
from banditlab.policies.quadrature import LEAST_CHANCE

NODES = 8
PANEL = 1.25  # a panel's width, in deviations
# The scratch array has a row of densities for each node, and then these.
LOW, HIGH, STEP, LOG_BETA, CDF, CDF_AT_NODE = range(NODES, NODES + 6)
SCRATCH_ROWS = NODES + 6

_NODES, _WEIGHTS = legendre.leggauss(NODES)
# Row i integrates, from -1 to node i, the polynomial that passes through values at the nodes.
_PARTIAL_WEIGHTS = legendre.legvander(_NODES, NODES) @ legendre.legint(
    np.linalg.inv(legendre.legvander(_NODES, NODES - 1)), lbnd=-1
)


@cached_kernel
def beta_chances_of_being_largest(
    successes: Floats, failures: Floats, eligible: Bools, scratch: Floats, out: Floats
) -> None:
    """Write the chances to `out`, which holds zeros."""
    start = math.inf
    for action in range(len(out)):
        a, b = successes[action], failures[action]
        mode, deviation = math.log(a / b), math.sqrt(1 / a + 1 / b)
        scratch[LOW, action] = mode - 5 * deviation - 12 / a  # the tails are exponential
        scratch[HIGH, action] = mode + 5 * deviation + 12 / b if eligible[action] else -math.inf
        scratch[STEP, action] = PANEL * min(deviation, 1.0)
        scratch[LOG_BETA, action] = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        scratch[CDF, action] = 0.0
        start = min(start, scratch[LOW, action])
    while True:
        end = math.inf
        for action in range(len(out)):
            if scratch[HIGH, action] > start:
                end = min(end, max(start, scratch[LOW, action]) + scratch[STEP, action])
        if not math.isfinite(end):
            break
        _add_panel(start, end, successes, failures, scratch, out)
        start = end
    for action in range(len(out)):
        out[action] = max(out[action], LEAST_CHANCE) * eligible[action]
    normalise(out)


@inlined
def _add_panel(
    start: float, end: float, successes: Floats, failures: Floats, scratch: Floats, out: Floats
) -> None:
    half = (end - start) / 2
    for node in range(NODES):
        y = start + half * (1 + _NODES[node])
        log_chance = min(y, 0.0) - math.log1p(math.exp(-abs(y)))
        for action in range(len(out)):
            scratch[node, action] = 0.0
            if scratch[LOW, action] < end and scratch[HIGH, action] > start:
                power = successes[action] * log_chance + failures[action] * (log_chance - y)
                scratch[node, action] = half * math.exp(power - scratch[LOG_BETA, action])
    for node in range(NODES):
        product = _WEIGHTS[node]
        for action in range(len(out)):
            cdf = scratch[CDF, action] if scratch[HIGH, action] > start else 1.0
            for other in range(NODES):
                cdf += _PARTIAL_WEIGHTS[node, other] * scratch[other, action]
            scratch[CDF_AT_NODE, action] = max(cdf, 1e-30)
            product *= scratch[CDF_AT_NODE, action]
        for action in range(len(out)):
            out[action] += product * scratch[node, action] / scratch[CDF_AT_NODE, action]
    for node in range(NODES):
        for action in range(len(out)):
            scratch[CDF, action] += _WEIGHTS[node] * scratch[node, action]

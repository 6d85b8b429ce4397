"""The chance that each of several independent Beta draws is the largest.

On the log-odds scale every Beta density is smooth. One run of Gauss-Legendre panels integrates the
densities into CDFs and, at the same nodes, each density times the other actions' CDFs.
"""

import math

import numpy as np
from numpy.polynomial import legendre

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import cached_kernel, inlined
from banditlab.core.lanes import larger, load, one_lane, spread, store, total
from banditlab.core.series import exp
from banditlab.core.steps import steps
from banditlab.policies.choice import normalise
from banditlab.policies.quadrature import LEAST_CHANCE, NODES, PLACES, WEIGHTS

PANEL = 1.25  # a panel's width, in deviations
# An action's row of the scratch array has a number for each node, and then these.
LOW, HIGH, STEP, LOG_BETA, CDF, SCRATCH_COLUMNS = range(NODES, NODES + 6)

# Column i integrates, from -1 to node i, the polynomial that passes through values at the nodes.
_PARTIAL_WEIGHTS = np.ascontiguousarray(
    legendre.legval(
        PLACES, legendre.legint(np.linalg.inv(legendre.legvander(PLACES, NODES - 1)), lbnd=-1)
    )
)


@cached_kernel
def beta_chances_of_being_largest(
    successes: Floats, failures: Floats, eligible: Bools, scratch: Floats, out: Floats
) -> None:
    """Write the chances to `out`, which holds zeros."""
    start = math.inf
    for action in steps(0, len(out), 1):
        a, b = successes[action], failures[action]
        mode, deviation = math.log(a / b), math.sqrt(1 / a + 1 / b)
        scratch[action, LOW] = mode - 5 * deviation - 12 / a  # the tails are exponential
        scratch[action, HIGH] = mode + 5 * deviation + 12 / b if eligible[action] else -math.inf
        scratch[action, STEP] = PANEL * min(deviation, 1.0)
        scratch[action, LOG_BETA] = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        scratch[action, CDF] = 0.0
        start = min(start, scratch[action, LOW])
    while True:
        end = math.inf
        for action in steps(0, len(out), 1):
            if scratch[action, HIGH] > start:
                end = min(end, max(start, scratch[action, LOW]) + scratch[action, STEP])
        if not math.isfinite(end):
            break
        _add_panel(start, end, successes, failures, scratch, out)
        start = end
    for action in steps(0, len(out), 1):
        out[action] = max(out[action], LEAST_CHANCE) * eligible[action]
    normalise(out)


@inlined
def _add_panel(
    start: float, end: float, successes: Floats, failures: Floats, scratch: Floats, out: Floats
) -> None:
    half = (end - start) / 2
    y = start + half * (1.0 + load(PLACES, 0, NODES))
    for node in steps(0, NODES, 1):
        at = one_lane(y, node)
        scratch[0, node] = min(at, 0.0) - math.log1p(math.exp(-abs(at)))
    log_chances, weights = load(scratch, 0, NODES), load(WEIGHTS, 0, NODES)
    products = weights
    for action in steps(0, len(out), 1):
        row, densities = scratch[action], spread(0.0, NODES)
        cdf = spread(row[CDF] if row[HIGH] > start else 1.0, NODES)
        if row[LOW] < end and row[HIGH] > start:
            power = successes[action] * log_chances + failures[action] * (log_chances - y)
            densities = half * exp(power - row[LOG_BETA])
            store(row, 0, densities)
            for node in range(NODES):
                cdf += row[node] * load(_PARTIAL_WEIGHTS, node * NODES, NODES)
            row[CDF] += total(weights * densities)
        cdf = larger(1e-30, cdf)
        store(row, 0, densities / cdf)
        products = products * cdf
    for action in steps(0, len(out), 1):
        out[action] += total(products * load(scratch[action], 0, NODES))

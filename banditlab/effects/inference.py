"""Standard errors and intervals, with or without clusters, written once for every design."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError
from banditlab.core.regression import clustered_dof, clustered_variance, sums_by
from banditlab.effects.results import Estimate

PLENTY = 100  # degrees of freedom
ALONE = 0.999  # a cluster with this leverage is fitted exactly, and shows no error of its own


class Spread(NamedTuple):
    std_error: float
    dof: float = math.inf


def reach(spread: Spread, level: float) -> float:
    """Half an interval's width."""
    return float(stdtrit(spread.dof, (1 + level) / 2)) * spread.std_error


def conclude(value: float, spread: Spread, level: float, estimand: str, **more: Any) -> Estimate:
    value, half = float(value), reach(spread, level)
    interval = (value - half, value + half)
    return Estimate(value, float(spread.std_error), interval, estimand, float(spread.dof), **more)


def p_value(difference: float, spread: Spread) -> float:
    if spread.std_error == 0:
        return float(abs(difference) < 1e-12)
    return 2 * float(stdtr(spread.dof, -abs(difference) / spread.std_error))


def joint_p_value(values: Floats, covariance: Floats, dof: float = math.inf) -> float:
    """That all `values` are zero: Wald's test, in Hotelling's form if the errors are estimated."""
    rank = int(np.linalg.matrix_rank(covariance, hermitian=True))
    if rank == 0 or dof < rank:
        return math.nan
    statistic = float(values @ np.linalg.pinv(covariance, hermitian=True) @ values)
    if math.isinf(dof):
        return float(chdtrc(rank, statistic))
    return float(fdtrc(rank, dof - rank + 1, statistic * (dof - rank + 1) / (rank * dof)))


def effective_dof(weights: Floats) -> float:
    """Satterthwaite's, for a weighted sum of rows. With plenty, the interval is the normal one."""
    squares = weights / max(weights.max(), -weights.min())
    squares *= squares
    dof = float(squares.sum() ** 2 / (squares @ squares))
    return dof if dof < PLENTY else math.inf


def spread_of(influence: Floats, weights: Floats, clusters: Ints | None) -> Spread:
    """For an estimate whose error is the sum of `influence`, and which puts `weights` on outcomes.

    The more the weight is concentrated in a few rows or clusters, the fewer degrees of freedom.
    """
    if clusters is None:
        return Spread(math.sqrt(influence @ influence), effective_dof(weights))
    # A cluster pulls each side's mean toward itself by its share of that side's weight.
    sides = [np.bincount(clusters, np.maximum(sign * weights, 0)) for sign in (1, -1)]
    leverage = np.maximum(*(side / side.sum() for side in sides))
    if leverage.max() >= ALONE:
        raise too_few_clusters()
    return cluster_spread(sums_by(clusters, influence), (sides[0] + sides[1]) ** 2, leverage)


def cluster_spread(sums: Floats, sizes: Floats, leverage: Floats) -> Spread:
    """From clusters' errors, their expected variances (to scale) and their leverages.

    Clusters that are fitted exactly are taken to be as noisy as the rest.
    """
    seen = leverage < ALONE
    if not sizes[seen].sum() > 0:
        raise too_few_clusters()
    variance = clustered_variance(sums[seen], leverage[seen]) * sizes.sum() / sizes[seen].sum()
    return Spread(math.sqrt(variance), clustered_dof(sizes[seen], leverage[seen]))


def too_few_clusters() -> InputError:
    return InputError(
        "A treatment occurs in only one cluster, so its effect cannot be told from that cluster's "
        "luck. With outcomes from before the treatment, give unit= and time=."
    )

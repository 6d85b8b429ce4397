"""More than the mean: the distribution of a single reward under the target."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.estimators.headline import Inference
from banditlab.estimators.terms import Terms

POINTS = 200  # of each policy's curve
FINENESS = 8  # a bound is sought to one part in this of its distance, and rounded outwards


class _Distribution:
    """Rewards in rising order, each with its weight."""

    def __init__(self, rewards: Floats, weights: Floats) -> None:
        self.rewards, self.masses = rewards[weights > 0], weights[weights > 0] / weights.sum()
        self.shares = self.masses.cumsum()

    def share_up_to(self, reward: Floats | float) -> Floats:
        return np.asarray(np.r_[0, self.shares][np.searchsorted(self.rewards, reward, "right")])

    def quantile(self, share: Floats | float) -> Floats:
        places = np.searchsorted(self.shares, share - 1e-12)
        return np.asarray(self.rewards[np.minimum(places, len(self.rewards) - 1)])

    def cvar(self, share: float) -> float:
        """The mean of the lowest `share` of rewards."""
        edge = self.quantile(share)
        return float(edge - self.masses @ (edge - self.rewards).clip(0) / share)


def reward_distribution(
    terms: Terms, shares: Sequence[float], level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The quantile and CVaR at each of `shares`, with intervals; and the whole curve."""
    if not terms.weight.any():
        raise InputError("quantiles= needs rows on which the target could take the logged action.")
    order = np.argsort(terms.reward)
    target, logged = (
        _Distribution(terms.reward[order], terms.weighted(weights)[order])
        for weights in (terms.weight, np.ones(len(terms)))
    )
    records = [
        {"logged_quantile": float(logged.quantile(share)), "logged_cvar": logged.cvar(share)}
        | _with_intervals(terms, target, share, level)
        for share in shares
    ]
    grid = np.linspace(0, 1, POINTS + 1)
    rewards = np.union1d(target.quantile(grid), logged.quantile(grid))
    curves = {"under_target": target.share_up_to(rewards), "as_logged": logged.share_up_to(rewards)}
    return (
        pd.DataFrame(records, pd.Index(list(shares), name="share")),
        pd.DataFrame(curves, pd.Index(rewards, name="reward")),
    )


def _with_intervals(
    terms: Terms, target: _Distribution, share: float, level: float
) -> dict[str, float]:
    """Both rest on the headline's interval for a mean, which allows for heavy or missing weight."""
    edge, cvar = float(target.quantile(share)), target.cvar(share)
    least, most = terms.reward_range or (-math.inf, math.inf)

    def interval(values: Floats, bounds: tuple[float, float] | None) -> tuple[float, float]:
        nothing = np.zeros(len(terms))
        plain = replace(terms, predicted=nothing, direct=nothing, unsupported_direct=nothing)
        return Inference(replace(plain, reward=values, reward_range=bounds)).value(level).interval

    def end(side: int) -> float:
        """The farthest reward that the share of rewards up to it does not rule out, by halving."""
        inside, outside = start, -1 if side < 0 else len(levels)
        while abs(outside - inside) > 1 + abs(inside - start) // FINENESS:
            middle = (inside + outside) // 2
            if side < 0:
                is_possible = interval(1.0 * (terms.reward <= levels[middle]), (0, 1))[1] >= share
            else:
                is_possible = interval(1.0 * (terms.reward < levels[middle]), (0, 1))[0] <= share
            inside, outside = (middle, outside) if is_possible else (inside, middle)
        last = outside - side
        if 0 < last < len(levels) - 1:
            return float(levels[last])
        beyond = interval(np.full(len(terms), float(side > 0)), (0, 1))
        is_open = beyond[0] <= share <= beyond[1]
        return (least if side < 0 else most) if is_open else float(levels[last])

    levels = np.unique(terms.reward)
    start = int(np.searchsorted(levels, edge))
    quantile_low, quantile_high = end(-1), end(1)

    def cvar_end(at: float, side: int) -> float:
        if at <= levels[0] and not -math.inf < least < at:
            return at
        bounds = (0, at - least) if -math.inf < least < at else None
        return at - interval((at - terms.reward).clip(0), bounds)[side < 0] / share

    # CVaR is the largest of t - E[max(t - reward, 0)] / share, and that t is the quantile.
    cvar_low = max(min(cvar_end(edge, -1), cvar), least)
    tops = {edge, min(quantile_high, float(levels[-1]))}
    cvar_high = max(cvar, *(cvar_end(top, 1) for top in tops))
    return {
        "quantile": edge,
        "quantile_low": quantile_low,
        "quantile_high": quantile_high,
        "cvar": cvar,
        "cvar_low": cvar_low,
        "cvar_high": cvar_high,
    }

"""An interval for a ratio of effects that holds however weak the denominator is.

With one instrument it is Anderson and Rubin's (1949). With more it inverts the conditional
likelihood-ratio test of Moreira (2003), in the robust form of Kleibergen (2005).
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import fdtr

from banditlab.core.arrays import Floats, chunks
from banditlab.effects.inference import Spread, reach
from banditlab.effects.results import Check

WEAK = 10  # a first stage's F statistic
GRID = 100
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)
EVERYTHING = (-math.inf, math.inf)


def ratio_interval(
    effects: Floats, covariance: Floats, dof: float, level: float, guess: float, scale: float
) -> tuple[float, float]:
    """`effects` are the instruments' on the outcome, then theirs on the treatment.

    `guess` and `scale` say roughly where the ratio is. A set in pieces is given as its hull.
    """
    if len(effects) == 2:
        limit = reach(Spread(1.0, dof), level) ** 2
        (c, b), (_, a) = np.outer(effects, effects) - limit * covariance
        if a <= 0:
            return EVERYTHING
        root = math.sqrt(max(b * b - a * c, 0))
        return float((b - root) / a), float((b + root) / a)
    from scipy.optimize import brentq

    def margin(angles: Floats) -> Floats:
        return _p_values(effects, covariance, dof, guess + scale * np.tan(angles)) - (1 - level)

    if dof < len(effects) // 2:
        return EVERYTHING
    angles = np.linspace(-1, 1, GRID + 1) * (math.pi / 2 - 1e-4)
    margins = [margin(angles[part]) for part in chunks(len(angles), len(covariance) ** 2)]
    kept = np.flatnonzero(np.concatenate(margins) >= 0)
    if not len(kept) or kept[0] == 0 or kept[-1] == GRID:
        return EVERYTHING
    low, high = (
        guess + scale * math.tan(brentq(lambda a: margin(np.array([a]))[0], *angles[at : at + 2]))
        for at in (kept[0] - 1, kept[-1])
    )
    return low, high


def _p_values(effects: Floats, covariance: Floats, dof: float, ratios: Floats) -> Floats:
    count = len(effects) // 2
    (yy, yd), (dy, dd) = (np.hsplit(half, 2) for half in np.vsplit(covariance, 2))
    slopes = ratios[:, None, None]
    gap, cross = effects[:count, None] - slopes * effects[count:, None], dy - slopes * dd
    floor = 1e-12 * np.diag(np.diag(yy))  # a perfect first stage has no noise at all
    inverse = np.linalg.inv(yy - slopes * (yd + dy) + slopes**2 * dd + floor)
    strength = effects[count:, None] - cross @ inverse @ gap  # the first stage, made independent
    noise = dd - cross @ inverse @ cross.mT + 1e-14 * np.diag(np.diag(dd) + effects[count:] ** 2)
    whole = np.ravel(gap.mT @ inverse @ gap)
    score = np.ravel((gap.mT @ inverse @ strength) ** 2 / (strength.mT @ inverse @ strength))
    rank = np.ravel(strength.mT @ np.linalg.solve(noise, strength))
    rank = np.clip(rank, 0, 1e9)
    ratio = np.maximum((whole - rank + np.sqrt((whole - rank) ** 2 + 4 * score * rank)) / 2, 1e-12)
    # The integral of Andrews, Moreira and Stock (2007), with Hotelling's law for the chi-squared.
    turn = (NODES + 1) * math.pi / 4
    weights = WEIGHTS * np.cos(turn) ** (count - 2)
    limit = (rank + ratio)[:, None] / (1 + np.outer(rank / ratio, np.sin(turn) ** 2))
    dof = min(dof, 1e7)
    below = fdtr(count, dof - count + 1, limit * (dof - count + 1) / (count * dof))
    return np.asarray(1 - below @ weights / weights.sum())


def strength_checks(statistic: float, interval: tuple[float, float], cause: str) -> Iterator[Check]:
    """Whether `cause`, the instruments or the cut-off, moves the treatment enough."""
    finding = f"The first stage's F statistic is {statistic:,.1f}."
    is_strong = statistic >= WEAK and interval != EVERYTHING
    if not is_strong:
        outcome = "has no ends" if interval == EVERYTHING else "allows for that"
        finding = (
            f"Weak first stage: the treatment is barely moved by {cause} (F = {statistic:.1f}). "
            f"The interval {outcome}, and the value and its standard error cannot be trusted."
        )
    yield Check("first_stage", is_strong, finding)

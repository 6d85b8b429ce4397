"""A smooth function of several columns at once: Gaussian bumps, in a metric that is learned.

The metric is the root of the mean outer product of the last fit's gradients, so directions along
which nothing changes fade from it, as in recursive feature machines.
"""

import numpy as np

from banditlab.core.arrays import Floats, chunks
from banditlab.core.linear_models import Predictor

BUMPS = 200
ROUNDS = 4
MOST_SEARCH_ROWS = 4_000
MOST_FIT_ROWS = 40_000
PENALTIES = (1e-3, 0.03, 1.0)
FARTHEST = 3.5  # standard deviations
SURE = 2.0  # standard errors, of the gain on rows that were not fitted


def _bumps(points: Floats, centres: Floats) -> Floats:
    exponent = points @ (2 * centres.T)
    exponent -= np.sum(centres**2, axis=1)
    exponent -= np.sum(points**2, axis=1, keepdims=True)
    return np.exp(exponent, out=exponent)


def _heights(bumps: Floats, residual: Floats, penalties: tuple[float, ...]) -> Floats:
    """One row a penalty."""
    gram, totals = bumps.T @ bumps, residual @ bumps
    return np.array([np.linalg.solve(gram + p * np.eye(len(gram)), totals) for p in penalties])


def fit_smooth(inputs: Floats, residual: Floats) -> Predictor | None:
    """None unless it clearly helps on rows that it did not see. The rows must be shuffled."""
    some = inputs[:MOST_SEARCH_ROWS].clip(-FARTHEST, FARTHEST)
    taught, count = 3 * len(some) // 4, min(BUMPS, len(some) // 4)
    answers, centres = residual[taught : len(some)], some[:count]
    axes, best, chosen = np.eye(some.shape[1]), 0.0, None
    for turn in range(ROUNDS):
        if not (spread := np.sqrt((some @ axes).var(axis=0).sum())) > 0:
            break
        axes = axes / spread
        bumps = _bumps(some @ axes, centres @ axes)
        heights = _heights(bumps[:taught], residual[:taught], PENALTIES)
        gains = answers**2 - (answers - heights @ bumps[taught:].T) ** 2
        gain = gains[at := int(gains.sum(axis=1).argmax())]
        if gain.sum() > max(best, SURE * np.linalg.norm(gain - gain.mean())):
            best, chosen = gain.sum(), (axes, PENALTIES[at])
        elif turn or gain.sum() <= 0:
            break
        pulls = bumps[:taught] * heights[at]
        slopes = (
            (pulls @ centres - pulls.sum(axis=1, keepdims=True) * some[:taught]) @ axes @ axes.T
        )
        sizes, directions = np.linalg.eigh(slopes.T @ slopes)
        axes = directions * sizes.clip(0) ** 0.25
    if chosen is None:
        return None
    axes, penalty = chosen

    def basis(new: Floats) -> Floats:
        return _bumps(new.clip(-FARTHEST, FARTHEST) @ axes, centres @ axes)

    (fitted,) = _heights(basis(inputs[:MOST_FIT_ROWS]), residual[:MOST_FIT_ROWS], (penalty,))
    return lambda new: np.concatenate([basis(new[r]) @ fitted for r in chunks(len(new), 4 * count)])

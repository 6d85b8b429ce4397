"""One ridge regression for each action, kept current by rank-one updates."""

import math
from typing import NamedTuple

import numpy as np

from banditlab.core import linalg
from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel, inlined, kernel
from banditlab.core.errors import InputError
from banditlab.policies.base import Offer, Problem

LARGEST_STATE = 2**32  # bytes
# An inverse only shrinks, so an old bound stays true. It is renewed as the plays grow by this much.
BOUND_RENEWAL = 1.25
PLAYS, RENEW_AT = 0, 1


class Ridge(NamedTuple):
    inverses: Floats  # for each action, the tiles of (X'WX + penalty I)^-1
    coefficients: Floats  # features x actions
    bounds: Floats  # for each action, at least the root of its inverse's largest eigenvalue
    counts: Floats  # for each action, PLAYS and RENEW_AT
    means: Floats
    x: Floats  # the context, then 1 if there is an intercept
    length: Floats  # of x
    direction: Floats
    logistic: bool  # whether `means` are log-odds, and the inverses those of Laplace's method

    @kernel
    def predict(self, offer: Offer) -> None:
        _read(self, offer)
        self.length[0] = math.sqrt(linalg.dot(self.x, self.x))
        linalg.combine_rows(self.coefficients, self.x, self.means)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        return math.sqrt(max(linalg.quadratic_form(self.inverses[action], self.x), 0.0))

    @kernel
    def width_bound(self, offer: Offer, action: int) -> float:
        return float(self.bounds[action] * self.length[0])

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        _read(self, offer)
        inverse, coefficients = self.inverses[action], self.coefficients[:, action]
        mean = 0.0
        for i in range(len(coefficients)):
            mean += coefficients[i] * self.x[i]
        linalg.multiply_symmetric(inverse, self.x, self.direction)
        variance = linalg.dot(self.x, self.direction)
        gain = weight / (1.0 + weight * variance)
        step = gain * (reward - mean)
        if self.logistic:
            chance = _likeliest_chance(mean, weight * variance, reward)
            step, curvature = weight * (reward - chance), weight * chance * (1 - chance)
            gain = curvature / (1.0 + curvature * variance)
        for i in range(len(coefficients)):
            coefficients[i] += step * self.direction[i]
        linalg.subtract_outer(inverse, self.direction, gain)
        counts = self.counts[action]
        if weight < 0:  # taking a round back is the one thing that makes an inverse grow
            growth = -gain * linalg.dot(self.direction, self.direction)
            self.bounds[action] = _root_bound(self.bounds[action] ** 2 + growth)
            counts[RENEW_AT] = min(counts[RENEW_AT], counts[PLAYS] + len(coefficients))
        counts[PLAYS] += 1
        if counts[PLAYS] >= counts[RENEW_AT]:
            counts[RENEW_AT] = BOUND_RENEWAL * counts[PLAYS]
            self.bounds[action] = _root_bound(linalg.largest_row_sum(inverse, self.direction))


@inlined
def sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


@cached_kernel
def _likeliest_chance(mean: float, variance: float, reward: float) -> float:
    """The chance of a click at the posterior's mode, for log-odds that were N(mean, variance)."""
    # The equation for the mode is convex on one side of zero and concave on the other, so Newton's
    # method from zero never overshoots. From the mean it can, with large features.
    log_odds, chance = 0.0, 0.5
    for _ in range(100):
        excess = log_odds - mean - variance * (reward - chance)
        step = excess / (1 + variance * chance * (1 - chance))
        log_odds -= step
        chance = sigmoid(log_odds)
        if abs(step) < 1e-5:
            break
    return chance


@inlined
def _read(model: Ridge, offer: Offer) -> None:
    for i in range(len(offer.context)):
        model.x[i] = offer.context[i]


@inlined
def _root_bound(eigenvalue: float) -> float:
    return math.sqrt(eigenvalue) * (1 + 1e-9)  # the margin keeps rounding from hiding a tie


def check_room(cells: int, mend: str) -> None:
    if 8 * cells > LARGEST_STATE:
        raise InputError(
            f"This policy's model needs {8 * cells / 2**30:,.1f} GB, and the limit is "
            f"{LARGEST_STATE // 2**30} GB. {mend}"
        )


def ridge(problem: Problem, penalty: float, intercept: bool, logistic: bool = False) -> Ridge:
    actions, features = problem.actions, problem.features + intercept
    check_room(actions * features**2 // 2, "Use fewer actions or features.")
    tiles = linalg.tiled(np.eye(features) / penalty)
    model = Ridge(
        inverses=linalg.aligned_zeros(actions, len(tiles)),
        coefficients=linalg.aligned_zeros(features, linalg.padded(actions)),
        bounds=np.full(actions, _root_bound(1 / penalty)),
        # Until an action has had more plays than features, some direction is still unexplored.
        counts=np.tile([0.0, features], (actions, 1)),
        means=linalg.aligned_zeros(linalg.padded(actions)),
        x=linalg.aligned_zeros(linalg.padded(features)),
        length=linalg.aligned_zeros(1),
        direction=linalg.aligned_zeros(linalg.padded(features)),
        logistic=logistic,
    )
    model.inverses[:] = tiles
    model.x[problem.features : features] = 1.0
    return model

"""One ridge regression for each action, kept current by rank-one updates."""

import math
from typing import Literal, NamedTuple

import numpy as np

from banditlab.core import linalg
from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel, inlined, kernel
from banditlab.core.errors import InputError
from banditlab.core.lanes import LANES, larger, load, root, store
from banditlab.core.steps import steps
from banditlab.policies.base import Offer, Problem

LARGEST_STATE = 2**32  # bytes
# An inverse only shrinks, so an old bound stays true. It is renewed as the plays grow by this much.
BOUND_RENEWAL = 1.125
MARGIN = 1 + 1e-6  # keeps rounding from hiding a tie
PLAYS, RENEW_AT = 0, 1


class Ridge(NamedTuple):
    inverses: Floats  # for each action, the tiles of (X'WX + penalty I)^-1
    coefficients: Floats  # a panel
    # An action's variance is at most (x . its `steep`)^2 + its `flat` |x|^2. An action is played
    # where it is best, so its intercept trades off against one direction: that is `steep`.
    steep: Floats  # a panel
    flat: Floats
    counts: Floats  # for each action, PLAYS and RENEW_AT
    means: Floats
    bounds: Floats
    x: Floats  # the context, then 1 if there is an intercept
    direction: Floats
    size: int  # of x, without its padding
    # Whether `means` are log-odds, and the inverses those of Laplace's method. None is a type of
    # its own, so a linear model's loop is compiled without that branch.
    logistic: Literal[True] | None

    @kernel
    def predict(self, offer: Offer) -> None:
        linalg.copy_in(offer.context, self.x)
        linalg.dot_each(self.coefficients, self.x, self.means)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        variance = linalg.quadratic_form(self.inverses[np.uintp(action)], self.x)
        return math.sqrt(larger(variance, 0.0))

    @kernel
    def predict_with_bounds(self, offer: Offer) -> None:
        linalg.copy_in(offer.context, self.x)
        squared_length = linalg.dot(self.x, self.x)
        linalg.dot_each(self.steep, self.x, self.bounds)
        for start in steps(0, len(self.bounds), LANES):
            steep = load(self.bounds, start, LANES)
            variance = steep * steep + load(self.flat, start, LANES) * squared_length
            store(self.bounds, start, MARGIN * root(variance))
        # The means come last, as only they must wait for the last round's update.
        linalg.dot_each(self.coefficients, self.x, self.means)

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        linalg.copy_in(offer.context, self.x)
        inverse, counts = self.inverses[np.uintp(action)], self.counts[np.uintp(action)]
        variance = linalg.multiply_symmetric(inverse, self.x, self.direction)
        mean = linalg.dot_one(self.coefficients, action, self.x)
        damping = 1.0 + weight * variance
        step, gain = weight * (reward - mean) / damping, weight / damping
        if self.logistic is not None:
            chance = _likeliest_chance(mean, weight * variance, reward)
            step, curvature = weight * (reward - chance), weight * chance * (1 - chance)
            gain = curvature / (1.0 + curvature * variance)
        linalg.add_to_one(self.coefficients, action, step, self.direction)
        linalg.subtract_outer(inverse, self.direction, gain)
        if weight < 0:  # taking a round back is the one thing that makes an inverse grow
            self.flat[action] -= gain * linalg.dot(self.direction, self.direction)
            counts[RENEW_AT] = min(counts[RENEW_AT], counts[PLAYS] + self.size)
        counts[PLAYS] += 1
        if counts[PLAYS] >= counts[RENEW_AT]:
            counts[RENEW_AT] = BOUND_RENEWAL * counts[PLAYS]
            self.flat[action] = linalg.split_last(inverse, self.size, self.direction)
            linalg.set_one(self.steep, action, self.direction)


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


def check_room(cells: int, mend: str) -> None:
    if 8 * cells > LARGEST_STATE:
        raise InputError(
            f"This policy's model needs {8 * cells / 2**30:,.1f} GB, and the limit is "
            f"{LARGEST_STATE // 2**30} GB. {mend}"
        )


def ridge(problem: Problem, penalty: float, intercept: bool, logistic: bool = False) -> Ridge:
    actions, features = problem.actions, problem.features + intercept
    check_room(actions * features**2 // 2, "Use fewer actions or features.")
    tiles = linalg.tiled_identity(features) / penalty
    means, bounds, flat = linalg.per_action(3, actions)
    x, direction = linalg.aligned_zeros(2, linalg.padded(features))
    coefficients, steep = linalg.empty_panels(2, actions, features)
    model = Ridge(
        inverses=linalg.aligned_zeros(actions, len(tiles)),
        coefficients=coefficients,
        steep=steep,
        flat=flat,
        # Until an action has had more plays than features, some direction is still unexplored.
        counts=np.full((actions, 2), (0.0, features)),
        means=means,
        bounds=bounds,
        x=x,
        direction=direction,
        size=features,
        logistic=logistic or None,
    )
    flat[:] = 1 / penalty
    model.inverses[:] = tiles
    model.x[problem.features : features] = 1.0
    return model

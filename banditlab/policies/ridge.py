"""One ridge regression for each action, kept current by rank-one updates."""

import math
from typing import NamedTuple

import numpy as np

from banditlab.core import linalg
from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel, inlined, kernel
from banditlab.core.errors import InputError
from banditlab.core.lanes import LANES, larger, load, multiply_add, root, spread, store
from banditlab.policies.base import Offer, Problem

LARGEST_STATE = 2**32  # bytes
# An inverse only shrinks, so an old bound stays true. It is renewed as the plays grow by this much.
BOUND_RENEWAL = 1.25
MARGIN = 1 + 1e-9  # keeps rounding from hiding a tie
PLAYS, RENEW_AT = 0, 1
ARE_CURRENT, ARE_USED = 0, 1


class Ridge(NamedTuple):
    inverses: Floats  # for each action, the tiles of (X'WX + penalty I)^-1
    coefficients: Floats  # features x actions
    # An action's variance is at most (x . its column of `steep`)^2 + its `flat` |x|^2. An action is
    # played where it is best, so its intercept trades off against one direction: that is `steep`.
    steep: Floats  # features x actions
    flat: Floats
    counts: Floats  # for each action, PLAYS and RENEW_AT
    means: Floats
    x: Floats  # the context, then 1 if there is an intercept
    bounds: Floats  # on each action's width, for x
    status: Floats  # ARE_CURRENT and ARE_USED, of the bounds
    direction: Floats
    sums: Floats
    logistic: bool  # whether `means` are log-odds, and the inverses those of Laplace's method

    @kernel
    def predict(self, offer: Offer) -> None:
        linalg.copy_in(offer.context, self.x)
        self.status[ARE_CURRENT] = False
        linalg.combine_rows(self.coefficients, self.x, self.means)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        return math.sqrt(larger(linalg.quadratic_form(self.inverses[action], self.x), 0.0))

    @kernel
    def width_bound(self, offer: Offer, action: int) -> float:
        if not self.status[ARE_CURRENT]:
            _find_bounds(self)
        return float(self.bounds[action])

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        linalg.copy_in(offer.context, self.x)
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
            self.flat[action] += growth
            counts[RENEW_AT] = min(counts[RENEW_AT], counts[PLAYS] + len(coefficients))
        counts[PLAYS] += 1
        if counts[PLAYS] >= counts[RENEW_AT] and self.status[ARE_USED]:
            counts[RENEW_AT] = BOUND_RENEWAL * counts[PLAYS]
            size = len(coefficients)
            self.flat[action] = linalg.split_last(inverse, size, self.direction, self.sums)
            for i in range(size):
                self.steep[i, action] = self.direction[i]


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
def _find_bounds(model: Ridge) -> None:
    linalg.combine_rows(model.steep, model.x, model.bounds)
    zero, squared_length = spread(0.0), spread(linalg.dot(model.x, model.x))
    for start in range(0, len(model.bounds), LANES):
        steep = load(model.bounds, start)
        variance = multiply_add(
            load(model.flat, start), squared_length, multiply_add(steep, steep, zero)
        )
        store(model.bounds, start, multiply_add(root(variance), spread(MARGIN), zero))
    model.status[ARE_CURRENT] = model.status[ARE_USED] = True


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
    model = Ridge(
        inverses=linalg.aligned_zeros(actions, len(tiles)),
        coefficients=linalg.aligned_zeros(features, linalg.padded(actions)),
        steep=linalg.aligned_zeros(features, linalg.padded(actions)),
        flat=np.full(linalg.padded(actions), 1 / penalty),
        # Until an action has had more plays than features, some direction is still unexplored.
        counts=np.tile([0.0, features], (actions, 1)),
        means=linalg.aligned_zeros(linalg.padded(actions)),
        x=linalg.aligned_zeros(linalg.padded(features)),
        bounds=linalg.aligned_zeros(linalg.padded(actions)),
        status=linalg.aligned_zeros(2),
        direction=linalg.aligned_zeros(linalg.padded(features)),
        sums=linalg.aligned_zeros(linalg.padded(features)),
        logistic=logistic,
    )
    model.inverses[:] = tiles
    model.x[problem.features : features] = 1.0
    return model

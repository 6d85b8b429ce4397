"""A Gaussian-process upper bound that finds its own scales, and so needs no tuning."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.compiled import cached_kernel, inlined, kernel
from banditlab.core.linalg import per_action
from banditlab.core.settings import Count, NonNegative, Positive, Range
from banditlab.policies import gaussian_process as gp
from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.model import predict
from banditlab.policies.ridge import check_room
from banditlab.policies.rules import upper_bound

POOR, GOOD = 0, 1
FARTHEST = 4.0  # the most units that a scaled feature may lie from its mean


class History(NamedTuple):
    """The first rounds, from which the scales are found."""

    contexts: Floats
    actions: Ints
    rewards: Floats
    groups: Floats  # scratch: a count and a sum for each action's poor rounds, and its good ones


class SelfScaling(NamedTuple):
    """Predicts on a scale where a poor reward is 0 and a good one is 1.

    Each time the rounds double, until the history is full, the scales are found afresh and the
    history is learned again.
    """

    processes: gp.Processes
    history: History
    seen: Ints
    scales: Floats  # of the features
    levels: Floats  # the POOR and the GOOD reward
    x: Floats
    means: Floats
    bounds: Floats
    bandwidth: float

    @kernel
    def predict(self, offer: Offer) -> None:
        _read(self, offer.context)
        for action in range(len(self.processes.sizes)):
            self.means[action] = gp.locate(self.processes, action, self.x)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        return gp.deviation(self.processes, action)

    @kernel
    def predict_with_bounds(self, offer: Offer) -> None:
        predict(self, offer)
        for action in range(len(self.processes.sizes)):
            self.bounds[action] = gp.deviation_bound(self.processes, action)

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        _learn(self, offer.context, action, reward)


@cached_kernel
def _learn(model: SelfScaling, context: Floats, action: int, reward: float) -> None:
    history, was_flat = model.history, model.levels[GOOD] <= model.levels[POOR]
    is_first_contrast = was_flat and reward != model.levels[POOR]
    if is_first_contrast and model.seen[0] >= len(history.actions):
        model.seen[0] = 1  # the history's rewards are all alike, so it is begun again
    row = model.seen[0]
    rows = model.seen[0] = row + 1
    if rows <= len(history.actions):
        for i in range(len(context)):
            history.contexts[row, i] = context[i]
        history.actions[row], history.rewards[row] = action, reward
        if is_first_contrast or not rows & (rows - 1):
            _start_over(model, rows)
            return
    _observe(model, context, action, reward)


@inlined
def _read(model: SelfScaling, context: Floats) -> None:
    for i in range(len(context)):
        model.x[i] = context[i] * model.scales[i]


@kernel
def _observe(model: SelfScaling, context: Floats, action: int, reward: float) -> None:
    _read(model, context)
    poor, good = model.levels[POOR], model.levels[GOOD]
    scaled = (reward - poor) / (good - poor) if good > poor else 0.0
    gp.observe(model.processes, action, model.x, scaled)


@kernel
def _start_over(model: SelfScaling, rows: int) -> None:
    history = model.history
    middle = _find_levels(history.rewards[:rows], model.levels)
    spread = 0.0
    for i in range(len(model.scales)):
        weight, variance = _weigh(history, history.contexts[:rows, i], middle)
        model.scales[i] = weight
        spread += weight * variance
    for i in range(len(model.scales)):
        model.scales[i] = math.sqrt(model.scales[i] / spread) / model.bandwidth if spread else 0.0
    for action in range(len(model.processes.sizes)):
        model.processes.sizes[action] = 0
    for row in range(rows):
        _observe(model, history.contexts[row], history.actions[row], history.rewards[row])


@kernel
def _find_levels(rewards: Floats, levels: Floats) -> float:
    """Write the means of the rewards up to their mean and above it, and return that mean."""
    middle = rewards[0] + _mean_and_variance(rewards, rewards[0])[0]
    poor = good = goods = 0.0
    for reward in rewards:
        if reward > middle:
            good, goods = good + reward - middle, goods + 1
        else:
            poor += reward - middle
    levels[POOR] = middle + poor / max(len(rewards) - goods, 1)
    levels[GOOD] = middle + good / goods if goods else levels[POOR]
    return float(middle)


@inlined
def _mean_and_variance(values: Floats, origin: float) -> tuple[float, float]:
    """Measured from `origin`, so that a constant has no variance even after rounding."""
    total = squares = 0.0
    for value in values:
        total += value - origin
        squares += (value - origin) ** 2
    return total / len(values), squares / len(values) - (total / len(values)) ** 2


@kernel
def _weigh(history: History, column: Floats, middle: float) -> tuple[float, float]:
    """A feature's weight in squared distances, and its variance."""
    shift, variance = _mean_and_variance(column, column[0])
    if variance <= 0:
        return 0.0, 0.0
    centre, reach = column[0] + shift, 0.0
    for value in column:
        reach = max(reach, abs(value - centre))
    relevance = 0.0
    for folded in (False, True):  # an effect may be the same on both sides of the centre
        share, chance = _explained(history, column, centre, folded, middle)
        relevance = max(relevance, share - 2 * chance)
    # A rare indicator has a small variance, and would otherwise set its rows far from all others.
    spread = max(variance, (reach / FARTHEST) ** 2)
    # No weight is zero, and all are alike until some feature explains clearly more than chance.
    return (relevance + chance / 2) / spread, variance


@kernel
def _explained(
    history: History, column: Floats, centre: float, folded: bool, middle: float
) -> tuple[float, float]:
    """The share of a column's variance that action and outcome explain, and that chance would."""
    counts, sums = history.groups[0], history.groups[1]
    for group in range(len(counts)):
        counts[group] = sums[group] = 0.0
    total = squares = 0.0
    for row in range(len(column)):
        value = abs(column[row] - centre) if folded else column[row] - centre
        group = 2 * history.actions[row] + (history.rewards[row] > middle)
        counts[group] += 1
        sums[group] += value
        total, squares = total + value, squares + value**2
    between, groups, offset = 0.0, 0, total**2 / len(column)
    for group in range(len(counts)):
        if counts[group]:
            between, groups = between + sums[group] ** 2 / counts[group], groups + 1
    varies = squares - offset > 1e-9 * squares
    return (between - offset) / (squares - offset) if varies else 0.0, groups / len(column)


@dataclass(frozen=True)
class KernelUCB(Policy):
    """The largest mean + alpha * deviation, from one Gaussian process on the context an action.

    The first `history` rounds set the scale of the rewards and the weight of each feature. An
    action keeps at most `capacity` points, which bounds the cost of a round.
    """

    alpha: NonNegative = 0.7
    bandwidth: Positive = 0.8
    noise: Annotated[float, Range(0.001)] = 0.1
    capacity: Count = 400
    history: Annotated[int, Range(2)] = 4096

    def start(self, problem: Problem) -> Learner:
        actions, features, rows = problem.actions, problem.features, self.history
        check_room(rows * (features + 2), "Use a shorter history.")
        groups, (means, bounds) = np.zeros((2, 2 * actions)), per_action(2, actions)
        model = SelfScaling(
            gp.processes(actions, features, self.capacity, self.noise),
            History(np.zeros((rows, features)), np.zeros(rows, np.int64), np.zeros(rows), groups),
            seen=np.zeros(1, np.int64),
            scales=np.zeros(features),
            levels=np.zeros(2),
            x=np.zeros(features),
            means=means,
            bounds=bounds,
            bandwidth=self.bandwidth,
        )
        return upper_bound(model, self.alpha)

"""The loops over rounds. Each is plain Python that is compiled for any learner that allows it.

They own eligibility, floors, batching, delay and regret. Each returns the index of the first row in
which the learner gave no valid answer, or FINE. The loops call the learner themselves, because
Numba optimises a method again for every function that stands between it and Python.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.compiled import cached_kernel, inlined
from banditlab.policies.base import NO_DRAW, Learner, Offer, draw, probabilities, update
from banditlab.policies.choice import add_evenly, count_eligible, draw_evenly

FINE = -1
SUM_TOLERANCE = 1e-6


class Offers(NamedTuple):
    """Many rounds' offers. An array with a single row holds for all of them."""

    contexts: Floats
    action_features: Floats
    eligible: Bools


class Payoffs(NamedTuple):
    means: Floats
    best: Floats
    rewards: Floats
    noise: Floats
    logged: Ints = np.empty(0, np.int64)  # in a replay, the only action whose reward is known


class Limits(NamedTuple):
    floor: float
    strict: bool  # whether probability on an action that is not eligible is a fault


class Decisions(NamedTuple):
    actions: Ints
    rewards: Floats
    propensities: Floats


class Queue(NamedTuple):
    """A ring of the rounds that the learner has yet to be told about."""

    batch: int
    delay: int
    offers: Offers
    decisions: Decisions


@inlined
def offer_at(offers: Offers, row: int, round_: int) -> Offer:
    features = offers.action_features[row if len(offers.action_features) > 1 else 0]
    eligible = offers.eligible[row if len(offers.eligible) > 1 else 0]
    return Offer(offers.contexts[row], features, eligible, round_)


@cached_kernel
def _clear(out: Floats) -> None:
    for action in range(len(out)):
        out[action] = 0.0


@cached_kernel
def _restrict(chances: Floats, eligible: Bools, limits: Limits) -> bool:
    """Move all probability to the eligible actions, mix in the floor, and say if it was valid."""
    total = kept = least = 0.0
    for action in range(len(chances)):
        total += chances[action]
        kept += chances[action] * eligible[action]
        least = min(least, chances[action])
    if not abs(total - 1) <= SUM_TOLERANCE or least < 0 or (limits.strict and kept < total):
        return False
    for action in range(len(chances)):
        chances[action] = chances[action] / kept if eligible[action] and kept > 0 else 0.0
    if kept == 0:
        add_evenly(eligible, 1.0, chances)
    if limits.floor:
        share = max(1 - limits.floor * count_eligible(eligible), 0.0)
        for action in range(len(chances)):
            chances[action] = share * chances[action] + limits.floor * eligible[action]
    return True


@cached_kernel
def _draw_floor(action: int, eligible: Bools, floor: float, rng: Generator) -> int:
    is_replaced = rng.random() < floor * count_eligible(eligible)
    return draw_evenly(eligible, rng) if is_replaced else action


@cached_kernel
def sample(chances: Floats, uniform: float) -> int:
    last_possible = 0
    for action in range(len(chances)):
        if chances[action] > 0:
            last_possible = action
            uniform -= chances[action]
            if uniform < 0:
                break
    return last_possible  # also when rounding leaves the total just short of the uniform


def play(
    learner: Learner,
    offers: Offers,
    payoffs: Payoffs,
    first_round: int,
    learning: bool,
    limits: Limits,
    queue: Queue | None,
    rng: Generator,
    record: bool,
    decisions: Decisions,
    chances: Floats | None,
    regrets: Floats,
) -> int:
    """Decide, earn and learn, round by round. `regrets` is cumulative within the block.

    In a replay, a row whose logged action is not the learner's is no round: its action is NO_DRAW.
    What serves a `queue` or `chances` of None is left uncompiled; the learner must then draw.
    """
    skipped, regret = 0, 0.0
    for row in range(len(regrets)):
        round_ = first_round + row - skipped if learning else first_round
        offer = offer_at(offers, row, round_)
        action, propensity = draw(learner, offer, rng), math.nan
        drawn = 0 <= action < len(offer.eligible) and offer.eligible[action]
        if drawn and limits.floor:
            action = _draw_floor(action, offer.eligible, limits.floor, rng)
        if chances is None:
            if not drawn:
                return row
        elif record or not drawn:  # finding them uses no randomness, so a log never changes a run
            out = chances[row if record else 0]
            _clear(out)
            probabilities(learner, offer, out)
            if not _restrict(out, offer.eligible, limits) or (drawn and out[action] == 0):
                return row
            if not drawn:
                action = sample(out, rng.random())
                propensity = out[action]
        if len(payoffs.logged) and action != payoffs.logged[row]:
            decisions.actions[row], decisions.rewards[row], skipped = NO_DRAW, 0.0, skipped + 1
            continue
        reward = payoffs.rewards[row, np.uintp(action)] + payoffs.noise[row]
        regret += payoffs.best[row] - payoffs.means[row, np.uintp(action)]
        decisions.actions[row], decisions.rewards[row], regrets[row] = action, reward, regret

        if not learning:
            continue
        if queue is None:
            update(learner, offer, action, reward, propensity)
            continue
        slots, (actions, rewards, propensities) = queue.batch + queue.delay, queue.decisions
        _enqueue(queue, round_ % slots, offer, action, reward, propensity)
        if (round_ + 1) % queue.batch == 0:
            for due in range(max(round_ + 1 - slots, 0), round_ + 1 - queue.delay):
                slot = due % slots
                if actions[slot] != NO_DRAW:  # a slot is empty for rounds from before a warm start
                    offer = offer_at(queue.offers, slot, due)
                    update(learner, offer, actions[slot], rewards[slot], propensities[slot])
    return FINE


@cached_kernel
def _enqueue(
    queue: Queue, slot: int, offer: Offer, action: int, reward: float, propensity: float
) -> None:
    offers, decisions = queue.offers, queue.decisions
    for i in range(len(offer.context)):
        offers.contexts[slot, i] = offer.context[i]
    for other in range(len(offer.eligible)):
        offers.eligible[slot, other] = offer.eligible[other]
        for i in range(offer.action_features.shape[1]):
            offers.action_features[slot, other, i] = offer.action_features[other, i]
    decisions.actions[slot], decisions.rewards[slot] = action, reward
    decisions.propensities[slot] = propensity


def teach(learner: Learner, offers: Offers, first_round: int, decisions: Decisions) -> int:
    """Learn from decisions that someone else made."""
    actions, rewards, propensities = decisions
    for row in range(len(actions)):
        offer = offer_at(offers, row, first_round + row)
        update(learner, offer, actions[row], rewards[row], propensities[row])
    return FINE


def survey(learner: Learner, offers: Offers, round_: int, limits: Limits, chances: Floats) -> int:
    """Find what the learner, as it stands, would do with each offer. `chances` holds zeros."""
    for row in range(len(chances)):
        offer = offer_at(offers, row, round_)
        probabilities(learner, offer, chances[row])
        if not _restrict(chances[row], offer.eligible, limits):
            return row
    return FINE

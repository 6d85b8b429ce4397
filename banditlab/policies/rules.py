"""Exploration rules: each turns any reward model into a learner."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.lanes import LANES, count_bits, larger, load, store
from banditlab.core.linalg import aligned_zeros
from banditlab.core.normals import fill_normal
from banditlab.core.steps import steps
from banditlab.policies import choice
from banditlab.policies.base import NO_DRAW, Offer
from banditlab.policies.model import (
    Model,
    UncertainModel,
    learn,
    predict,
    predict_with_bounds,
    width,
)
from banditlab.policies.quadrature import NODES, REACH, chances_of_being_largest


@inlined
def _scheduled(start: float, power: float, offer: Offer) -> float:
    return start * math.pow(offer.round + 1.0, power) if power else start


class Epsilon(NamedTuple):
    """The best prediction, or with chance epsilon / t^decay any eligible action."""

    model: Model
    epsilon: float
    decay: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        predict(self.model, offer)
        epsilon = _scheduled(self.epsilon, -self.decay, offer)
        choice.add_evenly(offer.eligible, epsilon, out)
        choice.add_to_best(self.model.means, offer.eligible, 1 - epsilon, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        if rng.random() < _scheduled(self.epsilon, -self.decay, offer):
            return choice.draw_evenly(offer.eligible, rng)
        predict(self.model, offer)
        return choice.draw_best(self.model.means, offer.eligible, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


class Boltzmann(NamedTuple):
    """Chances in proportion to exp(mean * t^decay / temperature)."""

    model: Model
    temperature: float
    decay: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        predict(self.model, offer)
        sharpness = _scheduled(1 / self.temperature, self.decay, offer)
        choice.write_softmax(self.model.means, offer.eligible, sharpness, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


class InverseGap(NamedTuple):
    """An action `gap` behind the best has chance 1 / (K + gamma * t^growth * gap)."""

    model: Model
    gamma: float
    growth: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        predict(self.model, offer)
        gamma = _scheduled(self.gamma, self.growth, offer)
        choice.write_inverse_gaps(self.model.means, offer.eligible, gamma, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


@inlined
def _score(rule: "UpperBound | Sampling", offer: Offer) -> int:
    """Write mean + alpha * bonus * width for actions that could be best, and less for others.

    Return the best, or NO_DRAW if there is a tie.
    """
    model, alpha, bonuses, guesses, scores, old_bounds = rule[:6]
    predict_with_bounds(model, offer)
    for start in steps(0, len(scores), LANES):
        means, bounds = load(model.means, start, LANES), load(model.bounds, start, LANES)
        reach = alpha * load(bonuses, start, LANES)
        store(scores, start, means + larger(0.0, reach * bounds))
        # Last round's bounds guess nearly as well, and the guess need not wait for their roots.
        store(guesses, start, means + 0.5 * reach * load(old_bounds, start, LANES))
        store(old_bounds, start, larger(0.0, bounds))  # an action that was absent may have had NaN
    # The most promising action goes first: its score then rules out most of the rest.
    first, _ = choice.leader(guesses, offer.eligible)
    least = model.means[first] - larger(0.0, -alpha * bonuses[first] * model.bounds[first])
    if choice.count_reaching(scores, least)[0] == 1:
        return first
    best = scores[first] = model.means[first] + alpha * bonuses[first] * width(model, offer, first)
    winner = first if best > -math.inf else NO_DRAW
    # Listing the rivals as bits spares a branch that the processor could not predict.
    for start in steps(0, len(scores), choice.WORD):
        rivals = choice.reaching(scores, start, best)
        if 0 <= first - start < choice.WORD:
            rivals &= ~(np.uint64(1) << np.uint64(first - start))
        while rivals:
            rival = start + count_bits(rivals)[1]
            rivals &= rivals - np.uint64(1)
            if offer.eligible[rival] and scores[rival] >= best:
                score = model.means[rival] + alpha * bonuses[rival] * width(model, offer, rival)
                winner = rival if score > best else NO_DRAW if score == best else winner
                scores[rival], best = score, larger(best, score)
    return winner


@inlined
def _draw_winner(rule: "UpperBound | Sampling", offer: Offer, rng: Generator) -> int:
    winner = _score(rule, offer)
    return choice.draw_best(rule.scores, offer.eligible, rng) if winner == NO_DRAW else winner


class UpperBound(NamedTuple):
    """The action whose mean plus `alpha` widths is largest."""

    model: UncertainModel
    alpha: float
    bonuses: Floats  # all one
    guesses: Floats
    scores: Floats
    old_bounds: Floats

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        _score(self, offer)
        choice.add_to_best(self.scores, offer.eligible, 1.0, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        return _draw_winner(self, offer, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


class Sampling(NamedTuple):
    """The action whose draw from N(mean, (alpha * width)^2) is largest, drawn independently."""

    model: UncertainModel
    alpha: float
    bonuses: Floats  # standard normal
    guesses: Floats
    scores: Floats
    old_bounds: Floats
    ratios: Floats

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        model, reach, deviations = self.model, REACH * self.alpha, self.guesses
        predict_with_bounds(model, offer)
        first, _ = choice.leader(model.means, offer.eligible)
        start = model.means[first] - reach * width(model, offer, first)
        for action in steps(0, len(out), 1):
            deviations[action] = math.nan
            if offer.eligible[action]:
                in_reach = model.means[action] + reach * model.bounds[action] >= start
                deviations[action] = self.alpha * width(model, offer, action) if in_reach else 0
        chances_of_being_largest(model.means, deviations, self.ratios, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        fill_normal(rng.random(), self.bonuses[: len(offer.eligible)])
        return _draw_winner(self, offer, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


def upper_bound(model: UncertainModel, alpha: float) -> UpperBound:
    bonuses, guesses, scores, old_bounds = aligned_zeros(4, len(model.means))
    bonuses[:] = 1.0
    return UpperBound(model, alpha, bonuses, guesses, scores, old_bounds)


def sampling(model: UncertainModel, alpha: float) -> Sampling:
    bonuses, guesses, scores, old_bounds = aligned_zeros(4, len(model.means))
    ratios = aligned_zeros(len(scores), NODES)
    return Sampling(model, alpha, bonuses, guesses, scores, old_bounds, ratios)

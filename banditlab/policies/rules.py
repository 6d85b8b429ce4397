"""Exploration rules: each turns any reward model into a learner."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import inlined, kernel, shared
from banditlab.core.lanes import count_bits, larger
from banditlab.core.linalg import aligned_zeros
from banditlab.core.normals import fill_normal
from banditlab.policies import choice
from banditlab.policies.base import Offer
from banditlab.policies.model import Model, UncertainModel, learn, predict, width, width_bound
from banditlab.policies.quadrature import REACH, chances_of_being_largest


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


@shared
def _score(model: UncertainModel, offer: Offer, alpha: float, bonuses: Floats, out: Floats) -> None:
    """Write mean + alpha * bonus * width for actions that could be best, and less for others."""
    predict(model, offer)
    for action in range(len(out)):
        most = alpha * larger(0.0, bonuses[action]) * width_bound(model, offer, action)
        out[action] = model.means[action] + most
    # The most promising action goes first: its score then rules out most of the rest.
    first, _ = choice.leader(out, offer.eligible)
    best = model.means[first] + alpha * bonuses[first] * width(model, offer, first)
    out[first] = best
    # Listing the rivals as bits spares a branch that the processor could not predict.
    for start in range(0, len(out), choice.WORD):
        rivals = choice.reaching(out, offer.eligible, start, best)
        while rivals:
            place = count_bits(rivals)[1] - 1
            rivals ^= np.uint64(1) << np.uint64(place)
            rival = start + place
            if rival != first and out[rival] >= best:
                bonus = alpha * bonuses[rival] * width(model, offer, rival)
                out[rival] = model.means[rival] + bonus
                best = larger(best, out[rival])


class UpperBound(NamedTuple):
    """The action whose mean plus `alpha` widths is largest."""

    model: UncertainModel
    alpha: float
    ones: Floats
    scores: Floats

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        _score(self.model, offer, self.alpha, self.ones, self.scores)
        choice.add_to_best(self.scores, offer.eligible, 1.0, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        _score(self.model, offer, self.alpha, self.ones, self.scores)
        return choice.draw_best(self.scores, offer.eligible, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


class Sampling(NamedTuple):
    """The action whose draw from N(mean, (alpha * width)^2) is largest, drawn independently."""

    model: UncertainModel
    alpha: float
    deviations: Floats
    scores: Floats

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        model, reach = self.model, REACH * self.alpha
        predict(model, offer)
        first, _ = choice.leader(model.means, offer.eligible)
        start = model.means[first] - reach * width(model, offer, first)
        for action in range(len(out)):
            self.deviations[action] = math.nan
            if offer.eligible[action]:
                in_reach = model.means[action] + reach * width_bound(model, offer, action) >= start
                self.deviations[action] = (
                    self.alpha * width(model, offer, action) if in_reach else 0
                )
        chances_of_being_largest(model.means, self.deviations, self.scores, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        fill_normal(rng, self.deviations)
        _score(self.model, offer, self.alpha, self.deviations, self.scores)
        return choice.draw_best(self.scores, offer.eligible, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


def upper_bound(model: UncertainModel, alpha: float, actions: int) -> UpperBound:
    return UpperBound(model, alpha, aligned_zeros(actions) + 1, aligned_zeros(actions))


def sampling(model: UncertainModel, alpha: float, actions: int) -> Sampling:
    return Sampling(model, alpha, aligned_zeros(actions), aligned_zeros(actions))

"""Exploration rules: each turns any reward model into a learner."""

import math
from typing import NamedTuple

from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel, shared
from banditlab.core.normals import fill_normal
from banditlab.policies import choice
from banditlab.policies.base import Offer, probabilities
from banditlab.policies.model import Model, UncertainModel, learn, predict, width, width_bound
from banditlab.policies.quadrature import REACH, chances_of_being_largest


class Epsilon(NamedTuple):
    """The best prediction, or with chance `epsilon` any eligible action."""

    model: Model
    epsilon: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        predict(self.model, offer)
        choice.add_evenly(offer.eligible, self.epsilon, out)
        choice.add_to_best(self.model.means, offer.eligible, 1 - self.epsilon, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        if rng.random() < self.epsilon:
            return choice.draw_evenly(offer.eligible, rng)
        predict(self.model, offer)
        return choice.draw_best(self.model.means, offer.eligible, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.model, offer, action, reward, 1.0)


@shared
def _score(model: UncertainModel, offer: Offer, alpha: float, bonuses: Floats, out: Floats) -> None:
    """Write mean + alpha * bonus * width for actions that could be best, and less for others."""
    predict(model, offer)
    for action in range(len(out)):
        most = alpha * max(bonuses[action], 0.0) * width_bound(model, offer, action)
        out[action] = model.means[action] + most
    # The most promising action goes first: its score then rules out most of the rest.
    first, _ = choice.leader(out, offer.eligible)
    best = model.means[first] + alpha * bonuses[first] * width(model, offer, first)
    out[first] = best
    for action in range(len(out)):
        if out[action] >= best and action != first and offer.eligible[action]:
            out[action] = model.means[action] + alpha * bonuses[action] * width(
                model, offer, action
            )
            best = max(best, out[action])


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


class Balanced(NamedTuple):
    """A rule whose model weighs each round by 1 / max(gamma, propensity).

    After Dimakopoulou, Zhou, Athey and Imbens (2019). It has no `draw`: it needs the propensity.
    """

    rule: Epsilon | UpperBound | Sampling
    gamma: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        probabilities(self.rule, offer, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.rule.model, offer, action, reward, 1 / max(self.gamma, propensity))

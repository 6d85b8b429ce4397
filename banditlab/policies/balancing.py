"""Rules whose model weighs each round by 1 / max(gamma, propensity).

After Dimakopoulou, Zhou, Athey and Imbens (2019).
"""

from typing import NamedTuple

from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.policies.base import Offer, draw, probabilities
from banditlab.policies.model import learn, predict
from banditlab.policies.ridge import Ridge, sigmoid
from banditlab.policies.rules import Sampling, UpperBound


class Balanced(NamedTuple):
    """Uses the true propensity, and so has no `draw`."""

    rule: Sampling
    gamma: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        probabilities(self.rule, offer, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        learn(self.rule.model, offer, action, reward, 1 / max(self.gamma, propensity))


class BalancedByHabit(NamedTuple):
    """For a rule that does not randomise: the propensity is estimated from its earlier choices."""

    rule: UpperBound
    gamma: float
    habits: Ridge  # for each action, a logistic regression of whether it was chosen

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        probabilities(self.rule, offer, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        return int(draw(self.rule, offer, rng))

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        predict(self.habits, offer)
        total = 0.0
        for other in range(len(offer.eligible)):
            if offer.eligible[other]:
                total += sigmoid(self.habits.means[other])
                learn(self.habits, offer, other, 1.0 if other == action else 0.0, 1.0)
        habit = sigmoid(self.habits.means[action]) / total if total > 0 else 1.0
        learn(self.rule.model, offer, action, reward, 1 / max(self.gamma, habit))

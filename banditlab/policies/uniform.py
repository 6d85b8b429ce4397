"""The policy that learns nothing."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.choice import add_evenly, draw_evenly


class Even(NamedTuple):
    actions: int

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        add_evenly(offer.eligible, 1.0, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        return draw_evenly(offer.eligible, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        pass


@dataclass(frozen=True)
class Uniform(Policy):
    """Every eligible action is equally likely."""

    def start(self, problem: Problem) -> Learner:
        return Even(problem.actions)

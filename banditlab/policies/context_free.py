"""The classic policies that ignore the context."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.core.linalg import aligned_zeros
from banditlab.core.settings import Positive, Range
from banditlab.policies import choice
from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.beta_quadrature import SCRATCH_COLUMNS, beta_chances_of_being_largest


class Tally(NamedTuple):
    plays: Floats
    totals: Floats
    scores: Floats
    alpha: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        spread = self.alpha * math.sqrt(2 * math.log(max(offer.round, 1)))
        for action in range(len(out)):
            plays = self.plays[action]
            bound = (self.totals[action] + spread * math.sqrt(plays)) / plays
            self.scores[action] = bound if plays else math.inf
        choice.add_to_best(self.scores, offer.eligible, 1.0, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        self.plays[action] += 1
        self.totals[action] += reward


@dataclass(frozen=True)
class UCB1(Policy):
    """Each action once, then the largest mean + alpha * sqrt(2 log(rounds) / plays)."""

    alpha: Positive = 1.0

    uses_context = False

    def start(self, problem: Problem) -> Learner:
        plays, totals, scores = aligned_zeros(3, problem.actions)
        return Tally(plays, totals, scores, self.alpha)


class Betas(NamedTuple):
    successes: Floats
    failures: Floats
    draws: Floats
    scratch: Floats

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        beta_chances_of_being_largest(
            self.successes, self.failures, offer.eligible, self.scratch, out
        )

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        draws = self.draws
        for action in range(len(draws)):
            draws[action] = rng.beta(self.successes[action], self.failures[action])
        return choice.draw_best(draws, offer.eligible, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        self.successes[action] += reward
        self.failures[action] += 1 - reward


@dataclass(frozen=True)
class BetaThompson(Policy):
    """The largest draw from each action's Beta posterior, which starts at the given counts."""

    successes: Annotated[float, Range(0.1)] = 1.0
    failures: Annotated[float, Range(0.1)] = 1.0

    needs_unit_rewards = True
    uses_context = False

    def start(self, problem: Problem) -> Learner:
        ones, scratch = np.ones(problem.actions), aligned_zeros(problem.actions, SCRATCH_COLUMNS)
        return Betas(self.successes * ones, self.failures * ones, 0 * ones, scratch)


class ExponentialWeights(NamedTuple):
    scores: Floats  # minus each action's estimated total loss
    rate: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        sharpness = self.rate * math.sqrt(math.log(len(out)) / (len(out) * (offer.round + 1)))
        choice.write_softmax(self.scores, offer.eligible, sharpness, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        self.scores[action] -= (1 - reward) / propensity


@dataclass(frozen=True)
class EXP3(Policy):
    """Exponential weights on inverse-propensity losses, with step rate * sqrt(log K / (K t))."""

    rate: Positive = 1.0

    needs_unit_rewards = needs_propensities = True
    uses_context = False

    def start(self, problem: Problem) -> Learner:
        return ExponentialWeights(aligned_zeros(problem.actions), self.rate)

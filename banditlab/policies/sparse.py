"""Policies for many features of which few matter."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from banditlab.core.arrays import Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.errors import InputError
from banditlab.core.linalg import aligned_zeros, dot, padded
from banditlab.core.settings import Count, Natural, NonNegative, Positive
from banditlab.policies import choice
from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.design import Design, design, write_rows
from banditlab.policies.lasso import Lassos, add_row, lassos


@inlined
def _rate(offer: Offer, features: int) -> float:
    """sqrt((log t + log d) / t), at which both policies' penalties fall."""
    return math.sqrt(math.log((offer.round + 1.0) * max(features, 1)) / (offer.round + 1))


class ForcedSampling(NamedTuple):
    screens: Lassos  # for each action, on its forced rounds
    fits: Lassos  # for each action, on all its rounds
    x: Floats  # 1, then the context
    scores: Floats
    forced: int
    margin: float
    screen_penalty: float
    penalty: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        due = _forced_action(self, offer)
        if due >= 0 and offer.eligible[due]:
            out[due] = 1.0
            return
        _read(self, offer)
        for action in range(len(out)):
            self.scores[action] = dot(self.screens.coefficients[action], self.x)
        least = self.scores[choice.leader(self.scores, offer.eligible)[0]] - self.margin / 2
        for action in range(len(out)):
            passes = self.scores[action] >= least
            self.scores[action] = (
                dot(self.fits.coefficients[action], self.x) if passes else -math.inf
            )
        choice.add_to_best(self.scores, offer.eligible, 1.0, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        _read(self, offer)
        if action == _forced_action(self, offer):
            add_row(self.screens, action, self.x, reward, self.screen_penalty)
        add_row(self.fits, action, self.x, reward, self.penalty * _rate(offer, len(offer.context)))


@inlined
def _read(learner: ForcedSampling, offer: Offer) -> None:
    learner.x[0] = 1.0
    for i in range(len(offer.context)):
        learner.x[i + 1] = offer.context[i]


@inlined
def _forced_action(learner: ForcedSampling, offer: Offer) -> int:
    """Rounds come in blocks of `forced` for each action. Blocks 0, 1, 3, 7, 15... are forced."""
    block, place = divmod(offer.round, learner.forced * len(offer.eligible))
    return -1 if block & (block + 1) else place // learner.forced


@dataclass(frozen=True)
class LassoBandit(Policy):
    """Bastani and Bayati's policy, with two Lasso regressions on the context for each action.

    One, on forced rounds alone, keeps the actions within `margin / 2` of the best. The other, on
    all rounds, chooses among them.
    """

    penalty: Positive = 0.05
    screen_penalty: Positive = 0.05
    margin: NonNegative = 5.0
    forced: Count = 1

    def start(self, problem: Problem) -> Learner:
        size = 1 + problem.features
        screens, fits = (lassos(problem.actions, size, unpenalised=1) for _ in range(2))
        x, scores = aligned_zeros(padded(size)), aligned_zeros(problem.actions)
        return ForcedSampling(
            screens, fits, x, scores, self.forced, self.margin, self.screen_penalty, self.penalty
        )


class AveragedLasso(NamedTuple):
    design: Design
    fit: Lassos
    average: Floats  # of the eligible actions' rows
    scores: Floats
    penalty: float
    exploration: float
    uniform_rounds: int
    clip: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        write_rows(self.design, offer, 0, len(out))
        for action in range(len(out)):
            self.scores[action] = dot(self.design.rows[action], self.fit.coefficients[0])
        epsilon = min(self.exploration * _rate(offer, self.design.size), 1.0)
        epsilon = 1.0 if offer.round < self.uniform_rounds else epsilon
        choice.add_evenly(offer.eligible, epsilon, out)
        choice.add_to_best(self.scores, offer.eligible, 1 - epsilon, out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        write_rows(self.design, offer, 0, len(offer.eligible))
        rows, coefficients = self.design.rows, self.fit.coefficients[0]
        share = 1 / choice.count_eligible(offer.eligible)
        for i in range(len(self.average)):
            self.average[i] = 0.0
        for other in range(len(rows)):
            if offer.eligible[other]:
                for i in range(len(self.average)):
                    self.average[i] += share * rows[other, i]
        error = reward - dot(rows[action], coefficients)
        pseudo_reward = dot(self.average, coefficients) + share * error / propensity
        clipped = min(max(pseudo_reward, -self.clip), self.clip)
        add_row(self.fit, 0, self.average, clipped, self.penalty * _rate(offer, self.design.size))


@dataclass(frozen=True)
class DRLasso(Policy):
    """Kim and Paik's (2019) doubly robust Lasso bandit.

    One Lasso regresses a doubly robust estimate of the actions' average reward on their average
    features. It can learn only along directions in which that average changes between rounds.
    """

    penalty: Positive = 0.5
    exploration: NonNegative = 1.0
    uniform_rounds: Natural = 10
    clip: Positive | None = 3.0
    interactions: bool = True

    needs_propensities = True

    def start(self, problem: Problem) -> Learner:
        if not problem.action_features:
            raise InputError(
                f"Policy {self.name!r} needs action features, and there are none here. "
                "Use lasso_bandit, or a world such as action_features."
            )
        rows = design(problem, intercept=True, interactions=self.interactions)
        average, scores = aligned_zeros(padded(rows.size)), aligned_zeros(problem.actions)
        schedule = self.penalty, self.exploration, self.uniform_rounds, self.clip or math.inf
        return AveragedLasso(rows, lassos(1, rows.size, unpenalised=1), average, scores, *schedule)

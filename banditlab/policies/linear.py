"""Policies over one ridge regression for each action."""

from dataclasses import KW_ONLY, dataclass

from banditlab.core.linalg import aligned_zeros
from banditlab.core.settings import NonNegative, Positive, PositiveProbability, Probability
from banditlab.policies.base import Learner, Policy, Problem
from banditlab.policies.ridge import Ridge, ridge
from banditlab.policies.rules import Balanced, Epsilon, Sampling, UpperBound


@dataclass(frozen=True)
class _OverRidge(Policy):
    _: KW_ONLY
    penalty: Positive = 1.0
    intercept: bool = True

    def model(self, problem: Problem) -> Ridge:
        return ridge(problem, self.penalty, self.intercept)


@dataclass(frozen=True)
class EpsilonGreedy(_OverRidge):
    """The best prediction, or with chance `epsilon` any eligible action."""

    epsilon: Probability = 0.05

    def start(self, problem: Problem) -> Learner:
        return Epsilon(self.model(problem), self.epsilon)


@dataclass(frozen=True)
class LinUCB(_OverRidge):
    """The largest x'theta + alpha * sqrt(x' B^-1 x). Li, Chu, Langford and Schapire (2010)."""

    alpha: NonNegative = 1.0

    def start(self, problem: Problem) -> Learner:
        ones, scores = aligned_zeros(problem.actions) + 1, aligned_zeros(problem.actions)
        return UpperBound(self.model(problem), self.alpha, ones, scores)


@dataclass(frozen=True)
class Thompson(_OverRidge):
    """The best action for coefficients drawn from N(theta, alpha^2 B^-1), action by action."""

    alpha: Positive = 1.0

    def start(self, problem: Problem) -> Learner:
        return self.rule(problem)

    def rule(self, problem: Problem) -> Sampling:
        deviations, scores = aligned_zeros(problem.actions), aligned_zeros(problem.actions)
        return Sampling(self.model(problem), self.alpha, deviations, scores)


@dataclass(frozen=True)
class BalancedThompson(Thompson):
    """Thompson sampling that weighs each round by 1 / max(gamma, propensity)."""

    gamma: PositiveProbability = 0.1

    def start(self, problem: Problem) -> Learner:
        return Balanced(self.rule(problem), self.gamma)

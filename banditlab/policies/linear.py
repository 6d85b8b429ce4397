"""Policies that are an exploration rule over a regression."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from banditlab.core.errors import InputError
from banditlab.core.settings import (
    Count,
    NonNegative,
    Positive,
    PositiveProbability,
    Probability,
    SettingError,
)
from banditlab.policies.balancing import Balanced, BalancedByHabit
from banditlab.policies.base import Learner, Policy, Problem
from banditlab.policies.design import design
from banditlab.policies.model import Model, UncertainModel
from banditlab.policies.refitted import Refitted
from banditlab.policies.ridge import ridge
from banditlab.policies.rules import Boltzmann, Epsilon, InverseGap, sampling, upper_bound
from banditlab.policies.shared_ridge import shared_ridge
from banditlab.policies.window import window


@dataclass(frozen=True)
class _OverRidge(Policy):
    """One regression on the context for each action, or with `shared` one on actions' features."""

    _: KW_ONLY
    penalty: Positive = 1.0
    intercept: bool = True
    shared: bool = False
    interactions: bool = True  # whether a shared model crosses those features with the context
    window: Count | None = None  # how many of the latest rounds are remembered

    logistic: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window and self.logistic:
            raise SettingError("window must be null: a logistic model cannot take a round back.")

    def model(self, problem: Problem) -> UncertainModel:
        model: UncertainModel
        if self.shared:
            rows = design(problem, self.intercept, self.interactions)
            model = shared_ridge(rows, self.penalty, self.logistic)
        else:
            model = ridge(problem, self.penalty, self.intercept, self.logistic)
        return window(model, problem, self.window) if self.window else model


@dataclass(frozen=True)
class _OverAnyModel(_OverRidge):
    """These rules need no widths, so a scikit-learn `regressor` can take the ridge's place."""

    _: KW_ONLY
    regressor: Any = field(default=None, hash=False)
    refit: Count = 100  # the fewest rounds between the regressor's fits

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.regressor is None:
            return
        if isinstance(self.regressor, type) or not hasattr(self.regressor, "get_params"):
            raise SettingError(
                f"regressor must be a scikit-learn estimator, not {self.regressor!r}."
            )
        if self.window:
            raise InputError("window applies to the ridge model only. Drop it, or the regressor.")

    def predictor(self, problem: Problem) -> Model:
        if self.regressor is None:
            return self.model(problem)
        return Refitted(self.regressor, problem, self.refit, self.shared)


@dataclass(frozen=True)
class Greedy(_OverAnyModel):
    """Always the best prediction."""

    def start(self, problem: Problem) -> Learner:
        return Epsilon(self.predictor(problem), 0.0, 0.0)


@dataclass(frozen=True)
class EpsilonGreedy(_OverAnyModel):
    """The best prediction, or in round t with chance epsilon / t^decay any eligible action."""

    epsilon: Probability = 0.05
    decay: NonNegative = 0.0

    def start(self, problem: Problem) -> Learner:
        return Epsilon(self.predictor(problem), self.epsilon, self.decay)


@dataclass(frozen=True)
class Softmax(_OverAnyModel):
    """Chances in proportion to exp(prediction / T), where T is temperature / t^decay."""

    temperature: Positive = 0.1
    decay: Probability = 0.0

    def start(self, problem: Problem) -> Learner:
        return Boltzmann(self.predictor(problem), self.temperature, self.decay)


@dataclass(frozen=True)
class SquareCB(_OverAnyModel):
    """An action `gap` behind the best has chance 1 / (K + gamma * t^growth * gap) in round t."""

    gamma: NonNegative = 10.0
    growth: Probability = 0.5

    def start(self, problem: Problem) -> Learner:
        return InverseGap(self.predictor(problem), self.gamma, self.growth)


@dataclass(frozen=True)
class LinUCB(_OverRidge):
    """The largest x'theta + alpha * sqrt(x' B^-1 x). Li, Chu, Langford and Schapire (2010)."""

    alpha: NonNegative = 1.0

    def start(self, problem: Problem) -> Learner:
        return upper_bound(self.model(problem), self.alpha)


@dataclass(frozen=True)
class Thompson(_OverRidge):
    """The best action for coefficients drawn from N(theta, alpha^2 B^-1), action by action."""

    alpha: Positive = 1.0

    def start(self, problem: Problem) -> Learner:
        return sampling(self.model(problem), self.alpha)


@dataclass(frozen=True)
class LogisticUCB(LinUCB):
    """LinUCB on the log-odds of a click, with a Laplace posterior that is updated each round."""

    logistic = needs_unit_rewards = True


@dataclass(frozen=True)
class LogisticThompson(Thompson):
    """Thompson sampling on the log-odds of a click, from the same posterior as `LogisticUCB`."""

    logistic = needs_unit_rewards = True


@dataclass(frozen=True)
class BalancedThompson(Thompson):
    """Thompson sampling that weighs each round by 1 / max(gamma, propensity)."""

    gamma: PositiveProbability = 0.1

    needs_propensities = True

    def start(self, problem: Problem) -> Learner:
        return Balanced(sampling(self.model(problem), self.alpha), self.gamma)


@dataclass(frozen=True)
class BalancedLinUCB(LinUCB):
    """LinUCB that weighs each round by 1 / max(gamma, the estimated propensity of its choice)."""

    gamma: PositiveProbability = 0.1

    def start(self, problem: Problem) -> Learner:
        rule = upper_bound(self.model(problem), self.alpha)
        return BalancedByHabit(rule, self.gamma, ridge(problem, 1.0, intercept=True, logistic=True))

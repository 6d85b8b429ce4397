"""Worlds whose rewards depend on a linear score of a Gaussian context."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel
from banditlab.core.lanes import TILE, load_over, spread, store
from banditlab.core.linalg import padded
from banditlab.core.normals import normals
from banditlab.core.products import RightFactor
from banditlab.core.series import exp
from banditlab.core.settings import Count, Natural, NonNegative, Probability, SettingError
from banditlab.core.steps import steps
from banditlab.environments.base import Actions, Block, Features
from banditlab.environments.synthetic import Noisy, Scorer, Synthetic


def _coefficients(truth: Generator, rows: int, columns: int, relevant: int | None) -> Floats:
    """Scaled so that a score has variance one. All but `relevant` of the rows are zero."""
    coefficients = truth.normal(0, (relevant or rows) ** -0.5, (rows, columns))
    if relevant:
        coefficients[truth.permutation(rows)[relevant:]] = 0.0
    return coefficients


def _check_relevant(relevant: int | None, features: int) -> None:
    if relevant and relevant > features:
        raise SettingError(f"relevant must be at most the {features:,} features, not {relevant:,}.")


@dataclass(frozen=True)
class _Scored(Synthetic):
    actions: Actions = 10
    features: Features = 10
    relevant: Count | None = field(default=None, kw_only=True)  # features that matter, if not all

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_relevant(self.relevant, self.features)

    def coefficients(self, truth: Generator) -> Floats:
        """Features x actions."""
        return _coefficients(truth, self.features, self.actions, self.relevant)

    def scorer(self, truth: Generator, rng: Generator) -> Scorer:
        coefficients = self.coefficients(truth)
        factor = RightFactor(coefficients)

        def score(rounds: range) -> Block:
            contexts = normals(rng, len(rounds), len(coefficients))
            return Block(contexts, factor.after(contexts))

        return score


@dataclass(frozen=True)
class Linear(_Scored, Noisy):
    """The reward is the action's score plus Gaussian noise of deviation `noise`."""


@dataclass(frozen=True)
class Logistic(_Scored):
    """The reward is a click, with log-odds `offset + signal * score`."""

    signal: NonNegative = 1.0
    offset: float = 0.0

    def pay(self, scored: Block, rng: Generator) -> Block:
        scores = np.asarray(scored.means, float)
        room, clicks = np.empty(padded(scores.size, TILE)), np.empty(scores.shape)
        _sigmoids(scores.ravel(), self.signal, self.offset, room)
        chances = room[: scores.size].reshape(scores.shape)
        _click(chances, rng.random(len(chances)), clicks)
        return replace(scored, means=chances, rewards=clicks)


@cached_kernel
def _sigmoids(scores: Floats, signal: float, offset: float, out: Floats) -> None:
    """NumPy's `exp` would be most of a fast round."""
    for start in steps(0, len(scores), TILE):
        part = load_over(scores, start, len(scores) - start, spread(0.0, TILE))
        store(out, start, 1.0 / (1.0 + exp(-signal * part - offset)))


@cached_kernel
def _click(chances: Floats, uniforms: Floats, clicks: Floats) -> None:
    """See which actions would get a click."""
    for row in range(len(chances)):
        for action in range(chances.shape[1]):
            clicks[row, action] = uniforms[row] < chances[row, action]


@dataclass(frozen=True)
class Revenue(Logistic):
    """A click, times a log-normal amount of mean `amount` whose log has deviation `spread`."""

    offset: float = -3.0
    amount: NonNegative = 20.0
    spread: NonNegative = 1.0

    def pay(self, scored: Block, rng: Generator) -> Block:
        clicks = super().pay(scored, rng)
        amounts = self.amount * rng.lognormal(-(self.spread**2) / 2, self.spread, len(clicks.means))
        rewards = amounts[:, None] * np.asarray(clicks.rewards)
        return replace(clicks, means=self.amount * clicks.means, rewards=rewards)


@dataclass(frozen=True)
class Confounded(Linear):
    """One more feature moves each action's score, with deviation `confounding`.

    Whatever plays this world sees that feature, but the log leaves it out.
    """

    actions: Actions = 3
    features: Features = 5
    confounding: NonNegative = 1.0

    def coefficients(self, truth: Generator) -> Floats:
        # Evenly spaced, so that no draw of the world happens to have little confounding.
        effects = np.linspace(-1, 1, self.actions)
        return np.vstack([super().coefficients(truth), self.confounding * effects / effects.std()])

    def hidden_features(self) -> int:
        return 1


@dataclass(frozen=True)
class Drifting(Linear):
    """Every `period` rounds the coefficients are unrelated to the last: gradually, or at a stroke.

    With no period they stay as they began.
    """

    period: Count | None = 2_500
    abrupt: bool = False

    def scorer(self, truth: Generator, rng: Generator) -> Scorer:
        period = self.period
        if period is None:
            return super().scorer(truth, rng)
        ends = [self.coefficients(truth), self.coefficients(truth)]

        def score(rounds: range) -> Block:
            contexts, scores = normals(rng, len(rounds), self.features), []
            turns = range(period - rounds.start % period, len(rounds), period)
            for first, part in zip([0, *turns], np.split(contexts, turns), strict=True):
                since = rounds[first] % period
                if rounds[first] and not since:
                    ends[:] = ends[1], self.coefficients(truth)
                # A quarter turn from one end to the other keeps the scores' variance the same.
                shares = (since + np.arange(len(part))[:, None]) / period
                angle = 0.0 if self.abrupt else shares * math.pi / 2
                scores.append(np.cos(angle) * (part @ ends[0]) + np.sin(angle) * (part @ ends[1]))
            return Block(contexts, np.concatenate(scores))

        return score

    def for_study(self) -> Self:
        return replace(self, period=None)


@dataclass(frozen=True)
class ActionFeatures(Noisy):
    """Actions have fresh Gaussian features z in every round, and the score is z' W (1, context).

    `correlation` is that between two actions' values of one feature.
    """

    actions: Actions = 10
    action_features: Features = 10
    features: Natural = 0
    relevant: Count | None = None  # how many of the action features matter, if not all
    correlation: Probability = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_relevant(self.relevant, self.action_features)

    def scorer(self, truth: Generator, rng: Generator) -> Scorer:
        terms = 1 + self.features
        weights = _coefficients(truth, self.action_features, terms, self.relevant) / terms**0.5

        def score(rounds: range) -> Block:
            contexts = normals(rng, len(rounds), self.features)
            features = normals(rng, len(rounds), self.actions, self.action_features)
            if self.correlation:
                features *= (1 - self.correlation) ** 0.5
                features += self.correlation**0.5 * normals(rng, *features[:, :1].shape)
            slopes = weights[:, 0] + contexts @ weights[:, 1:].T
            scores = np.einsum("taf,tf->ta", features, slopes)
            return Block(contexts, scores, action_features=features)

        return score

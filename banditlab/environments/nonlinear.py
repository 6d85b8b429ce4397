"""Worlds in which a linear model is wrong."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from banditlab.core.normals import normals
from banditlab.core.settings import NonNegative, Positive, Probability
from banditlab.environments.base import Actions, Block, Features
from banditlab.environments.synthetic import Noisy, Scorer

WAVES = 32
NARROW = -1.15, -0.85


@dataclass(frozen=True)
class Nonlinear(Noisy):
    """Each action's score is a smooth random function of a Gaussian context: a sum of waves.

    Scores have variance one, and correlation exp(-d^2 / 2) between contexts that are
    d * length * sqrt(features) apart.
    """

    actions: Actions = 5
    features: Features = 4
    length: Positive = 0.7

    def scorer(self, truth: Generator, rng: Generator) -> Scorer:
        frequencies = truth.normal(0, self.features**-0.5 / self.length, (self.features, WAVES))
        phases = truth.uniform(0, 2 * math.pi, WAVES)
        heights = truth.normal(0, math.sqrt(2 / WAVES), (WAVES, self.actions))

        def score(rounds: range) -> Block:
            contexts = normals(rng, len(rounds), self.features)
            return Block(contexts, np.cos(contexts @ frequencies + phases) @ heights)

        return score


@dataclass(frozen=True)
class Quadratic(Noisy):
    """Three actions pay z, 1 and 2 - z, where z = |x + 1|^2 / 2 and x is Gaussian in the plane.

    With `squares`, the context holds those of x as well, which makes a linear model right. A warm
    start sees only a small patch around (-1, -1), where the last action is best.
    """

    squares: bool = False
    narrow: bool = False  # whether every round comes from that patch
    _: KW_ONLY
    noise: NonNegative = 0.1

    def scorer(self, truth: Generator, rng: Generator) -> Scorer:
        def score(rounds: range) -> Block:
            shape = len(rounds), 2
            x = rng.uniform(*NARROW, shape) if self.narrow else normals(rng, *shape)
            z = ((x + 1) ** 2).sum(axis=1) / 2
            contexts = np.hstack([x, x**2]) if self.squares else x
            return Block(contexts, np.column_stack([z, np.ones_like(z), 2 - z]))

        return score

    def for_warm_start(self) -> Self:
        return replace(self, narrow=True)


@dataclass(frozen=True)
class Wheel(Noisy):
    """Contexts fill the unit disc. Action 0 always pays 1.2, and the other four pay 1.

    Beyond `radius`, one of those four pays `jackpot` in each quadrant. The thinner that rim, the
    more exploration it takes to find.
    """

    radius: Probability = 0.7
    jackpot: float = 50.0
    _: KW_ONLY
    noise: NonNegative = 0.01

    def scorer(self, truth: Generator, rng: Generator) -> Scorer:
        def score(rounds: range) -> Block:
            area, turn = rng.random((2, len(rounds)))
            angle, rim = 2 * math.pi * turn, area > self.radius**2
            scores = np.tile([1.2, 1.0, 1.0, 1.0, 1.0], (len(rounds), 1))
            scores[rim, 1 + (4 * turn[rim]).astype(int)] = self.jackpot
            return Block(np.sqrt(area)[:, None] * np.c_[np.cos(angle), np.sin(angle)], scores)

        return score

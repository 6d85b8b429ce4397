"""Worlds whose rewards depend on a linear score of a Gaussian context."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.normals import normals
from banditlab.core.settings import NonNegative
from banditlab.environments.base import Actions, Block, Environment, Features


@dataclass(frozen=True)
class _Scored(Environment):
    actions: Actions = 10
    features: Features = 10

    def coefficients(self, truth: Generator) -> Floats:
        """Features x actions, scaled so that a score has variance one."""
        return truth.normal(0, self.features**-0.5, (self.features, self.actions))


@dataclass(frozen=True)
class Linear(_Scored):
    """The reward is the action's score plus Gaussian noise of deviation `noise`."""

    noise: NonNegative = 0.5

    def blocks(self, truth: Generator, rng: Generator, sizes: Iterable[int]) -> Iterator[Block]:
        coefficients = self.coefficients(truth)
        context_rng, noise_rng = rng.spawn(2)
        for size in sizes:
            contexts = normals(context_rng, size, self.features)
            noise = self.noise * normals(noise_rng, size)
            yield Block(contexts, contexts @ coefficients, noise=noise)


@dataclass(frozen=True)
class Logistic(_Scored):
    """The reward is a click, with log-odds `offset + signal * score`."""

    signal: NonNegative = 1.0
    offset: float = 0.0

    def blocks(self, truth: Generator, rng: Generator, sizes: Iterable[int]) -> Iterator[Block]:
        coefficients = self.signal * self.coefficients(truth)
        context_rng, click_rng = rng.spawn(2)
        for size in sizes:
            contexts = normals(context_rng, size, self.features)
            with np.errstate(over="ignore"):
                means = 1 / (1 + np.exp(-self.offset - contexts @ coefficients))
            clicks = click_rng.random((size, 1)) < means
            yield Block(contexts, means, rewards=clicks.astype(float))

"""What synthetic worlds share: scores become rewards, for users and actions that come and go."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats
from banditlab.core.normals import normals
from banditlab.core.settings import Count, NonNegative, PositiveProbability
from banditlab.environments.base import Block, Environment

# From the rounds' numbers to their contexts, with each action's score in place of its mean.
Scorer = Callable[[range], Block]


@dataclass(frozen=True)
class Synthetic(Environment):
    """Each action is eligible with chance `availability`, and at least one always is.

    Each user stays for `visits` rounds. With more than one, users differ: each adds to every
    action's score a lasting taste of deviation `taste`, which no policy sees.
    """

    _: KW_ONLY
    availability: PositiveProbability = 1.0
    visits: Count = 1
    taste: NonNegative = 1.0

    @abstractmethod
    def scorer(self, truth: Generator, rng: Generator) -> Scorer: ...

    @abstractmethod
    def pay(self, scored: Block, rng: Generator) -> Block:
        """The block with its rewards, and with their expectations in place of the scores."""

    def blocks(self, truth: Generator, rng: Generator, sizes: Iterable[int]) -> Iterator[Block]:
        # Streams of their own leave the contexts and rewards the same with or without these two.
        are_used = self.visits > 1 or self.availability < 1
        user_rng, eligibility_rng = rng.spawn(2) if are_used else (rng, rng)
        score, tastes, start = self.scorer(truth, rng), np.empty((0, 0)), 0
        for size in sizes:
            block = score(range(start, start + size))
            if self.visits > 1:
                users = np.arange(start, start + size) // self.visits
                staying = list(tastes[-1:]) if start % self.visits else []
                arriving = users[-1] - users[0] + 1 - len(staying)
                tastes = np.vstack([*staying, normals(user_rng, arriving, block.means.shape[1])])
                scores = block.means + self.taste * tastes[users - users[0]]
                block = replace(block, means=scores, users=users)
            if self.availability < 1:
                block = replace(block, eligible=self._eligible(block.means, eligibility_rng))
            yield self.pay(block, rng)
            start += size

    def _eligible(self, scores: Floats, rng: Generator) -> Bools:
        draws = rng.random(scores.shape)
        eligible: Bools = draws <= np.maximum(self.availability, draws.min(axis=1, keepdims=True))
        return eligible


@dataclass(frozen=True)
class Noisy(Synthetic):
    """The reward is the action's score plus Gaussian noise of deviation `noise`."""

    _: KW_ONLY
    noise: NonNegative = 0.5

    def pay(self, scored: Block, rng: Generator) -> Block:
        return replace(scored, noise=self.noise * normals(rng, len(scored.means)))

"""Thompson sampling with an online bootstrap in place of a posterior."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.core.linalg import panel_places
from banditlab.core.settings import NonNegative, Positive, Range
from banditlab.policies import choice
from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.model import learn, predict
from banditlab.policies.ridge import Ridge, ridge


class Committee(NamedTuple):
    """A member picked at random decides. Each learns a round twice over or not at all."""

    model: Ridge  # its actions are those of the first member, then of the second, and so on
    members: int
    coin: NDArray[np.uint64]  # a linear congruential generator: `update` is given no other

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        predict(self.model, offer)
        for member in range(self.members):
            means = self.model.means[member * len(out) : (member + 1) * len(out)]
            choice.add_to_best(means, offer.eligible, 1 / self.members, out)

    @kernel
    def draw(self, offer: Offer, rng: Generator) -> int:
        predict(self.model, offer)
        start = int(rng.random() * self.members) * len(offer.eligible)
        means = self.model.means[start : start + len(offer.eligible)]
        return choice.draw_best(means, offer.eligible, rng)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        for member in range(self.members):
            self.coin[0] = self.coin[0] * np.uint64(6364136223846793005) + np.uint64(1)
            if self.coin[0] >> np.uint64(63):
                learn(self.model, offer, member * len(offer.eligible) + action, reward, 2.0)


@dataclass(frozen=True)
class BootstrapThompson(Policy):
    """`members` ridge regressions, each on its own resample of the rounds.

    Each is shrunk toward its own random coefficients, of deviation `prior / sqrt(penalty)`.
    Without them, members that have seen little would agree, and stop exploring.
    """

    members: Annotated[int, Range(1, 1000)] = 16
    prior: NonNegative = 1.0
    penalty: Positive = 1.0

    def start(self, problem: Problem) -> Learner:
        rng, columns = np.random.default_rng(problem.seed), self.members * problem.actions
        model = ridge(replace(problem, actions=columns), self.penalty, intercept=True)
        starts = rng.normal(0, self.prior / self.penalty**0.5, (model.size, columns))
        model.coefficients[panel_places(columns, model.size)] = starts.T
        return Committee(model, self.members, rng.integers(2**64, size=1, dtype=np.uint64))

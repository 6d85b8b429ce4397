"""EXP3 as a user would write it: with Numba's own decorator, and without."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

import banditlab as bl


class Compiled(NamedTuple):
    losses: np.ndarray

    @numba.njit
    def probabilities(self, offer, out):
        step = np.sqrt(np.log(len(out)) / (len(out) * (offer.round + 1)))
        out[:] = np.exp(step * (self.losses.min() - self.losses)) * offer.eligible
        out /= out.sum()

    @numba.njit
    def update(self, offer, action, reward, propensity):
        self.losses[action] += (1 - reward) / propensity


class Plain(Compiled):
    probabilities = Compiled.probabilities.py_func
    update = Compiled.update.py_func


@dataclass(frozen=True)
class OwnEXP3(bl.policies.Policy):
    compiled: bool = True

    def start(self, problem):
        return (Compiled if self.compiled else Plain)(np.zeros(problem.actions))

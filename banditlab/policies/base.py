"""What a policy is: settings, and a learner that gives probabilities and takes updates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol

from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import kernel, method
from banditlab.core.settings import Named, Probability

NO_DRAW = -1


@dataclass(frozen=True)
class Problem:
    """The sizes that a learner must be ready for."""

    actions: int
    features: int
    action_features: int = 0
    seed: int = field(default=0, compare=False, repr=False)  # for randomness outside `draw`

    @property
    def cells(self) -> int:
        """About how many numbers one round takes."""
        return self.features + self.actions * (1 + self.action_features)


class Offer(NamedTuple):
    """What a learner sees of one round. The arrays are the loop's: read them, keep only copies."""

    context: Floats  # features
    action_features: Floats  # actions x action features
    eligible: Bools  # actions
    round: int  # from 0


class Learner(Protocol):
    """The state of one run of a policy.

    Any object with these methods will do. A named tuple of arrays and numbers whose methods are
    compiled with Numba runs inside the compiled loop. It may add `draw(offer, rng) -> action` if
    that is faster than finding the probabilities; `update` is then given NaN for the propensity.
    """

    def probabilities(self, offer: Offer, out: Floats) -> None:
        """Write each action's probability to `out`, which starts as zeros. Learn nothing here."""

    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        """Learn from one round."""


@dataclass(frozen=True)
class Policy(Named, ABC):
    """Subclass this as a frozen dataclass of hyperparameters, and write `start`.

    With a `floor`, the loop mixes in just enough uniform play to give every eligible action that
    probability.
    """

    floor: Probability = field(default=0.0, kw_only=True)

    needs_unit_rewards: ClassVar[bool] = False  # whether a reward outside [0, 1] is an error
    needs_propensities: ClassVar[bool] = False  # whether a log without them is an error
    uses_context: ClassVar[bool] = True  # whether it is a mistake to fit it on a log with none

    @abstractmethod
    def start(self, problem: Problem) -> Learner:
        """A learner that has seen nothing."""


@kernel
def _no_draw(learner: Learner, offer: Offer, rng: Generator) -> int:
    return NO_DRAW


# Kernels call a learner's methods through these.
probabilities = method("probabilities")
draw = method("draw", default=_no_draw)
update = method("update")

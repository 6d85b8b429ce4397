"""What an environment is: a source of rounds whose expected rewards are known."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.settings import Range, Settings

Actions = Annotated[int, Range(2, 100_000)]
Features = Annotated[int, Range(1, 10_000)]


@dataclass(frozen=True)
class Block:
    """A run of rounds. Playing action a in round t pays `rewards[t, a] + noise[t]`."""

    contexts: Floats  # rounds x features
    means: Floats  # rounds x actions: the expected rewards, which no policy sees
    rewards: Floats | None = None  # rounds x actions; the means if absent
    noise: Floats | None = None  # rounds
    eligible: Bools | None = None  # rounds x actions; all if absent
    action_features: Floats | None = None  # rounds x actions x m, or actions x m if they are fixed
    users: Ints | None = None  # rounds


@dataclass(frozen=True)
class Environment(Settings, ABC):
    """Subclass this as a frozen dataclass of settings, and write `blocks`."""

    @abstractmethod
    def blocks(self, truth: Generator, rng: Generator, sizes: Iterable[int]) -> Iterator[Block]:
        """Yield one block for each size.

        Draw what makes this world (its coefficients) from `truth`, and the rounds from `rng`:
        a study draws many logs from one world.
        """

    def action_ids(self) -> Sequence[str] | None:
        """What logs call the actions, if not 0, 1, 2 and so on."""
        return None

    def feature_names(self) -> Sequence[str] | None:
        """What logs call the features, if not x0, x1, x2 and so on."""
        return None

    def hidden_features(self) -> int:
        """How many of the context's last columns a playing policy sees but its log leaves out."""
        return 0

    def for_study(self) -> Self:
        """This world with rounds (or users) that are independent draws, as intervals assume."""
        return self

    def for_warm_start(self) -> Self:
        """This world as it was before the first round."""
        return self.for_study()

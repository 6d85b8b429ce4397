"""Worlds that come with their own logger and target, for what the round loop cannot play.

Each has a finite set of contexts, so its true value is an exact sum.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, softmax

from banditlab.core.arrays import Floats, Ints
from banditlab.core.parallel import stream
from banditlab.core.settings import NonNegative, Positive, Range, SettingError, Settings

CONTEXTS, FEATURES = 60, 3
MOST_SLATES = 20_000
WORLD, ROWS = range(2)  # the random streams


def draw_from(rng: Generator, chances: Floats, kinds: Ints) -> Ints:
    """For each of `kinds`, a column drawn from that row of `chances`."""
    width = chances.shape[1]
    found = np.searchsorted(chances.cumsum(), kinds + rng.random(len(kinds)), side="right")
    return np.asarray((found - kinds * width).clip(0, width - 1))


@dataclass(frozen=True)
class Scenario(Settings, ABC):
    """`seed` picks the world, and `draw` one of its logs."""

    setting: ClassVar[str]

    @abstractmethod
    def table(self, rows: int, seed: int = 0, draw: int = 0) -> pd.DataFrame:
        """A log of `rows` decisions, with the target's columns."""

    @abstractmethod
    def true_value(self, seed: int = 0) -> float:
        """The target's expected reward."""


def _context_columns(contexts: Floats) -> dict[str, Floats]:
    return {f"x{index}": column for index, column in enumerate(contexts.T)}


class _SlateWorld(NamedTuple):
    contexts: Floats
    slates: Ints  # every slate, one column a slot
    clicks: Floats  # contexts x slates x slots
    logger: Floats  # contexts x items
    target: Floats


@dataclass(frozen=True)
class Slates(Scenario):
    """Both policies fill the slots from the top, by a softmax over the items.

    A slot's click depends on its own item, and with `interaction` on the items above it or on
    all the others. With `repeats` an item can come again, so the slots are filled independently.
    """

    setting = "slates"

    items: Annotated[int, Range(2, 100)] = 6
    slots: Annotated[int, Range(1, 10)] = 3
    interaction: Literal["none", "above", "all"] = "above"
    strength: NonNegative = 1.0
    repeats: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.items**self.slots > MOST_SLATES:
            raise SettingError(f"items to the power of slots must be at most {MOST_SLATES:,}.")
        if self.slots > self.items and not self.repeats:
            raise SettingError("slots must be at most items, unless repeats=true.")

    def _world(self, seed: int) -> _SlateWorld:
        rng = stream(seed, WORLD)
        contexts = rng.normal(size=(CONTEXTS, FEATURES))
        appeal, other = contexts @ rng.normal(size=(2, FEATURES, self.items)) / FEATURES**0.5
        slates = np.array(list(product(range(self.items), repeat=self.slots)))
        if not self.repeats:
            slates = slates[(np.diff(np.sort(slates), axis=1) > 0).all(axis=1)]
        above = np.triu(np.ones((self.slots, self.slots)), 1)
        rivals = {"none": 0 * above, "above": above, "all": above + above.T}[self.interaction]
        shown = appeal[:, slates]
        # An appealing rival takes clicks away, and lower slots are looked at less.
        clicks = expit(shown - self.strength * shown @ rivals / 2) / np.sqrt(
            1 + np.arange(self.slots)
        )
        return _SlateWorld(
            contexts, slates, clicks, softmax(other / 2, axis=1), softmax(appeal, axis=1)
        )

    def _conditionals(self, first: Floats, slates: Ints) -> Floats:
        """Each item's probability in each slot, given the items above: rows x slots x items."""
        chances = first[:, None].repeat(self.slots, axis=1)
        if not self.repeats:
            for slot in range(1, self.slots):
                chances[np.arange(len(slates)), slot:, slates[:, slot - 1]] = 0.0
            chances /= chances.sum(axis=2, keepdims=True)
        return chances

    def _joint(self, first: Floats, slates: Ints) -> Floats:
        """Each slate's probability in each context."""
        own = first[:, slates]
        left = 1.0 if self.repeats else 1 - (own.cumsum(axis=2) - own)
        return np.asarray((own / left).prod(axis=2))

    def true_value(self, seed: int = 0) -> float:
        world = self._world(seed)
        values = self._joint(world.target, world.slates) * world.clicks.sum(axis=2)
        return float(values.sum(axis=1).mean())

    def table(self, rows: int, seed: int = 0, draw: int = 0) -> pd.DataFrame:
        world, rng = self._world(seed), stream(seed, ROWS, rows, draw)
        joints = [self._joint(first, world.slates) for first in (world.logger, world.target)]
        kinds = rng.integers(CONTEXTS, size=rows)
        picks = draw_from(rng, joints[0], kinds)
        slates, slots = world.slates[picks], np.arange(self.slots)
        shown = np.eye(self.items)[world.slates]
        marginals = [np.tensordot(j, shown, 1)[kinds[:, None], slots, slates] for j in joints]
        logger, target = (
            self._conditionals(first[kinds], slates).reshape(-1, self.items)
            for first in (world.logger, world.target)
        )
        clicks = rng.random(slates.shape) < world.clicks[kinds, picks]
        return pd.DataFrame(
            {
                "slate_id": np.repeat(np.arange(rows), self.slots),
                "position": np.tile(slots + 1, rows),
                **_context_columns(world.contexts[np.repeat(kinds, self.slots)]),
                "action": slates.ravel(),
                "reward": clicks.ravel().astype(int),
                "propensity": logger[np.arange(slates.size), slates.ravel()],
                "marginal_propensity": marginals[0].ravel(),
                "marginal_target": marginals[1].ravel(),
                **{f"target_{item}": column for item, column in enumerate(target.T)},
            },
            copy=False,
        )


@dataclass(frozen=True)
class ContinuousPrices(Scenario):
    """A customer buys with a chance that falls with the price, and the reward is the price paid.

    The logger's price is normal around 10 with deviation `spread`. The target moves from 10 by
    `personalisation` for each unit by which the customer's willingness to pay does.
    """

    setting = "continuous"

    spread: Positive = 2.0
    personalisation: float = 0.7

    def _world(self, seed: int) -> tuple[Floats, Floats, Floats]:
        rng = stream(seed, WORLD)
        contexts, slopes = rng.normal(size=(CONTEXTS, FEATURES)), rng.normal(size=FEATURES)
        extra = 1.5 * contexts @ slopes / np.linalg.norm(slopes)
        return contexts, 11.5 + extra, 10 + self.personalisation * extra

    def true_value(self, seed: int = 0) -> float:
        _, willing, target = self._world(seed)
        return float(np.mean(target * expit(willing - target)))

    def table(self, rows: int, seed: int = 0, draw: int = 0) -> pd.DataFrame:
        (contexts, willing, target), rng = self._world(seed), stream(seed, ROWS, rows, draw)
        kinds, steps = rng.integers(CONTEXTS, size=rows), rng.normal(size=rows)
        price = 10 + self.spread * steps
        return pd.DataFrame(
            {
                **_context_columns(contexts[kinds]),
                "action": price,
                "reward": price * (rng.random(rows) < expit(willing[kinds] - price)),
                "propensity": np.exp(-(steps**2) / 2) / (self.spread * np.sqrt(2 * np.pi)),
                "target_action": target[kinds],
            }
        )

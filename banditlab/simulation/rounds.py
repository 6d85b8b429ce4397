"""An environment's blocks, checked and laid out for the loops."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import cached_kernel
from banditlab.core.errors import InputError
from banditlab.environments import Block, Environment
from banditlab.policies import Problem
from banditlab.policies.choice import top_score
from banditlab.simulation.loops import Offers, Payoffs

FIRST_BLOCK = 64  # rounds; the shape of the world is unknown until a block has been seen
BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Rounds:
    """A block, ready to be played."""

    block: Block
    offers: Offers
    payoffs: Payoffs

    def __len__(self) -> int:
        return len(self.offers.contexts)


def draw_rounds(
    environment: Environment,
    truth: Generator,
    rng: Generator,
    count: int,
    expected: Problem | None = None,
) -> Iterator[Rounds]:
    """`count` rounds, in blocks small enough to keep memory flat."""
    # Once glibc has freed an array this large it keeps the blocks' memory, and stops paying for
    # fresh pages in every block, which was a quarter of a small round.
    np.empty(8 * BLOCK_CELLS)
    done, size = 0, min(_block_size(expected) if expected else FIRST_BLOCK, count)

    def sizes() -> Iterator[int]:
        while size:
            yield size

    for block in environment.blocks(truth, rng, sizes()):
        rounds = _lay_out(block, size, type(environment).__name__)
        yield rounds
        done += size
        expected = expected or problem_of(rounds.offers)
        size = min(_block_size(expected), count - done)
        if not size:
            return
    raise InputError(f"{type(environment).__name__} stopped after {done:,} of {count:,} rounds.")


def _block_size(problem: Problem) -> int:
    return max(FIRST_BLOCK, BLOCK_CELLS // problem.cells)


def problem_of(offers: Offers) -> Problem:
    _, actions, action_features = offers.action_features.shape
    return Problem(actions, offers.contexts.shape[1], action_features)


def make_offers(
    actions: int, contexts: Floats, action_features: Floats | None, eligible: Bools | None
) -> Offers:
    features = np.empty((1, actions, 0)) if action_features is None else _plain(action_features)
    return Offers(
        _plain(contexts),
        features if features.ndim == 3 else features[None],
        np.ones((1, actions), bool) if eligible is None else _plain(eligible, bool),
    )


def _plain(array: Any, dtype: type = float) -> NDArray[Any]:
    """One array type for Numba, so that each loop is compiled once."""
    plain: NDArray[Any] = np.ascontiguousarray(array, dtype)
    return plain if plain.flags.writeable else plain.copy()


def _lay_out(block: Block, size: int, world: str) -> Rounds:
    means = _plain(block.means)
    actions = means.shape[-1]
    offers = make_offers(actions, block.contexts, block.action_features, block.eligible)
    rewards = means if block.rewards is None else _plain(block.rewards)
    noise = np.zeros(size) if block.noise is None else _plain(block.noise)
    # Compiled loops check no bounds, so a wrong shape must stop here.
    for name, shape, allowed in (
        ("contexts", offers.contexts.shape, [(size, offers.contexts.shape[-1])]),
        ("means", means.shape, [(size, actions)]),
        ("rewards", rewards.shape, [(size, actions)]),
        ("noise", noise.shape, [(size,)]),
        ("eligible", offers.eligible.shape, [(size, actions), (1, actions)]),
        ("action_features", offers.action_features.shape[:-1], [(size, actions), (1, actions)]),
    ):
        if shape not in allowed:
            raise InputError(f"{world} gave {name} of shape {shape} where {allowed[0]} was due.")
    best = np.empty(size)
    offered = means if block.eligible is None else np.where(offers.eligible, means, -np.inf)
    if not _find_best(offered, noise, best):
        raise InputError(f"{world} gave a round with no eligible action, or a reward of NaN.")
    return Rounds(block, offers, Payoffs(means, best, rewards, noise))


@cached_kernel
def _find_best(means: Floats, noise: Floats, out: Floats) -> bool:
    """Write each round's best mean, and say whether those and the noise are all finite."""
    total = 0.0
    for row in range(len(means)):
        out[row] = top_score(means[row])
        total += out[row] + noise[row]
    return math.isfinite(total)

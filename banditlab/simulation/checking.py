"""The rules that every policy must keep, as checks that anyone can run."""

import pickle
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import bdtr, bdtrc

from banditlab.core.errors import InputError
from banditlab.core.parallel import stream
from banditlab.environments import Block, Environment
from banditlab.policies import Policy
from banditlab.simulation.loops import Offers, Payoffs
from banditlab.simulation.player import Played, Player
from banditlab.simulation.rounds import Rounds, draw_rounds, problem_of

ROUNDS = 300
DRAWS = 2_000  # on each of a few offers
FALSE_ALARM = 1e-8  # for each action and offer


@dataclass(frozen=True)
class _Everything(Environment):
    """Clicks, a context, action features and changing eligibility."""

    def blocks(self, truth: Generator, rng: Generator, sizes: Iterable[int]) -> Iterator[Block]:
        slopes = truth.normal(size=(3, 4))
        for size in sizes:
            contexts, features = rng.normal(size=(size, 3)), rng.normal(size=(size, 4, 2))
            means = 1 / (1 + np.exp(-contexts @ slopes - features[:, :, 0]))
            draws = rng.random((size, 4))
            eligible = draws <= np.maximum(0.75, draws.min(axis=1, keepdims=True))
            clicks = 1.0 * (rng.random((size, 1)) < means)
            yield Block(contexts, means, clicks, eligible=eligible, action_features=features)


def check_policy(policy: Policy, environment: Environment | None = None) -> None:
    """Raise an InputError that names the first rule that `policy` breaks.

    Its probabilities must be valid, fall on eligible actions only, and match its draws. It must
    leave offers untouched, learn only in `update`, repeat itself, and survive pickling. The default
    world has clicks, a context, action features and changing eligibility.
    """
    if not isinstance(policy, Policy):
        raise InputError(f"check_policy takes an instance of a Policy, not {policy!r}.")
    blocks = list(draw_rounds(environment or _Everything(), stream(0, 0), stream(0, 1), ROUNDS))
    trial = _Trial(policy, blocks)
    trial.check_runs()
    trial.check_draws()
    trial.check_pickling()


@dataclass(frozen=True)
class _Trial:
    policy: Policy
    blocks: list[Rounds]

    def start(self) -> Player:
        return Player(self.policy, problem_of(self.blocks[0].offers), strict=True)

    def play(self, player: Player, record: bool = True) -> list[Played]:
        rng = stream(0, 2)
        return [player.play(rounds, rng, record=record) for rounds in self.blocks]

    def require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise InputError(f"Policy {self.policy.name!r} {fault}")

    def check_runs(self) -> None:
        offers = deepcopy([rounds.offers for rounds in self.blocks])
        first = self.play(self.start())
        for before, rounds in zip(offers, self.blocks, strict=True):
            self.require(
                all(map(np.array_equal, before, rounds.offers)),
                "wrote to the arrays of an offer. Work on a copy.",
            )
        self.require(
            _alike(first, self.play(self.start())),
            "played differently from the same seed. Make all its state in start(), and take "
            "randomness only from draw's rng or from problem.seed.",
        )
        asked_twice, rng = self.start(), stream(0, 2)
        second = []
        for rounds in self.blocks:
            asked_twice.play(rounds, stream(0, 3), learning=False, record=True)
            second.append(asked_twice.play(rounds, rng, record=True))
        self.require(
            _alike(first, second),
            "changed when it was only asked for a decision. Learn in update() alone.",
        )

    def check_draws(self) -> None:
        player, rng = self.start(), stream(0, 4)
        if not hasattr(player.learner, "draw"):
            return  # the loop then draws from the probabilities itself
        first, *others = self.blocks
        opening = [_rows(first, np.arange(*ends)) for ends in ((0, 8), (8, len(first)))]
        for rounds in (*opening, *others):
            player.play(rounds, rng)
            for row in range(3):
                same = _rows(rounds, np.full(DRAWS, row % len(rounds)))
                played = player.play(same, rng, learning=False, record=True)
                chances = played.chances[0]
                counts = np.bincount(played.decisions.actions, minlength=len(chances))
                tails = np.minimum(bdtr(counts, DRAWS, chances), bdtrc(counts - 1, DRAWS, chances))
                worst = tails.argmin()
                self.require(
                    tails[worst] > FALSE_ALARM,
                    f"drew action {worst} in {counts[worst] / DRAWS:.1%} of {DRAWS:,} tries, but "
                    f"gives it {chances[worst]:.1%}. Make draw() and probabilities() agree.",
                )

    def check_pickling(self) -> None:
        original, copy = self.start(), self.start()
        self.play(original, record=False)
        try:
            _, copy.learner = pickle.loads(pickle.dumps((self.policy, original.learner)))
        except (pickle.PickleError, AttributeError, TypeError) as error:
            raise InputError(
                f"Policy {self.policy.name!r} cannot be pickled ({error}). "
                "Define its classes at the top of a module, and keep no lambdas in them."
            ) from None
        copy.rounds_seen = original.rounds_seen
        self.require(
            _alike(self.play(original), self.play(copy)),
            "played differently after pickling. Keep no two views of one array in its learner.",
        )


def _rows(rounds: Rounds, rows: np.ndarray) -> Rounds:
    offers = Offers(*(part[rows % len(part)] for part in rounds.offers))
    means, best, rewards, noise, _ = rounds.payoffs
    payoffs = Payoffs(means[rows], best[rows], rewards[rows], noise[rows])
    return replace(rounds, offers=offers, payoffs=payoffs)


def _alike(first: list[Played], second: list[Played]) -> bool:
    return all(
        np.array_equal(one.decisions.actions, other.decisions.actions)
        and np.allclose(one.chances, other.chances, rtol=1e-9, atol=1e-12)
        for one, other in zip(first, second, strict=True)
    )

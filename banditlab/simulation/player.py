"""One run of one policy: its learner, its randomness, and the loops that drive it."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import specialised
from banditlab.core.errors import InputError
from banditlab.core.settings import Range, Settings
from banditlab.policies.base import NO_DRAW, Policy, Problem
from banditlab.simulation import loops
from banditlab.simulation.loops import Decisions, Offers, Queue
from banditlab.simulation.rounds import Rounds, problem_of

LONGEST_WAIT = 1_000_000  # rounds


@dataclass(frozen=True)
class Feedback(Settings):
    """The learner is updated every `batch` rounds, with rewards at least `delay` rounds old."""

    batch: Annotated[int, Range(1, LONGEST_WAIT)] = 1
    delay: Annotated[int, Range(0, LONGEST_WAIT)] = 0


AT_ONCE = Feedback()


class Played(NamedTuple):
    decisions: Decisions
    chances: Floats  # rounds x actions, if they were recorded
    regrets: Floats  # cumulative within the block


class Player:
    def __init__(self, policy: Policy, problem: Problem, feedback: Feedback = AT_ONCE) -> None:
        self.name, self.problem = policy.name, problem
        self.learner = policy.start(problem)
        self.rounds_seen = 0
        self._queue = _empty_queue(problem, feedback)
        self._play = specialised(loops.play, self.learner)

    def copy(self) -> Self:
        """An independent player in the same state. Even a frozen learner has scratch of its own."""
        return deepcopy(self, {id(self._play): self._play})

    def play(
        self, rounds: Rounds, rng: Generator, *, learning: bool = True, record: bool = False
    ) -> Played:
        """Play a block. With `record`, keep the probabilities and the propensities too."""
        size = len(rounds)
        played = Played(
            Decisions(np.empty(size, np.int64), np.empty(size), np.empty(size)),
            np.empty((size if record else 1, self.problem.actions)),
            np.empty(size),
        )
        self._check_shape(rounds.offers)
        setting = (self.rounds_seen, learning, self._queue, rng, record)
        fault = self._play(self.learner, rounds.offers, rounds.payoffs, *setting, *played)
        if fault != loops.FINE:
            raise self._fault(self.rounds_seen + fault, played.chances[fault if record else 0])
        if record:
            actions, _, propensities = played.decisions
            propensities[:] = played.chances[np.arange(size), actions]
        self.rounds_seen += size * learning
        return played

    def teach(self, offers: Offers, decisions: Decisions) -> None:
        """Learn from logged decisions."""
        self._check_shape(offers)
        specialised(loops.teach, self.learner)(self.learner, offers, self.rounds_seen, decisions)
        self.rounds_seen += len(decisions.actions)

    def survey(self, offers: Offers) -> Floats:
        """The probabilities of the policy as it stands, offers x actions."""
        self._check_shape(offers)
        chances = np.zeros((len(offers.contexts), self.problem.actions))
        survey = specialised(loops.survey, self.learner)
        if (fault := survey(self.learner, offers, self.rounds_seen, chances)) != loops.FINE:
            raise self._fault(self.rounds_seen, chances[fault])
        return chances

    def _check_shape(self, offers: Offers) -> None:
        if (given := problem_of(offers)) != self.problem:
            raise InputError(f"Policy {self.name!r} began with {self.problem} and met {given}.")

    def _fault(self, round_: int, chances: Floats) -> InputError:
        if not np.isfinite(chances).all():
            problem = "gave a probability of NaN or infinity"
        elif chances.min() < 0:
            problem = f"gave a negative probability ({chances.min():.6g})"
        elif abs(chances.sum() - 1) > loops.SUM_TOLERANCE:
            problem = f"gave probabilities that sum to {chances.sum():.7g}, not 1,"
        else:
            problem = "drew an action to which it gives no probability"
        return InputError(f"Policy {self.name!r} {problem} in round {round_ + 1:,}.")


def _empty_queue(problem: Problem, feedback: Feedback) -> Queue:
    slots = feedback.batch + feedback.delay
    offers = Offers(
        np.empty((slots, problem.features)),
        np.empty((slots, problem.actions, problem.action_features)),
        np.empty((slots, problem.actions), bool),
    )
    decisions = Decisions(np.full(slots, NO_DRAW), np.empty(slots), np.empty(slots))
    return Queue(feedback.batch, feedback.delay, offers, decisions)

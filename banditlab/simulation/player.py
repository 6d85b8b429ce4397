"""One run of one policy: its learner, its randomness, and the loops that drive it."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import Loops, is_built_in, is_compiled
from banditlab.core.errors import InputError
from banditlab.core.parallel import thread_count
from banditlab.core.settings import Range, Settings
from banditlab.policies.base import NO_DRAW, Policy, Problem
from banditlab.policies.refitted import Refitted
from banditlab.simulation import loops
from banditlab.simulation.loops import Decisions, Limits, Offers, Payoffs, Queue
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
    """Blind to the context's last `hidden` columns. If `strict`, it must heed eligibility."""

    def __init__(
        self,
        policy: Policy,
        problem: Problem,
        feedback: Feedback = AT_ONCE,
        *,
        hidden: int = 0,
        strict: bool = False,
    ) -> None:
        self.name, self.policy, self.problem = policy.name, policy, problem
        if policy.floor * problem.actions > 1 + 1e-12:
            raise InputError(
                f"Policy {self.name!r} has floor={policy.floor}, but with {problem.actions:,} "
                f"actions it can be at most {1 / problem.actions:.4g}."
            )
        self._seen = replace(problem, features=problem.features - hidden) if hidden else problem
        self.learner = policy.start(self._seen)
        for name in ("probabilities", "update"):
            if not hasattr(self.learner, name):
                kind = type(self.learner).__name__
                raise InputError(f"Policy {self.name!r} started a {kind}, which has no {name}().")
        self.rounds_seen = 0
        self._limits = Limits(policy.floor, strict)
        self._queue = None if feedback == AT_ONCE else _empty_queue(self._seen, feedback)
        self._loop_for = Loops(self.learner)
        # A user's `draw` may decline to, or name an action that is not eligible.
        self._always_draws = hasattr(self.learner, "draw") and is_built_in(type(self.learner))

    def copy(self) -> Self:
        """An independent player in the same state. Even a frozen learner has scratch of its own."""
        return deepcopy(self)

    def play(
        self, rounds: Rounds, rng: Generator, *, learning: bool = True, record: bool = False
    ) -> Played:
        """Play a block. With `record`, keep the probabilities and the propensities too."""
        played = self._run(rounds.offers, rounds.payoffs, rng, learning, record)
        if record:
            actions, _, propensities = played.decisions
            propensities[:] = played.chances[np.arange(len(rounds)), actions]
        self.rounds_seen += len(rounds) * learning
        return played

    def replay(self, offers: Offers, logged: Decisions, rng: Generator) -> Bools:
        """Learn from the rows in which the learner picks the logged action, and say which."""
        nothing = np.zeros((len(logged.actions), self.problem.actions))
        payoffs = Payoffs(nothing, np.zeros(len(nothing)), nothing, logged.rewards, logged.actions)
        kept: Bools = self._run(offers, payoffs, rng, True, False).decisions.actions != NO_DRAW
        self.rounds_seen += int(kept.sum())
        return kept

    def teach(self, offers: Offers, decisions: Decisions) -> None:
        """Learn from logged decisions."""
        self._check_rewards(decisions.rewards)
        if self.policy.needs_propensities and np.isnan(decisions.propensities).any():
            raise InputError(f"Policy {self.name!r} cannot learn from a log without propensities.")
        teach = self._loop_for(loops.teach)
        teach(self.learner, self._admit(offers), self.rounds_seen, decisions)
        self.rounds_seen += len(decisions.actions)

    def survey(self, offers: Offers) -> Floats:
        """The probabilities of the policy as it stands, offers x actions."""
        chances = np.zeros((len(offers.contexts), self.problem.actions))
        survey = self._loop_for(loops.survey)
        fault = survey(self.learner, self._admit(offers), self.rounds_seen, self._limits, chances)
        if fault != loops.FINE:
            raise self._fault(self.rounds_seen, chances[fault], offers, fault)
        return chances

    def _run(
        self, offers: Offers, payoffs: Payoffs, rng: Generator, learning: bool, record: bool
    ) -> Played:
        size = len(offers.contexts)
        played = Played(
            Decisions(np.empty(size, np.int64), np.empty(size), np.empty(size)),
            np.empty((size if record else 1, self.problem.actions)),
            np.empty(size),
        )
        setting = (self.rounds_seen, learning, self._limits, self._queue, rng, record)
        chances = None if self._always_draws and not record else played.chances
        play = self._loop_for(loops.play, self._queue is None, chances is None)
        outputs = played.decisions, chances, played.regrets
        fault = play(self.learner, self._admit(offers), payoffs, *setting, *outputs)
        if learning:
            self._check_rewards(played.decisions.rewards[: size if fault == loops.FINE else fault])
        if fault != loops.FINE:
            done = learning * int((played.decisions.actions[:fault] != NO_DRAW).sum())
            if chances is None:  # a built-in fails to draw only where its scores are NaN
                played.chances[:] = np.nan
            odd = played.chances[fault if record else 0]
            raise self._fault(self.rounds_seen + done, odd, offers, fault)
        return played

    def _admit(self, offers: Offers) -> Offers:
        if (given := problem_of(offers)) != self.problem:
            raise InputError(f"Policy {self.name!r} began with {self.problem} and met {given}.")
        if self._seen is not self.problem:
            offers = offers._replace(contexts=offers.contexts[:, : self._seen.features].copy())
        if isinstance(model := getattr(self.learner, "model", None), Refitted):
            model.preview(offers.contexts, offers.action_features)
        return offers

    def _check_rewards(self, rewards: Floats) -> None:
        if self.policy.needs_unit_rewards and len(odd := rewards[(rewards < 0) | (rewards > 1)]):
            raise InputError(
                f"Policy {self.name!r} needs rewards from 0 to 1, and met {odd[0]:.4g}. "
                "Use a world of clicks, such as logistic, or another policy."
            )

    def _fault(self, round_: int, chances: Floats, offers: Offers, row: int) -> InputError:
        if not np.isfinite(chances).all():
            problem = "gave a probability of NaN or infinity"
        elif chances.min() < 0:
            problem = f"gave a negative probability ({chances.min():.6g})"
        elif abs(chances.sum() - 1) > loops.SUM_TOLERANCE:
            problem = f"gave probabilities that sum to {chances.sum():.7g}, not 1,"
        elif chances[~loops.offer_at(offers, row, round_).eligible].any():
            problem = "gave probability to an action that was not eligible"
        else:
            problem = "drew an action to which it gives no probability"
        return InputError(f"Policy {self.name!r} {problem} in round {round_ + 1:,}.")


def useful_jobs(
    policies: Iterable[Policy], problem: Problem, n_jobs: int | None, replications: int
) -> int | None:
    """Plain Python holds the interpreter's lock, so its threads would only queue."""
    if thread_count(n_jobs, replications) == 1:
        return 1  # known without starting learners, which can be large
    return n_jobs if all(is_compiled(policy.start(problem)) for policy in policies) else 1


def _empty_queue(problem: Problem, feedback: Feedback) -> Queue:
    slots = feedback.batch + feedback.delay
    offers = Offers(
        np.empty((slots, problem.features)),
        np.empty((slots, problem.actions, problem.action_features)),
        np.empty((slots, problem.actions), bool),
    )
    decisions = Decisions(np.full(slots, NO_DRAW), np.empty(slots), np.empty(slots))
    return Queue(feedback.batch, feedback.delay, offers, decisions)

"""Policies play an environment, each replication on common draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.core.compiled import cached_kernel
from banditlab.core.display import as_html
from banditlab.core.errors import InputError, suggestion
from banditlab.core.parallel import Advance, Progress, one_blas_thread, spread_jobs, stream
from banditlab.core.settings import Count, Natural, Replications, Settings, refuse_repeated_names
from banditlab.core.statistics import std_error_of_mean
from banditlab.environments import Environment
from banditlab.logs import Log
from banditlab.policies import Policy, Problem
from banditlab.simulation.player import Feedback, Player, useful_jobs
from banditlab.simulation.recording import record_log
from banditlab.simulation.rounds import Rounds, draw_rounds, problem_of
from banditlab.simulation.warm_start import logged_lessons, uniform_lessons

CURVE_POINTS = 200
REGRET, REWARD = range(2)
TRUTH, ROUNDS, POLICY, EARLIER, LATER = range(5)  # a replication's random streams


@dataclass(frozen=True)
class Plan(Settings):
    """Everything that decides a simulation's numbers."""

    environment: Environment
    policies: tuple[Policy, ...]
    rounds: Count
    replications: Replications
    seed: Natural
    feedback: Feedback
    warm_start: Natural | Log = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_repeated_names(self.policies, "policies")

    @property
    def names(self) -> list[str]:
        return [policy.name for policy in self.policies]

    @cached_property
    def checkpoints(self) -> Ints:
        points = min(self.rounds, CURVE_POINTS)
        return np.linspace(0, self.rounds, points + 1)[1:].round().astype(np.int64)

    @cached_property
    def problem(self) -> Problem:
        """The world's sizes, from a glimpse of it."""
        rng = stream(self.seed, 0, TRUTH)
        return problem_of(next(draw_rounds(self.environment, rng, rng, 1)).offers)

    def open(self, replication: int) -> tuple[Problem, Iterator[Rounds]]:
        # A log is of one world. Every replication then plays the first, which a log from the
        # same seed describes, and on other rounds than those in that log.
        world, part = (0, LATER) if isinstance(self.warm_start, Log) else (replication, ROUNDS)
        truth, rng = stream(self.seed, world, TRUTH), stream(self.seed, replication, part)
        seed = int(rng.random() * 2**32)
        blocks = draw_rounds(self.environment, truth, rng, self.rounds, self.problem)
        first = next(blocks)
        return replace(problem_of(first.offers), seed=seed), chain([first], blocks)

    def players(
        self, policies: Sequence[Policy], problem: Problem, replication: int
    ) -> list[Player]:
        """Each policy as it stands before the first round."""
        players = [Player(policy, problem, self.feedback) for policy in policies]
        if isinstance(self.warm_start, Log):
            lessons = logged_lessons(self.warm_start, self.environment, problem)
        elif self.warm_start:
            truth, rng = (stream(self.seed, replication, part) for part in (TRUTH, EARLIER))
            lessons = uniform_lessons(self.warm_start, self.environment, truth, rng)
        else:
            return players
        for offers, decisions in lessons:
            for player in players:
                player.teach(offers, decisions)
        return players


@dataclass(frozen=True, repr=False)
class Simulation:
    """What `simulate` returns. Regret is against the best eligible action's expected reward."""

    plan: Plan
    regrets: Floats  # cumulative; replications x policies x checkpoints
    mean_rewards: Floats  # replications x policies

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a policy."""
        final = self.regrets[:, :, -1]
        columns = {
            "regret": final.mean(axis=0),
            "regret_std_error": std_error_of_mean(final),
            "mean_reward": self.mean_rewards.mean(axis=0),
            "mean_reward_std_error": std_error_of_mean(self.mean_rewards),
        }
        return pd.DataFrame(columns, index=pd.Index(self.plan.names, name="policy"))

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row a policy and checkpoint."""
        columns = {
            "regret": self.regrets.mean(axis=0),
            "regret_std_error": std_error_of_mean(self.regrets),
        }
        return _tidy(columns, policy=self.plan.names, round=self.plan.checkpoints.tolist())

    @cached_property
    def replications(self) -> pd.DataFrame:
        """One row a replication and policy. Policies share draws, so differences are paired."""
        columns = {"regret": self.regrets[:, :, -1], "mean_reward": self.mean_rewards}
        return _tidy(columns, replication=range(self.plan.replications), policy=self.plan.names)

    def log(self, policy: str | None = None, replication: int = 0) -> Log:
        """One policy's decisions in one replication, with true propensities.

        The replication is played again, to the same result, so a simulation stores no rounds.
        """
        plan = self.plan
        name = plan.names[0] if policy is None and len(plan.names) == 1 else str(policy)
        if name not in plan.names:
            raise InputError(f"This run has no policy {name!r}. {suggestion(name, plan.names)}")
        if replication not in range(plan.replications):
            raise InputError(
                f"replication must be 0 to {plan.replications - 1}, not {replication}."
            )
        return _record(plan, plan.policies[plan.names.index(name)], replication)

    def __repr__(self) -> str:
        return repr(self.summary)

    def _repr_html_(self) -> str:
        return as_html(self.summary)


def simulate(
    environment: Environment,
    policies: Policy | Sequence[Policy],
    *,
    rounds: int = 10_000,
    replications: int = 20,
    seed: int = 0,
    batch: int = 1,
    delay: int = 0,
    warm_start: int | Log = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Play each policy for `rounds` rounds in `replications` fresh draws of the environment.

    Policies first learn from `warm_start`: a log, or so many uniformly random rounds.
    A policy's numbers depend on the seed, but not on `n_jobs` or on the other policies.
    """
    several = tuple(policies) if isinstance(policies, Sequence) else (policies,)
    plan = Plan(
        environment, several, rounds, replications, seed, Feedback(batch, delay), warm_start
    )
    n_jobs = useful_jobs(plan.policies, plan.problem, n_jobs, plan.replications)
    results = spread_jobs(
        lambda index, advance: _replicate(plan, index, advance), plan.replications, n_jobs, progress
    )
    regrets, mean_rewards = zip(*results, strict=True)
    return Simulation(plan, np.array(regrets), np.array(mean_rewards))


def draw_log(
    environment: Environment, policy: Policy, *, rounds: int = 10_000, seed: int = 0
) -> Log:
    """The log that `simulate(...).log()` gives, without first playing it for its regret."""
    return _record(Plan(environment, (policy,), rounds, 1, seed, Feedback()), policy, 0)


def _record(plan: Plan, policy: Policy, replication: int) -> Log:
    with one_blas_thread():
        problem, blocks = plan.open(replication)
        [player] = plan.players([policy], problem, replication)
        rng = stream(plan.seed, replication, POLICY)
        return record_log(plan.environment, player, blocks, plan.rounds, rng, learning=True)


def _replicate(plan: Plan, replication: int, advance: Advance) -> tuple[Floats, Floats]:
    problem, blocks = plan.open(replication)
    players = plan.players(plan.policies, problem, replication)
    streams = [stream(plan.seed, replication, POLICY) for _ in players]
    curves = np.empty((len(players), len(plan.checkpoints)))
    totals = np.zeros((len(players), 2))
    seats, done = list(zip(players, streams, curves, totals, strict=True)), 0
    for rounds in blocks:
        for player, rng, curve, total in seats:
            decisions, _, regrets = player.play(rounds, rng)
            _tally(regrets, decisions.rewards, done, plan.checkpoints, curve, total)
        done += len(rounds)
        advance(len(rounds) / plan.rounds)
    return curves, totals[:, REWARD] / plan.rounds


@cached_kernel
def _tally(
    regrets: Floats, rewards: Floats, done: int, checkpoints: Ints, curve: Floats, totals: Floats
) -> None:
    """Add a block to a policy's totals and its curve. In NumPy this is a tenth of a fast run."""
    for point in range(len(checkpoints)):
        if done < checkpoints[point] <= done + len(regrets):
            curve[point] = totals[REGRET] + regrets[checkpoints[point] - done - 1]
    reward = 0.0
    for row in range(len(rewards)):
        reward += rewards[row]
    totals[REGRET] += regrets[-1]
    totals[REWARD] += reward


def _tidy(columns: dict[str, Floats], **axes: Sequence[object]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({name: grid.ravel() for name, grid in columns.items()}, index).reset_index()

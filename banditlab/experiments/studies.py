"""How estimators fare on many logs from a world whose truth is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.random import Generator

from banditlab.core.compiled import is_compiled
from banditlab.core.display import as_html
from banditlab.core.errors import InputError
from banditlab.core.parallel import Advance, Progress, one_blas_thread, spread_jobs, stream
from banditlab.core.settings import Natural, Range, Replications, Settings, checked
from banditlab.core.statistics import std_error_of_mean
from banditlab.environments import Environment
from banditlab.estimators import Estimator, Headline
from banditlab.estimators.candidates import Candidate
from banditlab.estimators.chances import Dense
from banditlab.estimators.evaluation import STANDARD, Estimators, as_estimators
from banditlab.estimators.reward_models import NoModel, make_reward_model
from banditlab.estimators.weighing import Weigher
from banditlab.experiments.accuracy import accuracy
from banditlab.logs import Log
from banditlab.policies import Policy, Problem
from banditlab.simulation.player import Player
from banditlab.simulation.recording import record_log
from banditlab.simulation.rounds import Rounds, draw_rounds, problem_of

WORLD, LOGGER_TRAINING, TARGET_TRAINING, TRUTH, LOGS = range(5)  # the random streams
TRUTH_ROUNDS = 200_000, 5_000_000  # the fewest and the most
EVERY_STANDARD = (Headline(), *STANDARD)


@dataclass(frozen=True, kw_only=True)
class StudyOptions(Settings):
    """The keywords of `study`."""

    rows: tuple[Annotated[int, Range(10, 100_000_000)], ...] = (500, 2_000, 8_000)
    replications: Replications = 200
    logger_training: Natural = 200  # rounds of its own that a learner plays before it is frozen
    target_training: Natural = 2_000
    adaptive: bool = False  # the logger starts afresh on each log, and keeps learning
    reward_model: Any = "ridge"  # as in `evaluate`, or "truth"
    propensities: Literal["logged", "marginal"] = "logged"  # "marginal" ignores the context
    level: Annotated[float, Range(0.5, 0.9999)] = 0.95
    seed: Natural = 0


@dataclass(frozen=True, repr=False)
class Study:
    """What `study` returns."""

    true_value: float
    true_value_std_error: float
    level: float
    estimates: pd.DataFrame  # one row a log and estimator: value, std_error, low, high

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row an estimator and log size: bias, RMSE, coverage and width, with their errors."""
        records = [
            {"estimator": name, "rows": rows}
            | accuracy(group, self.true_value, self.true_value_std_error)
            for (name, rows), group in self.estimates.groupby(["estimator", "rows"], sort=False)
        ]
        return pd.DataFrame(records)

    def __repr__(self) -> str:
        return repr(self.curves[["estimator", "rows", "bias", "rmse", "coverage"]])

    def _repr_html_(self) -> str:
        return as_html(self.curves)


@dataclass(frozen=True)
class _Bench:
    environment: Environment
    logger: Policy
    target: Policy
    estimators: tuple[Estimator, ...]
    options: StudyOptions

    def draw(self, rng: Generator, count: int) -> Iterator[Rounds]:
        return draw_rounds(self.environment, stream(self.options.seed, WORLD), rng, count)

    @cached_property
    def problem(self) -> Problem:
        return problem_of(next(self.draw(stream(self.options.seed, TRUTH), 1)).offers)

    def train(self, policy: Policy, rounds: int, key: int) -> Player:
        hidden = self.environment.hidden_features() if key == TARGET_TRAINING else 0
        player = Player(policy, self.problem, hidden=hidden)
        world_rng, policy_rng = stream(self.options.seed, key).spawn(2)
        for block in self.draw(world_rng, rounds) if rounds else ():
            player.play(block, policy_rng)
        return player

    def true_value(self, target: Player, n_jobs: int | None) -> tuple[float, float]:
        """The target's expected reward on fresh rounds, and that figure's standard error."""
        options, parts = self.options, 16
        wanted = max(options.rows) * min(options.replications, 100)
        rounds = int(np.clip(wanted, *TRUTH_ROUNDS)) // parts

        def part(index: int, advance: Advance) -> float:
            player, total = target.copy(), 0.0
            for block in self.draw(stream(options.seed, TRUTH, index), rounds):
                values = np.einsum("ij,ij->i", player.survey(block.offers), block.payoffs.means)
                total += values.sum()
                advance(len(block) / rounds)
            return total / rounds

        # The parts are independent even where rounds are not, as when users return.
        means = np.array(spread_jobs(part, parts, n_jobs, None))
        return float(means.mean()), float(std_error_of_mean(means))

    def try_log(self, logger: Player, target: Player, rows: int, replication: int) -> list[Any]:
        options = self.options
        world_rng, policy_rng = stream(options.seed, LOGS, rows, replication).spawn(2)
        blocks = list(self.draw(world_rng, rows))
        log = record_log(
            self.environment, logger, blocks, rows, policy_rng, learning=options.adaptive
        )
        if options.propensities == "marginal":
            log = _with_marginal_propensities(log)
        chances = np.concatenate([target.survey(block.offers) for block in blocks])
        actions = self.problem.actions
        candidate = Candidate(
            lambda part: Dense(part.stop - part.start, actions, chances[part]), actions
        )
        given = options.reward_model
        if isinstance(given, str) and given == "truth":
            given = pd.DataFrame(
                np.concatenate([b.payoffs.means for b in blocks]), columns=log.actions
            )
        use_model = any(estimator.uses_model for estimator in self.estimators)
        model = make_reward_model(given, log, replication) if use_model else NoModel()
        terms = Weigher(log, model).weigh(candidate).terms
        estimates = [estimator.estimate(terms, options.level) for estimator in self.estimators]
        return [
            (estimator.name, rows, replication, found.value, found.std_error, *found.interval)
            for estimator, found in zip(self.estimators, estimates, strict=True)
        ]


def _with_marginal_propensities(log: Log) -> Log:
    shares = np.bincount(log.action.codes) / len(log)
    return log.replace(propensity=shares[log.action.codes], logging_probabilities=None)


def study(
    environment: Environment,
    logger: Policy,
    target: Policy,
    *,
    estimators: Estimators = EVERY_STANDARD,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Study:
    """Estimate `target`'s value from logs that `logger` writes, and compare with the truth.

    All logs come from one draw of the environment. `keywords` are those of `StudyOptions`.
    """
    options = StudyOptions.from_keywords(keywords)
    checked("environment", environment, Environment)
    checked("logger", logger, Policy)
    checked("target", target, Policy)
    if not (sizes := sorted(set(options.rows))):
        raise InputError("rows is empty: give at least one log size.")
    bench = _Bench(environment.for_study(), logger, target, as_estimators(estimators), options)
    with one_blas_thread():
        training = 0 if options.adaptive else options.logger_training
        frozen_logger = bench.train(logger, training, LOGGER_TRAINING)
        frozen_target = bench.train(target, options.target_training, TARGET_TRAINING)
    if not is_compiled((frozen_logger.learner, frozen_target.learner)):
        n_jobs = 1

    def replicate(replication: int, advance: Advance) -> list[Any]:
        records, player = [], frozen_target.copy()
        for rows in sizes:
            records += bench.try_log(frozen_logger.copy(), player, rows, replication)
            advance(rows / sum(sizes))
        return records

    records = chain.from_iterable(spread_jobs(replicate, options.replications, n_jobs, progress))
    columns = ["estimator", "rows", "replication", "value", "std_error", "low", "high"]
    order = {estimator.name: index for index, estimator in enumerate(bench.estimators)}
    table = pd.DataFrame(sorted(records, key=lambda r: (order[r[0]], *r[1:3])), columns=columns)
    return Study(*bench.true_value(frozen_target, n_jobs), options.level, table)

"""How estimators fare on many logs from a world whose truth is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.random import Generator

from banditlab.core.compiled import is_compiled
from banditlab.core.display import as_html
from banditlab.core.errors import InputError
from banditlab.core.parallel import Advance, Progress, one_blas_thread, spread_jobs, stream
from banditlab.core.settings import (
    Level,
    Natural,
    Range,
    Replications,
    Settings,
    checked,
    refuse_repeated_names,
)
from banditlab.core.statistics import std_error_of_mean
from banditlab.environments import Environment, Scenario, Slates
from banditlab.estimators import Estimator, Headline, PseudoInverse, Terms
from banditlab.estimators.catalogue import FITTING, STANDARD, Estimators, as_estimators
from banditlab.estimators.uncertainty.intervals import settle
from banditlab.experiments.accuracy import accuracy
from banditlab.experiments.trials import taking_turns, terms_on_log, terms_on_table
from banditlab.logs import Log
from banditlab.policies import Policy, Problem
from banditlab.simulation.player import Player
from banditlab.simulation.recording import record_log
from banditlab.simulation.rounds import Rounds, draw_rounds, problem_of

WORLD, LOGGER_TRAINING, TARGET_TRAINING, TRUTH, LOGS = range(5)  # the random streams
TRUTH_ROUNDS = 200_000, 5_000_000  # the fewest and the most
FEWEST_TO_REUSE = 100  # logs, whose own rounds then give the truth: each is a small part of it
EVERY_STANDARD = (Headline(), *STANDARD)
FOR_ANY_WORLD = ("rows", "replications", "reward_model", "intervals", "level", "seed")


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
    level: Level = 0.95
    intervals: Literal["normal", "bootstrap"] = "normal"  # of all estimators but the headline
    seed: Natural = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rows:
            raise InputError("rows is empty: give at least one log size.")

    @property
    def sizes(self) -> list[int]:
        return sorted(set(self.rows))

    def refuse_all_but(self, known: Sequence[str], worlds: str) -> None:
        for option in fields(self):
            if option.name not in known and getattr(self, option.name) != option.default:
                raise InputError(f"{worlds} bring their own policies, and take no {option.name}=.")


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
    estimators: tuple[Estimator, ...]
    options: StudyOptions
    # The target's expected reward, summed over the rounds of each log, by replication and size.
    earned: dict[tuple[int, int], float] = field(default_factory=dict)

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
        """The target's expected reward, and that figure's standard error."""
        options, parts, each = self.options, 16, sum(self.options.sizes)
        if (
            options.replications >= FEWEST_TO_REUSE
            and options.replications * each >= TRUTH_ROUNDS[0]
        ):
            totals = np.reshape(
                [self.earned[key] for key in sorted(self.earned)], (options.replications, -1)
            )
            means = totals.sum(axis=1) / each
            return float(means.mean()), float(std_error_of_mean(means))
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

    def terms(
        self, loggers: list[Player], target: Player, rows: int, replication: int
    ) -> list[Terms]:
        """Each estimator's terms on a fresh log."""
        options = self.options
        world_rng, policy_rng = stream(options.seed, LOGS, rows, replication).spawn(2)
        blocks = list(self.draw(world_rng, rows))
        logs = [
            record_log(
                self.environment, logger.copy(), blocks, rows, policy_rng, learning=options.adaptive
            )
            for logger in loggers
        ]
        log = logs[0] if len(logs) == 1 else taking_turns(logs, [one.name for one in loggers])
        if options.propensities == "marginal":
            log = _with_marginal_propensities(log)
        player = target.copy()
        surveys = [player.survey(block.offers) for block in blocks]
        self.earned[replication, rows] = sum(
            float(np.vdot(own, block.payoffs.means))
            for own, block in zip(surveys, blocks, strict=True)
        )
        given = options.reward_model
        if isinstance(given, str) and given == "truth":
            given = pd.DataFrame(
                np.concatenate([b.payoffs.means for b in blocks]), columns=log.actions
            )
        return terms_on_log(log, np.concatenate(surveys), self.estimators, given, replication)


def _with_marginal_propensities(log: Log) -> Log:
    shares = np.bincount(log.action.codes) / len(log)
    return log.replace(propensity=shares[log.action.codes], logging_probabilities=None)


def study(
    environment: Environment | Scenario,
    logger: Policy | Sequence[Policy] | None = None,
    target: Policy | None = None,
    *,
    estimators: Estimators | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Study:
    """Estimate `target`'s value from logs that `logger` writes, and compare with the truth.

    All logs come from one draw of the environment. Several loggers take turns, and a scenario
    brings its own logger and target. `keywords` are those of `StudyOptions`.
    """
    options = StudyOptions.from_keywords(keywords)
    if isinstance(environment, Scenario):
        if logger is not None or target is not None:
            raise InputError("This environment has a logger and a target of its own: give neither.")
        return _study_scenario(environment, estimators, options, n_jobs, progress)
    checked("environment", environment, Environment)
    several = logger if isinstance(logger, list | tuple) else [logger]
    loggers = [checked("logger", policy, Policy) for policy in several]
    target_policy = checked("target", target, Policy)
    refuse_repeated_names(loggers, "loggers")
    if len(loggers) > 1 and options.adaptive:
        raise InputError("Several loggers are each frozen, so they cannot have adaptive=true.")
    chosen = as_estimators(EVERY_STANDARD if estimators is None else estimators)
    bench = _Bench(environment.for_study(), chosen, options)
    with one_blas_thread():
        training = 0 if options.adaptive else options.logger_training
        frozen = [bench.train(policy, training, LOGGER_TRAINING) for policy in loggers]
        frozen_target = bench.train(target_policy, options.target_training, TARGET_TRAINING)
    if not is_compiled(tuple(player.learner for player in (*frozen, frozen_target))):
        n_jobs = 1
    table = _replicate(
        partial(bench.terms, frozen, frozen_target), chosen, options, n_jobs, progress
    )
    return Study(*bench.true_value(frozen_target, n_jobs), options.level, table)


def _study_scenario(
    scenario: Scenario,
    estimators: Estimators | None,
    options: StudyOptions,
    n_jobs: int | None,
    progress: Progress | None,
) -> Study:
    options.refuse_all_but(FOR_ANY_WORLD, "Slates and prices")
    fitting = list(FITTING[scenario.setting].values())
    if isinstance(scenario, Slates) and not scenario.repeats:
        fitting.remove(PseudoInverse())
    chosen = as_estimators(fitting if estimators is None else estimators, scenario.setting)

    def terms(rows: int, replication: int) -> list[Terms]:
        table = scenario.table(rows, options.seed, replication)
        return terms_on_table(scenario, table, chosen, options.reward_model, replication)

    table = _replicate(terms, chosen, options, n_jobs, progress)
    return Study(scenario.true_value(options.seed), 0.0, options.level, table)


def _replicate(
    terms: Callable[[int, int], list[Terms]],
    estimators: tuple[Estimator, ...],
    options: StudyOptions,
    n_jobs: int | None,
    progress: Progress | None,
) -> pd.DataFrame:
    """One row a log and estimator. `terms` draws the log of a given size and number."""

    def job(replication: int, advance: Advance) -> list[Any]:
        records = []
        for rows in options.sizes:
            for estimator, own in zip(estimators, terms(rows, replication), strict=True):
                found = settle(estimator, own, options.level, options.intervals, replication)
                records.append((estimator.name, rows, replication, *found[:2], *found.interval))
            advance(rows / sum(options.sizes))
        return records

    records = chain.from_iterable(spread_jobs(job, options.replications, n_jobs, progress))
    columns = ["estimator", "rows", "replication", "value", "std_error", "low", "high"]
    order = {estimator.name: index for index, estimator in enumerate(estimators)}
    return pd.DataFrame(sorted(records, key=lambda r: (order[r[0]], *r[1:3])), columns=columns)

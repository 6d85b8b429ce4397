"""Learning policies run on a log, as if online. After Li, Chu, Langford and Wang (2011)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.core.display import as_html
from banditlab.core.errors import InputError, counted, listed
from banditlab.core.parallel import Advance, Progress, spread_jobs, stream
from banditlab.core.settings import (
    Natural,
    PositiveProbability,
    Replications,
    Settings,
    refuse_repeated_names,
)
from banditlab.core.statistics import std_error_of_mean
from banditlab.logs import Log
from banditlab.policies import Policy
from banditlab.simulation.logged import LogFeatures, decisions_in
from banditlab.simulation.online import CURVE_POINTS
from banditlab.simulation.player import Feedback, Player, useful_jobs

PARTS, THINNING, POLICY, START = range(4)  # the random streams
FEW_ROUNDS = 100  # in a run
FALSE_ALARM = 1e-6  # the most that a log with true propensities is refused
ROUNDING = 0.05  # how far rounded propensities may take their inverses' mean
FEW_REWARDS = 20  # other than zero, in all of a policy's runs


@dataclass(frozen=True)
class _Plan(Settings):
    log: Log
    policies: tuple[Policy, ...]
    replications: Replications
    seed: Natural
    feedback: Feedback
    warm_start: Natural
    threshold: PositiveProbability | None


@dataclass(frozen=True, repr=False)
class Replay:
    """What `replay` returns."""

    rewards: dict[str, list[Floats]]  # for each policy and run, those of the rounds that it kept
    rows: int
    logged_value: float
    threshold: float  # the share of the rows that a policy can expect to keep
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    @cached_property
    def replications(self) -> pd.DataFrame:
        """One row a run and policy."""
        records = [
            (index, name, len(rewards), rewards.mean())
            for name, runs in self.rewards.items()
            for index, rewards in enumerate(runs)
        ]
        return pd.DataFrame(records, columns=["replication", "policy", "rounds", "mean_reward"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a policy. `rounds` is the horizon: the mean number that a run kept."""
        runs = self.replications.groupby("policy", sort=False)
        summary = runs.agg(
            mean_reward=("mean_reward", "mean"),
            mean_reward_std_error=("mean_reward", "sem"),
            rounds=("rounds", "mean"),
            rows_kept=("rounds", "sum"),
        )
        # Runs that all saw no click agree exactly, which shows nothing about their error.
        return summary.replace({"mean_reward_std_error": {0.0: np.nan}})

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The mean reward so far, as far as each policy's shortest run."""
        tables = []
        for name, runs in self.rewards.items():
            rounds = np.unique(np.linspace(1, min(map(len, runs)), CURVE_POINTS).astype(int))
            means = np.array([np.cumsum(rewards)[rounds - 1] / rounds for rewards in runs])
            columns = {
                "mean_reward": means.mean(0),
                "mean_reward_std_error": std_error_of_mean(means),
            }
            tables.append(pd.DataFrame({"policy": name, "round": rounds, **columns}))
        return pd.concat(tables, ignore_index=True)

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary), *self.warnings])

    def _repr_html_(self) -> str:
        return as_html(self.summary, warnings=self.warnings)


def replay(
    log: Log,
    policies: Policy | Sequence[Policy],
    *,
    replications: int = 5,
    seed: int = 0,
    batch: int = 1,
    delay: int = 0,
    warm_start: int = 0,
    threshold: float | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Replay:
    """What each policy would have earned while learning, on the traffic that `log` records.

    A row is kept if the policy picks its action, and then with chance threshold / propensity, so
    that kept rows are distributed as online rounds. `threshold` is by default the least propensity.

    The log is dealt into `replications` parts, each an independent run. In each, a policy first
    learns from `warm_start` rows as they were logged, and those are not scored.
    """
    several = tuple(policies) if isinstance(policies, Sequence) else (policies,)
    plan = _Plan(log, several, replications, seed, Feedback(batch, delay), warm_start, threshold)
    refuse_repeated_names(plan.policies, "policies")
    if log.propensity is None:
        raise InputError("Replay needs the log's propensities. Name their column with propensity=.")
    weights = np.ones(len(log)) if log.row_weight is None else log.row_weight
    least, warnings = _least_propensity(log, log.propensity)
    _check_propensities(log, log.propensity, weights, least)
    threshold = plan.threshold or least
    if threshold > least:
        warnings.append(
            f"threshold={threshold:g} is above the least propensity ({least:.3g}), so actions that "
            "the logger seldom took are under-represented, and the result is biased."
        )
    keeping = threshold / log.propensity * weights / weights.max()
    is_offered = stream(plan.seed, THINNING).random(len(log)) < keeping
    features, parts = LogFeatures(log), _deal(plan)

    def run(index: int, advance: Advance) -> list[Floats]:
        earlier, later = np.split(parts[index], [plan.warm_start])
        return _run(plan, features, index, earlier, later[is_offered[later]], advance)

    n_jobs = useful_jobs(plan.policies, features.problem, n_jobs, plan.replications)
    runs = spread_jobs(run, plan.replications, n_jobs, progress)
    rewards = {policy.name: [run[i] for run in runs] for i, policy in enumerate(plan.policies)}
    warnings += _check_kept(rewards, len(log), threshold)
    used = f"Context: {listed(log.context.columns) or 'none. Name it with context=[...]'}."
    logged_value = float(np.average(log.reward, weights=weights))
    return Replay(
        rewards, len(log), logged_value, threshold, (*log.warnings, *warnings), (*log.notes, used)
    )


def _check_kept(rewards: dict[str, list[Floats]], rows: int, threshold: float) -> list[str]:
    shortest, name = min((min(map(len, runs)), name) for name, runs in rewards.items())
    advice = (
        f"about {rows * threshold:,.0f} of the {counted(rows, 'row')} can be kept in all. Use "
        "fewer replications, a longer log, or (at the price of bias) a larger threshold=."
    )
    if not shortest:
        raise InputError(f"A run of {name!r} kept no rounds: {advice}")
    warnings = []
    if shortest < FEW_ROUNDS:
        warnings.append(f"A run of {name!r} kept only {counted(shortest, 'round')}: {advice}")
    fewest, name = min((sum(map(np.count_nonzero, runs)), name) for name, runs in rewards.items())
    if fewest < FEW_REWARDS:
        warnings.append(
            f"{name!r} met only {counted(int(fewest), 'reward')} other than zero. With so few, the "
            "standard errors cannot be trusted, and the policies cannot be ranked."
        )
    return warnings


def _choices(log: Log) -> int | Ints:
    return len(log.actions) if log.eligible is None else np.diff(log.eligible.indptr)


def _check_propensities(log: Log, propensity: Floats, weights: Floats, least: float) -> None:
    """If they are true, 1 / propensity averages the number of eligible actions."""
    choices = _choices(log)
    terms, most = 1 / (choices * propensity), 1 / (np.min(choices) * min(least, propensity.min()))
    # Row weights undo a subsampling, or else are the user's own emphasis. Either mean may be right.
    for counts in (np.ones(len(log)), weights / weights.max()):
        ratio = float(np.average(terms, weights=counts))
        gap = abs(ratio - 1)
        # Bernstein's inequality: a term lies between 0 and `most`, which so bounds its variance.
        chance = 2 * np.exp(-counts.sum() * gap**2 / (2 * most * (1 + gap / 3)))
        if gap <= ROUNDING or chance >= FALSE_ALARM:
            return
    raise InputError(
        f"1 / propensity averages {ratio:.2f} times the number of eligible actions, and should "
        "match it. Check propensity=; if some actions could not be taken, give eligible=."
    )


def _least_propensity(log: Log, propensity: Floats) -> tuple[float, list[str]]:
    """The logger's least probability for an eligible action, and any doubt about it."""
    unsupported = InputError(
        "The logging policy gave some eligible actions no probability, so a replay cannot follow a "
        "learner that picks them. Use a log that explores every action, or `evaluate`."
    )
    choices = _choices(log)
    if (logged := log.logging_probabilities) is not None:
        least = 1.0
        for chunk in chunks(len(log), len(log.actions)):
            part = logged[chunk]
            chances = part if isinstance(part, np.ndarray) else part.toarray()
            eligible = True if log.eligible is None else log.eligible[chunk].toarray()
            least = chances.min(where=eligible, initial=least)
        if not least:
            raise unsupported
        return float(least), []
    if ((propensity == 1) & (choices > 1)).any():
        raise unsupported
    if log.propensity_floor is not None:
        return log.propensity_floor, []
    least = float(propensity.min())
    if np.allclose(propensity * choices, 1, rtol=1e-3):
        return least, []
    return least, [
        f"The least propensity in the log, {least:.3g}, is taken as the logger's least for any "
        "action. If it had a lower one, give that as propensity_floor=."
    ]


def _deal(plan: _Plan) -> list[Ints]:
    """Row numbers for each run, in the order of time. A user stays within one run."""
    log = plan.log
    units = np.arange(len(log)) if log.user_id is None else log.user_id.codes.astype(np.int64)
    units = np.where(units < 0, units.max() + 1 + np.arange(len(log)), units)
    distinct, units = np.unique(units, return_inverse=True)
    owners = stream(plan.seed, PARTS).permutation(len(distinct))[units] % plan.replications
    order = np.arange(len(log)) if log.time is None else np.argsort(log.time, kind="stable")
    order = order[np.argsort(owners[order], kind="stable")]
    sizes = np.bincount(owners, minlength=plan.replications)
    if sizes.min() <= plan.warm_start:
        raise InputError(
            f"With replications={plan.replications} a run has {counted(sizes.min(), 'row')}, and "
            f"needs more than warm_start={plan.warm_start}. Lower one of the two."
        )
    return np.split(order, np.cumsum(sizes)[:-1])


def _run(
    plan: _Plan, features: LogFeatures, index: int, earlier: Ints, offered: Ints, advance: Advance
) -> list[Floats]:
    seed = int(stream(plan.seed, START, index).integers(2**32))
    players = [
        Player(p, replace(features.problem, seed=seed), plan.feedback) for p in plan.policies
    ]
    streams = [stream(plan.seed, POLICY, index) for _ in players]
    for player in players:
        features.teach(player, earlier)
    kept = [[np.empty(0)] for _ in players]
    for chunk in chunks(len(offered), features.problem.cells):
        offers, logged = features.offers(offered[chunk]), decisions_in(plan.log, offered[chunk])
        for player, rng, rewards in zip(players, streams, kept, strict=True):
            rewards.append(logged.rewards[player.replay(offers, logged, rng)])
        advance(len(logged.rewards) / len(offered))
    return [np.concatenate(rewards) for rewards in kept]

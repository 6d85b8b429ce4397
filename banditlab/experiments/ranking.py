"""Estimators ranked over many random problems, against the best classic one on each."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Annotated, Any

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError
from banditlab.core.parallel import Advance, Progress, spread_jobs
from banditlab.core.settings import Range, checked
from banditlab.core.statistics import std_error_of_mean
from banditlab.estimators.catalogue import CATALOGUE, GENERAL, Estimators, as_estimators
from banditlab.estimators.uncertainty.intervals import settle
from banditlab.experiments.accuracy import accuracy
from banditlab.experiments.problems import RandomProblem
from banditlab.experiments.studies import FOR_ANY_WORLD, StudyOptions
from banditlab.experiments.trials import terms_on_log

YARDSTICKS = ("ips", "snips", "dm", "dr", "sndr")


@dataclass(frozen=True, repr=False)
class Ranking:
    """What `rank_estimators` returns."""

    curves: pd.DataFrame  # one row a problem and estimator; relative_rmse is to the best yardstick
    replications: int
    level: float

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row an estimator, the best first. Means of ratios are geometric."""
        best_of_all = self.curves.groupby("problem")["rmse"].transform("min")
        table = self.curves.assign(to_all=_ratio(self.curves["rmse"], best_of_all))
        records = {}
        for name, own in table.groupby("estimator", sort=False):
            logs = np.log(own["relative_rmse"].to_numpy())
            records[name] = {
                "relative_rmse": (mean := math.exp(logs.mean())),
                "relative_rmse_std_error": mean * float(std_error_of_mean(logs)),
                "worst": own["relative_rmse"].max(),
                "relative_to_all": math.exp(np.log(own["to_all"].to_numpy()).mean()),
                "worst_to_all": own["to_all"].max(),
                "coverage": own["coverage"].mean(),
                "least_coverage": own["coverage"].min(),
            }
        ranked = pd.DataFrame.from_dict(records, "index").rename_axis("estimator")
        return ranked.sort_values("relative_rmse", kind="stable")

    def __repr__(self) -> str:
        return repr(self.summary[["relative_rmse", "worst", "coverage"]])


def _ratio(errors: "pd.Series[float]", best: "pd.Series[float]") -> "pd.Series[float]":
    return errors.clip(lower=1e-12) / best.clip(lower=1e-12)


def rank_estimators(
    problems: int = 100,
    *,
    estimators: Estimators | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Ranking:
    """Run estimators on `problems` random problems, which `seed` picks.

    Each problem takes one of `rows` as its size. `keywords` are `rows`, `replications`,
    `reward_model`, `intervals`, `level` and `seed`, as in `StudyOptions`.
    """
    count = checked("problems", problems, Annotated[int, Range(1, 100_000)])
    options = StudyOptions.from_keywords(keywords)
    options.refuse_all_but(FOR_ANY_WORLD, "Random problems")
    if isinstance(options.reward_model, str) and options.reward_model == "truth":
        raise InputError("Random problems take no reward_model=truth: the direct method would win.")
    chosen = as_estimators(GENERAL if estimators is None else estimators)
    chosen = as_estimators([*chosen, *(n for n in YARDSTICKS if CATALOGUE[n] not in chosen)])

    def solve(number: int, advance: Advance) -> list[dict[str, Any]]:
        problem = RandomProblem.draw(options.seed, number, options.sizes)
        answers = np.empty((len(chosen), options.replications, 3))
        for replication in range(options.replications):
            log, target = problem.log(replication)
            each = terms_on_log(log, target, chosen, options.reward_model, replication)
            for own, estimator, terms in zip(answers, chosen, each, strict=True):
                found = settle(estimator, terms, options.level, options.intervals, replication)
                # With no answer a user is left with the logged mean, and that error counts.
                value = found.value if math.isfinite(found.value) else log.reward.mean()
                own[replication] = value, *found.interval
            advance(1 / options.replications)
        return [
            {"problem": number, "estimator": estimator.name, "rows": problem.rows}
            | accuracy(pd.DataFrame(own, columns=["value", "low", "high"]), problem.true_value, 0)
            | problem.facts
            for estimator, own in zip(chosen, answers, strict=True)
        ]

    curves = pd.DataFrame(chain.from_iterable(spread_jobs(solve, count, n_jobs, progress)))
    best = curves[curves["estimator"].isin(YARDSTICKS)].groupby("problem")["rmse"].min()
    curves.insert(3, "relative_rmse", _ratio(curves["rmse"], curves["problem"].map(best)))
    return Ranking(curves.drop(columns="undefined"), options.replications, options.level)

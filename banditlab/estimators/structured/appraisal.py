"""What evaluating slates or continuous actions returns: each estimator's value and lift."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.settings import Level, Natural, Settings
from banditlab.estimators.base import Estimator
from banditlab.estimators.terms import Terms
from banditlab.estimators.uncertainty.intervals import settle, table_of, tuned_settings

FEW_EFFECTIVE_ROWS = 100  # below which normal intervals cover too seldom


@dataclass(frozen=True, kw_only=True)
class AppraisalOptions(Settings):
    """The keywords that `evaluate_continuous` and `evaluate_slates` share."""

    reward_model: Any = "ridge"
    intervals: Literal["normal", "bootstrap"] = "normal"
    level: Level = 0.95
    seed: Natural = 0


@dataclass(frozen=True, repr=False)
class Appraisal:
    """Estimates with no verdict, as each rests on an assumption that the log cannot check."""

    estimates: pd.DataFrame  # one row an estimator: value and lift, with their intervals
    logged_value: float
    rows: int  # slates, or decisions
    unit: str  # "slate" or "row"
    level: float
    tuned: dict[str, dict[str, float]]
    context: list[str]
    notes: list[str]
    warnings: list[str]

    def __repr__(self) -> str:
        return "\n".join(
            [self.estimates.to_string(), *(f"Warning: {text}" for text in self.warnings)]
        )


@dataclass(frozen=True)
class _Lift(Estimator):
    """Another estimator less the logged reward, paired row by row."""

    of: Estimator

    def scores(self, terms: Terms) -> Any:
        return self.of.scores(terms)

    def columns(self, terms: Terms) -> tuple[Floats, ...]:
        columns = super().columns(terms)
        if len(columns) % 2:
            return *columns[:-1], columns[-1] - terms.reward
        return *columns, -terms.reward


def appraise(
    terms: Terms, estimators: Sequence[Estimator], options: AppraisalOptions, **facts: Any
) -> Appraisal:
    how = terms, options.level, options.intervals, options.seed
    values, lifts = {}, {}
    tuned: dict[str, dict[str, float]] = {}
    for given in estimators:
        estimator = given.tuned(terms)
        values[given.name] = settle(estimator, *how)
        lifts[given.name] = settle(_Lift(estimator), *how)
        tuned |= tuned_settings(given, estimator)
    lift = table_of(lifts, with_intervals=True).drop(columns="std_error")
    table = table_of(values, with_intervals=True).join(
        lift.set_axis(["lift", "lift_low", "lift_high"], axis=1)
    )
    (logged,) = terms.means(lambda t: (t.reward,))
    return Appraisal(table, logged, len(terms), level=options.level, tuned=tuned, **facts)

"""What evaluating slates or continuous actions returns: each estimator's value and lift."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.settings import Level, Natural, Settings
from banditlab.estimators.base import Estimator
from banditlab.estimators.terms import Terms
from banditlab.estimators.uncertainty.intervals import (
    ESTIMATE_COLUMNS,
    labels,
    settle,
    tuned_settings,
)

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

    def without_bias(self, terms: Terms) -> Estimator | None:
        return _Lift(unbiased) if (unbiased := self.of.without_bias(terms)) else None

    def columns(self, terms: Terms) -> tuple[Floats, ...]:
        columns = super().columns(terms)
        if len(columns) % 2:
            return *columns[:-1], columns[-1] - terms.reward
        return *columns, -terms.reward


def appraise(
    terms: Terms, estimators: Sequence[Estimator], options: AppraisalOptions, **facts: Any
) -> Appraisal:
    how = terms, options.level, options.intervals, options.seed
    rows = {}
    tuned: dict[str, dict[str, float]] = {}
    for given in estimators:
        estimator = given.tuned(terms)
        value, lift = settle(estimator, *how), settle(_Lift(estimator), *how)
        rows[given.name] = *value[:2], *value.interval, lift.value, *lift.interval
        tuned |= tuned_settings(given, estimator)
    columns = labels((*ESTIMATE_COLUMNS, "lift", "lift_low", "lift_high"))
    table = pd.DataFrame(np.array(list(rows.values())), labels(rows, "estimator"), columns)
    (logged,) = terms.means(lambda t: (t.reward,))
    return Appraisal(table, logged, len(terms), level=options.level, tuned=tuned, **facts)

"""The lift within each value of a column, and where it runs against the whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from banditlab.core.arrays import Ints
from banditlab.core.errors import InputError, listed, suggestion
from banditlab.estimators.headline import Inference
from banditlab.estimators.outside_models import OUTCOME_ROLES
from banditlab.estimators.results import verdict_of
from banditlab.estimators.terms import Terms
from banditlab.logs import Log
from banditlab.logs.rows import rows_where

MOST_SEGMENTS = 100
MOST_NUMBERS = 12  # a numeric column with more values is cut into quarters
BLANK = "(blank)"


@dataclass(frozen=True)
class Segments:
    column: str
    rows: dict[str, Ints]

    @classmethod
    def of(cls, log: Log, name: str) -> "Segments":
        cells = _cells(log, name)
        if len(cells.categories) > MOST_SEGMENTS:
            raise InputError(
                f"segments={name} has {len(cells.categories):,} values, and the limit is "
                f"{MOST_SEGMENTS}. Group them into a coarser column."
            )

        def rows_with(code: int) -> Ints:
            return rows_where(len(log), lambda rows: cells.codes[rows] == code)

        labels = [*enumerate(map(str, cells.categories)), (-1, BLANK)]
        return cls(name, {text: rows for code, text in labels if len(rows := rows_with(code))})

    def table(self, terms: Terms, level: float, *, blocked: bool) -> pd.DataFrame:
        """One row a segment. The intervals hold together at `level`."""
        each, records = 1 - (1 - level) / len(self.rows), []
        for rows in self.rows.values():
            inference = Inference(terms.take(rows))
            lift, logged = inference.lift(each), inference.logged_value
            verdict = "cannot_tell" if blocked else verdict_of(lift.interval)
            records.append(
                (len(rows), logged, logged + lift.value, lift.value, *lift.interval, verdict)
            )
        columns = ["rows", "logged_value", "value", "lift", "lift_low", "lift_high", "verdict"]
        return pd.DataFrame(records, pd.Index(list(self.rows), name="segment"), columns)

    def reversals(self, table: pd.DataFrame, terms: Terms, lift: float) -> Iterator[str]:
        overall, opposite = ("better", "worse") if lift > 0 else ("worse", "better")
        if len(against := table.index[table["verdict"] == opposite]):
            yield (
                f"Reversal: the target looks {overall} overall, but is {opposite} where "
                f"{self.column} is {listed(against)}."
            )
        elif (table["verdict"] == overall).any() and (table["lift"] * lift > 0).all():
            naive = _naive_lift(terms)
            if naive * lift < 0:
                yield (
                    f"Reversal (Simpson's paradox): the target is {overall} for every "
                    f"{self.column}, yet a plain average of the rows where the log agrees with it "
                    f"makes it look {opposite} ({naive:+.3g}). The logger favoured its actions in "
                    "some segments; the weighted answer is the right one."
                )


def _naive_lift(terms: Terms) -> float:
    agreeing, earned, logged = terms.means(lambda t: (t.chance, t.chance * t.reward, t.reward))
    return earned / agreeing - logged if agreeing else 0.0


def _cells(log: Log, name: str) -> pd.Categorical:
    if (column := log.other.find(name)) in {log.roles.get(role, "") for role in OUTCOME_ROLES}:
        raise InputError(f"segments={name} must be a column that is known before the decision.")
    if name in log.context:
        values = log.context[name]
    elif column is not None:
        values = log.other.features([column])[column]
    elif name in ("position", "logger_id") and getattr(log, name) is not None:
        return pd.Categorical(getattr(log, name))
    else:
        known = [*log.context.columns, *log.other.names]
        raise InputError(f"segments={name} is not a column. {suggestion(name, known)}")
    if values.dtype != np.float64:
        return pd.Categorical(values)
    if values.nunique() <= MOST_NUMBERS:  # codes such as 007 and 7 must stay apart
        numbers = pd.Categorical(values).rename_categories(lambda number: f"{number:.15g}")
        return numbers if column is None else log.other.text(column)
    edges = np.unique(values.quantile([0, 0.25, 0.5, 0.75, 1]))
    labels = pd.Index([f"{low:,.4g} to {high:,.4g}" for low, high in pairwise(edges)])
    if not labels.is_unique:
        labels = pd.Index([f"{low} to {high}" for low, high in pairwise(edges)])
    return pd.Categorical(pd.cut(values, edges.tolist(), labels=list(labels), include_lowest=True))

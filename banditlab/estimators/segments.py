"""The lift within each value of a column, and where it runs against the whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, listed, suggestion
from banditlab.estimators.cautions import unsound_weights
from banditlab.estimators.headline import Inference
from banditlab.estimators.outside_models import OUTCOME_ROLES
from banditlab.estimators.results import verdict_of
from banditlab.estimators.terms import Terms
from banditlab.logs import Log
from banditlab.logs.rows import categorical, rows_where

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
            inference = Inference(_part(terms, rows))
            lift, logged = inference.lift(each), inference.logged_value
            is_sound = unsound_weights(inference) is None
            verdict = verdict_of(lift.interval) if is_sound and not blocked else "cannot_tell"
            figures = logged, logged + lift.value, lift.value, *lift.interval
            records.append((len(rows), *figures, verdict, is_sound))
        columns = ["rows", "logged_value", "value", "lift", "lift_low", "lift_high", "verdict"]
        index = pd.Index(list(self.rows), name="segment")
        return pd.DataFrame(records, index, [*columns, "weights_average_one"])

    def unsound(self, table: pd.DataFrame) -> Iterator[str]:
        if len(names := table.index[~table["weights_average_one"]]):
            yield (
                f"The weights do not average 1 where {self.column} is {listed(names)}. There, the "
                "propensities are wrong, rows are missing, or the target picks actions that the "
                "logger could not; or else the column was recorded after the decision."
            )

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


def _part(terms: Terms, rows: Ints) -> Terms:
    """Rewards that do not vary, as with no sale, say nothing of their scale; the whole log does."""
    part = terms.take(rows)
    if part.users is not None:  # so that sums by user cost no more than the segment's rows
        part = replace(part, users=pd.factorize(part.users)[0])
    if part.reward_range is None and np.ptp(part.extremes(lambda t: t.reward)) == 0:
        low, high = terms.extremes(lambda t: t.reward)
        return replace(part, reward_range=(low, high)) if low < high else part
    return part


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
    return _quarters(values.to_numpy())


def _quarters(values: Floats) -> pd.Categorical:
    """Equal values stay together, so a column that is mostly 0 is cut into 0 and the rest."""
    known = values[~np.isnan(values)]
    cuts = np.quantile(known, [0.25, 0.5, 0.75], method="lower")
    tops = np.unique([*cuts.clip(max=known[known < known.max()].max()), known.max()])
    spans = list(
        zip([known.min(), *(known[known > top].min() for top in tops[:-1])], tops, strict=True)
    )
    for style in (",.7g", ",.17g"):
        labels = [" to ".join(dict.fromkeys(f"{end:{style}}" for end in span)) for span in spans]
        if len(set(labels)) == len(labels):
            break
    codes = np.where(np.isnan(values), -1, np.searchsorted(tops, values))
    return categorical(codes, labels)

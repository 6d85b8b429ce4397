"""A policy that has finished learning, and reads the user's own columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats
from banditlab.core.errors import InputError, listed
from banditlab.logs.arguments import as_features
from banditlab.logs.source import as_text
from banditlab.logs.spelling import id_text, in_days, utc_times

Kind = Literal["number", "text"]
Values = dict[str, Any]  # by column: a float or a text, with NaN or "" for a blank


@dataclass(frozen=True, kw_only=True)
class FixedPolicy(ABC):
    """It scores the actions, and plays the best eligible one, or with `softmax` draws by score."""

    actions: tuple[str, ...]
    columns: dict[str, Kind]  # those that it reads
    softmax: bool = False
    training_marks: tuple[str, ...] = field(default=(), repr=False)  # see estimators.provenance

    @abstractmethod
    def scores(self, table: pd.DataFrame) -> Floats:
        """One row of scores for each row of a table from `typed_columns`."""

    def scores_of(self, values: Values) -> Sequence[float]:
        """The scores for one context."""
        row = pd.DataFrame({name: [value] for name, value in values.items()}, index=[0])
        return list(self.scores(typed_columns(row, self.columns))[0])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {action: place for place, action in enumerate(self.actions)}

    def probabilities(self, contexts: Any, eligible: Bools | None = None) -> Floats:
        """One column an action. A row on which no action is eligible is all zeros."""
        scores = self.scores(typed_columns(contexts, self.columns))
        allowed = np.ones(scores.shape, bool) if eligible is None else np.asarray(eligible, bool)
        if allowed.shape != scores.shape:
            raise InputError(f"eligible must have the shape {scores.shape}, not {allowed.shape}.")
        scores = np.where(allowed, scores, np.finfo(float).min / 2)
        if self.softmax:
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        else:
            shares = scores.argmax(axis=1)[:, None] == np.arange(len(self.actions))
        return np.asarray(allowed * shares / shares.sum(axis=1, keepdims=True))

    def predict(self, contexts: Any, eligible: Bools | None = None) -> Any:
        """The likeliest action for each row."""
        return np.array(self.actions, object)[self.probabilities(contexts, eligible).argmax(axis=1)]

    def chances(self, context: Mapping[str, Any], offered: Sequence[str]) -> list[float]:
        """The probability of each offered action for one context, without NumPy's overhead.

        An action that the policy does not know gets none, unless it knows none of them.
        """
        scores, places = self.scores_of(self._values(context)), self._places
        own = [scores[places[action]] if action in places else -math.inf for action in offered]
        if (top := max(own)) == -math.inf:
            return [1 / len(own)] * len(own)
        if self.softmax:
            shares = [math.exp(score - top) for score in own]
            total = sum(shares)
            return [share / total for share in shares]
        tied = [at for at, score in enumerate(own) if score == top]
        chances = [0.0] * len(own)
        chances[min(tied, key=lambda at: places[offered[at]])] = 1.0
        return chances

    def _values(self, context: Mapping[str, Any]) -> Values:
        values: Values = {}
        for name, kind in self.columns.items():
            try:
                value = context[name]
                if kind == "number":
                    values[name] = math.nan if value is None or value == "" else float(value)
                else:
                    values[name] = "" if value is None or value != value else id_text(value)
            except KeyError:
                raise InputError(
                    f"The context lacks {name!r}, which the policy reads. Pass None for a blank."
                ) from None
            except (TypeError, ValueError):
                raise InputError(
                    f"The context's {name!r} is {value!r:.40}, not a number."
                ) from None
        return values


def kinds_of(table: pd.DataFrame) -> dict[str, Kind]:
    return {
        name: "text" if isinstance(table[name].dtype, pd.CategoricalDtype) else "number"
        for name in table.columns
    }


def _with_days(table: pd.DataFrame, kinds: dict[str, Kind]) -> pd.DataFrame:
    """Typed dates become days since 1970, unless they were fitted on as text."""
    for at, (name, dtype) in enumerate(table.dtypes.items()):
        if dtype.kind == "M" and kinds.get(str(name)) != "text":
            table = table.copy(deep=False)
            table.isetitem(at, in_days(utc_times(table.iloc[:, at])))
    return table


def typed_columns(contexts: Any, kinds: dict[str, Kind] | None = None) -> pd.DataFrame:
    """A table or an array as columns of floats or of text; with `kinds`, just those columns."""
    if kinds is not None and isinstance(contexts, pd.DataFrame):
        contexts = contexts.loc[:, [str(name) in kinds for name in contexts.columns]]
    if isinstance(contexts, pd.DataFrame):
        contexts = _with_days(contexts, kinds or {})
    table = as_features("X", contexts, "x")
    found = kinds_of(table)
    kinds = found if kinds is None else kinds
    if missing := [name for name in kinds if name not in found]:
        raise InputError(f"The contexts lack columns that were fitted on: {listed(missing)}.")
    columns: dict[str, Any] = {}
    for name, kind in kinds.items():
        if kind == "text":
            columns[name] = as_text(table[name])
            continue
        if found[name] == "text" and table[name].notna().any():
            raise InputError(f"Column {name!r} holds text, but held numbers when it was fitted on.")
        columns[name] = table[name].to_numpy(float)
        if len(rows := np.flatnonzero(np.isinf(columns[name]))):
            raise InputError(f"Column {name!r} is infinite, first at row {rows[0] + 1}.")
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)

"""A policy that has finished learning, and reads the user's own columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, chunks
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
        scores = self._allowed_scores(contexts, eligible)
        if self.softmax:
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
        else:
            shares = np.zeros(scores.shape)
            shares[np.arange(len(scores)), scores.argmax(axis=1)] = 1.0
        return np.asarray(shares if eligible is None else shares * np.asarray(eligible, bool))

    def _allowed_scores(self, contexts: Any, eligible: Bools | None) -> Floats:
        scores = self.scores(typed_columns(contexts, self.columns))
        if eligible is None:
            return scores
        if (allowed := np.asarray(eligible, bool)).shape != scores.shape:
            raise InputError(f"eligible must have the shape {scores.shape}, not {allowed.shape}.")
        return np.where(allowed, scores, np.finfo(float).min / 2)

    def predict(self, contexts: Any, eligible: Bools | None = None) -> Any:
        """The likeliest action for each row."""
        choices = self._allowed_scores(contexts, eligible).argmax(axis=1)
        return np.array(self.actions, object)[choices]

    def chances(self, context: Mapping[str, Any], offered: Sequence[str]) -> list[float]:
        """The probability of each offered action for one context, without NumPy's overhead.

        An action that the policy does not know gets none, unless it knows none of them.
        """
        own = self.scores_of(self._values(context))
        if is_reordered := offered is not self.actions:
            places = self._places
            own = [own[places[action]] if action in places else -math.inf for action in offered]
        if (top := max(own)) == -math.inf:
            return [1 / len(own)] * len(own)
        if self.softmax:
            shares = [math.exp(score - top) for score in own]
            total = sum(shares)
            return [share / total for share in shares]
        best = own.index(top)
        if is_reordered and own.count(top) > 1:  # a tie goes to the policy's own first action
            tied = (at for at, score in enumerate(own) if score == top)
            best = min(tied, key=lambda at: places[offered[at]])
        chances = [0.0] * len(own)
        chances[best] = 1.0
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
        name: "text" if isinstance(dtype, pd.CategoricalDtype) else "number"
        for name, dtype in zip(table.columns, table.dtypes, strict=True)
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
    if isinstance(contexts, pd.DataFrame):
        if kinds is not None and list(contexts.columns) != list(kinds):
            contexts = contexts.loc[:, [str(name) in kinds for name in contexts.columns]]
        contexts = _with_days(contexts, kinds or {})
    # pandas is slow column by column, so a table that needs no conversion is passed on whole.
    table = contexts if _is_floats(contexts) else as_features("X", contexts, "x")
    found = kinds_of(table)
    kinds = found if kinds is None else kinds
    if missing := [name for name in kinds if name not in found]:
        raise InputError(f"The contexts lack columns that were fitted on: {listed(missing)}.")
    table = (table if list(found) == list(kinds) else table[list(kinds)]).reset_index(drop=True)
    for name, kind in kinds.items():
        if kind == "text":
            table[name] = as_text(table[name])
        elif found[name] == "text":
            if table[name].notna().any():
                raise InputError(
                    f"Column {name!r} holds text, but held numbers when it was fitted on."
                )
            table[name] = np.nan
    numbers = table.select_dtypes(float)
    for rows in chunks(len(table), numbers.shape[1]):
        if (infinite := np.isinf(numbers.iloc[rows].to_numpy())).any():
            row, place = np.argwhere(infinite)[0]
            raise InputError(
                f"Column {numbers.columns[place]!r} is infinite, first at row "
                f"{rows.start + row + 1}."
            )
    return table


def _is_floats(contexts: Any) -> bool:
    return (
        isinstance(contexts, pd.DataFrame)
        and contexts.columns.is_unique
        and all(type(name) is str for name in contexts.columns.tolist())
        and set(contexts.dtypes) == {np.dtype(float)}
    )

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
from banditlab.core.features import names_by_kind, number_columns
from banditlab.logs.arguments import as_features
from banditlab.logs.source import as_text
from banditlab.logs.spelling import id_text, in_days, utc_times

Kind = Literal["number", "text"]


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

    def scores_of(self, context: Mapping[str, Any]) -> Any:
        """The scores for one context, as an array."""
        values = self._values(context)
        row = pd.DataFrame({name: [value] for name, value in values.items()}, index=[0])
        return self.scores(typed_columns(row, self.columns))[0]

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

    def choice(self, context: Mapping[str, Any], offered: Sequence[str]) -> int | None:
        """The place of the best offered action for one context, or None if it knows none."""
        scores = self.scores_of(context)
        if offered is self.actions:
            return int(scores.argmax())
        own, places = scores.tolist(), self._places
        # A tie goes to the policy's own first action.
        known = [(-own[places[a]], places[a], at) for at, a in enumerate(offered) if a in places]
        return min(known)[-1] if known else None

    def chances(self, context: Mapping[str, Any], offered: Sequence[str]) -> list[float] | None:
        """The softmax over the offered actions for one context, or None if it knows none."""
        own, places = self.scores_of(context).tolist(), self._places
        if offered is not self.actions:
            own = [own[places[action]] if action in places else -math.inf for action in offered]
        if (top := max(own)) == -math.inf:
            return None
        shares = [math.exp(score - top) for score in own]
        if math.isnan(total := sum(shares)):
            raise InputError("A number in the context is infinite, or too large to score.")
        return [share / total for share in shares]

    def _values(self, context: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._value(context, name) for name in self.columns}

    def _value(self, context: Mapping[str, Any], name: str) -> Any:
        """A float or a text, with NaN or "" for a blank."""
        try:
            value = context[name]
            if self.columns[name] == "number":
                return math.nan if value is None or value == "" else float(value)
            return "" if value is None or value != value else id_text(value)
        except KeyError:
            raise InputError(
                f"The context lacks {name!r}, which the policy reads. Pass None for a blank."
            ) from None
        except (TypeError, ValueError):
            raise InputError(f"The context's {name!r} is {value!r:.40}, not a number.") from None


def kinds_of(table: pd.DataFrame) -> dict[str, Kind]:
    texts = set(names_by_kind(table)[1])
    return {name: "text" if name in texts else "number" for name in table.columns.tolist()}


def _with_days(table: pd.DataFrame, kinds: dict[str, Kind]) -> pd.DataFrame:
    """Typed dates become days since 1970, unless they were fitted on as text."""
    for at, (name, dtype) in enumerate(table.dtypes.items()):
        if dtype.kind == "M" and kinds.get(str(name)) != "text":
            table = table.copy(deep=False)
            table.isetitem(at, in_days(utc_times(table.iloc[:, at])))
    return table


def typed_columns(contexts: Any, kinds: dict[str, Kind] | None = None) -> pd.DataFrame:
    """A table or an array as columns of floats or of text; with `kinds`, just those columns."""
    table = contexts
    if isinstance(table, pd.DataFrame) and kinds is not None:
        is_wanted = [str(name) in kinds for name in table.columns.tolist()]
        table = table if all(is_wanted) else table.loc[:, is_wanted]
    # pandas is slow column by column, so a table that needs no conversion is passed on whole.
    if _is_floats(table):
        found: dict[str, Kind] = dict.fromkeys(table.columns.tolist(), "number")
    else:
        table = _with_days(table, kinds or {}) if isinstance(table, pd.DataFrame) else table
        found = kinds_of(table := as_features("X", table, "x"))
    kinds = found if kinds is None else kinds
    if missing := [name for name in kinds if name not in found]:
        raise InputError(f"The contexts lack columns that were fitted on: {listed(missing)}.")
    typed: pd.DataFrame = table if list(found) == list(kinds) else table[list(kinds)]
    typed = typed.reset_index(drop=True)
    for name, kind in kinds.items():
        if kind == "text":
            typed[name] = as_text(typed[name])
        elif found[name] == "text":
            if typed[name].notna().any():
                raise InputError(
                    f"Column {name!r} holds text, but held numbers when it was fitted on."
                )
            typed[name] = np.nan
    for name, values in number_columns(typed, [n for n in kinds if kinds[n] == "number"]):
        if (infinite := np.isinf(values)).any():
            raise InputError(f"Column {name!r} is infinite, first at row {infinite.argmax() + 1}.")
    return typed


def _is_floats(contexts: Any) -> bool:
    return (
        isinstance(contexts, pd.DataFrame)
        and contexts.columns.is_unique
        and all(type(name) is str for name in contexts.columns.tolist())
        and set(contexts.dtypes.tolist()) == {np.dtype(float)}
    )

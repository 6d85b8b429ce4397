"""What every learner shares: checked settings, and checked and encoded inputs."""

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted, listed, suggestion
from banditlab.core.features import MOST_INDICATORS, MOST_LEVELS, Encoder
from banditlab.core.parallel import stream
from banditlab.core.settings import annotations, checked
from banditlab.logs.arguments import as_floats, refuse_mixed_orders
from banditlab.serving.fixed import Kind, kinds_of, typed_columns

FOLDS = 5
MOST_CELLS = 10_000_000  # of a matrix that is made from a log


@dataclass(eq=False)
class Learner:
    """In scikit-learn's manner: fields are settings, and what `fit` finds ends in an underscore."""

    def __post_init__(self) -> None:
        owner: type = type(self)
        for name, value in self.get_params().items():
            setattr(self, name, checked(name, value, annotations(owner)[name]))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        for name in settings.keys() - (known := self.get_params()).keys():
            raise InputError(f"{name} is not a setting. {suggestion(name, known)}")
        vars(self).update(settings)
        self.__post_init__()
        return self

    def __sklearn_clone__(self) -> Self:
        return replace(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.base import BaseEstimator

        return BaseEstimator().__sklearn_tags__()

    def _require_fit(self, attribute: str) -> None:
        if attribute not in vars(self):
            raise InputError(f"This {type(self).__name__} has not been fitted. Call fit first.")


@dataclass(frozen=True)
class Design:
    """An encoder that also serves new tables, whatever texts they hold."""

    encoder: Encoder
    kinds: dict[str, Kind]
    places: dict[str, dict[str, int]]  # of each text's indicator; "" stands for a blank

    @classmethod
    def fit(cls, table: pd.DataFrame) -> "Design":
        encoder = Encoder.fit(table)
        places = {
            name: {
                text: int(place)
                for text, place in zip([*table[name].cat.categories, ""], columns, strict=True)
                if place >= 0
            }
            for name, columns in encoder.levels.items()
        }
        return cls(encoder, kinds_of(table), places)

    def matrix(self, contexts: Any) -> Floats:
        table = same_columns(contexts, self.kinds)
        levels: dict[str, Ints] = {
            name: np.array([places.get(text, -1) for text in (*table[name].cat.categories, "")])
            for name, places in self.places.items()
        }
        return replace(self.encoder, levels=levels).transform(table)


def warn_of_overlooked(design: Design, contexts: Any, treatment: Floats) -> None:
    """For a treatment whose propensity is not known, and will be fitted."""
    if not design.places:
        return
    table = same_columns(contexts, design.kinds)
    if names := design.encoder.overlooked(table, treatment - treatment.mean()):
        warnings.warn(
            f"The treatment depends on {listed(names)}, which has too many values to adjust for, "
            f"so the effects may be far off. Group them into at most {MOST_LEVELS}, or give "
            "propensity=.",
            stacklevel=2,
        )


def encoded_width(table: pd.DataFrame) -> int:
    """About how many columns the table takes as a matrix."""
    levels = [
        min(len(c.cat.categories), MOST_LEVELS) for _, c in table.select_dtypes("category").items()
    ]
    return table.shape[1] + min(sum(levels), MOST_INDICATORS)


def same_columns(contexts: Any, kinds: dict[str, Kind]) -> pd.DataFrame:
    """The columns that were fitted on: a table's by name, and an array's in order."""
    if not isinstance(contexts, pd.DataFrame):
        contexts = typed_columns(contexts)
        if contexts.shape[1] != len(kinds):
            found = counted(contexts.shape[1], "column")
            raise InputError(f"X has {found}, but had {len(kinds):,} when it was fitted on.")
        contexts = contexts.set_axis(list(kinds), axis=1)
    return typed_columns(contexts, kinds)


def same_order(contexts: Any, **columns: Any) -> None:
    refuse_mixed_orders({"X": contexts, **columns})


def training_table(contexts: Any, fewest: int = 1) -> pd.DataFrame:
    table = typed_columns(contexts)
    if len(table) < fewest or not table.shape[1]:
        raise InputError(
            f"X needs at least {counted(fewest, 'row')} and a column; its shape is {table.shape}."
        )
    return table


def encoded(contexts: Any, fewest: int = 1) -> tuple[Design, Floats]:
    design = Design.fit(table := training_table(contexts, fewest))
    if not design.encoder.names:
        raise InputError("X has nothing to learn from: its columns are blank, or no text repeats.")
    return design, design.encoder.transform(table)


def as_numbers(name: str, values: Any, rows: int) -> Floats:
    """One finite number a row."""
    numbers = np.array(as_floats(name, values))
    _check_length(name, numbers, rows)
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise InputError(
            f"{name} is blank or infinite in {counted(len(bad), 'row')}, first at row {bad[0] + 1}."
        )
    return numbers


def as_varying(name: str, values: Any, rows: int) -> Floats:
    if np.ptp(numbers := as_numbers(name, values, rows)) == 0:
        raise InputError(f"{name} is {numbers[0]:g} in every row, so it can show no effect.")
    return numbers


def as_weights(values: Any, rows: int) -> Floats:
    if values is None:
        return np.ones(rows)
    weights = as_numbers("sample_weight", values, rows)
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight cannot be negative, or zero throughout.")
    return np.asarray(weights / weights.mean())


def row_means(scores: Floats) -> Floats:
    """As a column. NumPy's own `mean` is slow across a few actions."""
    means = np.einsum("ij->i", scores)[:, None]
    return np.asarray(np.divide(means, scores.shape[1], out=means))


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def as_propensities(values: Any, rows: int) -> Floats:
    """One probability of treatment for all rows, or one for each."""
    given = as_numbers("propensity", np.full(rows, values) if np.isscalar(values) else values, rows)
    if len(bad := np.flatnonzero((given <= 0) | (given >= 1))):
        raise InputError(
            f"propensity is not strictly between 0 and 1 in {counted(len(bad), 'row')}, "
            f"first at row {bad[0] + 1} ({given[bad[0]]:g})."
        )
    return given


def as_clusters(values: Any, rows: int, fewest: int = 2) -> Ints:
    """Codes from 0. Without `values` each row is its own cluster, as is any row with a blank."""
    if values is None:
        return np.arange(rows)
    _check_length("cluster", values, rows)
    codes = pd.factorize(pd.Series(values))[0]
    codes[codes < 0] = codes.max() + 1 + np.arange(np.count_nonzero(codes < 0))
    if codes.max() + 1 < fewest:
        found = counted(codes.max() + 1, "cluster")
        raise InputError(f"The rows fall in {found}, and at least {fewest} are needed.")
    return codes


def deal(clusters: Ints, count: int, seed: int) -> Ints:
    """A fold for each row, the same throughout a cluster."""
    return np.asarray(stream(seed, count).permutation(clusters.max() + 1)[clusters] % count)


def _check_length(name: str, values: Any, rows: int) -> None:
    if len(values) != rows:
        raise InputError(f"{name} has {counted(len(values), 'row')}, but X has {rows:,}.")

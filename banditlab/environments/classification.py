"""A labelled table as a bandit: the actions are the classes, and the right one pays 1."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from importlib.metadata import distribution
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, counted, suggestion
from banditlab.core.features import Encoder
from banditlab.environments.base import Block, Environment
from banditlab.logs import Columns, Spelling, read_table
from banditlab.logs.hints import spoilt_numbers

MOST_CODES = 20  # numbers in a column such as 2, 3, 4, more
PLACEHOLDERS = ("?", "-", "na", "n/a", "#n/a", "nan", "null")  # for a blank, among numbers
UNNAMED = re.compile(r"unnamed_1|Unnamed: 0")  # a first column with no header: the row numbers


class _Examples(NamedTuple):
    features: Floats
    names: list[str]
    labels: pd.Categorical


@dataclass(frozen=True)
class Classification(Environment, Spelling):
    """Rounds are rows of `data`: a file, a DataFrame, or "digits" for scikit-learn's digits.

    `context` names the feature columns, by default all but the label. With `order="shuffled"`
    every row comes once before any comes again; with "independent", rows are drawn afresh.
    """

    data: str | pd.DataFrame = field(default="digits", hash=False)
    label: str = "label"
    context: tuple[str, ...] = ()
    order: Literal["shuffled", "independent"] = "shuffled"

    def blocks(self, truth: Generator, rng: Generator, sizes: Iterable[int]) -> Iterator[Block]:
        features, _, labels = self._examples
        classes = np.arange(len(labels.categories))
        waiting = np.empty(0, np.intp)
        for size in sizes:
            if self.order == "independent":
                waiting = rng.integers(len(labels), size=size)
            while len(waiting) < size:
                waiting = np.concatenate([waiting, rng.permutation(len(labels))])
            rows, waiting = waiting[:size], waiting[size:]
            yield Block(features[rows], (labels.codes[rows, None] == classes).astype(float))

    def action_ids(self) -> Sequence[str]:
        return list(self._examples.labels.categories)

    def feature_names(self) -> Sequence[str]:
        return self._examples.names

    def for_study(self) -> Self:
        return replace(self, order="independent")

    @cached_property
    def _examples(self) -> _Examples:
        is_digits = isinstance(self.data, str) and self.data == "digits"
        table = read_table(_digits() if is_digits else self.data, **self.spelling)
        if (label := table.find(self.label)) is None:
            raise InputError(
                f"The table has no label column {self.label!r}; name it with label=. "
                + suggestion(self.label, table.names)
            )
        labels = _labels(table, label)
        features = table.features(self._feature_columns(table, label), blanks=PLACEHOLDERS)
        for name in features.columns:
            _refuse_spoilt(table, name, features[name].values)
        encoder = Encoder.fit(features)
        return _Examples(np.ascontiguousarray(encoder.transform(features)), encoder.names, labels)

    def _feature_columns(self, table: Columns, label: str) -> list[str]:
        others = [name for name in table.names if name != label]
        if not self.context:  # in a table sorted by label, row numbers would give the answer away
            others = [name for name in others if not UNNAMED.fullmatch(name)]
        chosen: set[str] = set()
        for pattern in self.context or ("*",):
            found = [n for n in others if n == table.find(pattern) or fnmatchcase(n, pattern)]
            if not found:
                raise InputError(
                    f"No feature column matches context={pattern}. {suggestion(pattern, others)}"
                )
            chosen.update(found)
        return [name for name in others if name in chosen]


def _refuse_spoilt(table: Columns, name: str, values: Any) -> None:
    """One bad cell would otherwise take a whole numeric feature out of play."""
    if not isinstance(values, pd.Categorical):
        table.refuse(lambda rows: np.isinf(values[rows]), f"Column {name!r} is infinite")
    elif len(values.categories) > MOST_CODES and not table.source.is_categorical(name):
        for fault in spoilt_numbers(table, name, values):
            raise InputError(f"{fault} If not, leave it out with context=.")


def _labels(table: Columns, column: str) -> pd.Categorical:
    labels = table.text(column)
    if len(blank := np.flatnonzero(labels.codes < 0)):
        raise InputError(
            f"The label column {column!r} is blank in {counted(len(blank), 'row')}, first at "
            f"{table.where(int(blank[0]))}. Remove those rows, or name another column with label=."
        )
    classes = len(labels.categories)
    if not 2 <= classes <= max(100, len(labels) // 4):
        raise InputError(
            f"The label column {column!r} has {counted(classes, 'distinct value')} in "
            f"{counted(len(labels), 'row')}, so it does not hold classes. Name one with label=."
        )
    return labels


def _digits() -> pd.DataFrame:
    """Read from scikit-learn's own file, since importing it would take longer than a small run."""
    path = str(distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz"))
    pixels = [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]
    return pd.read_csv(path, names=[*pixels, "label"], dtype=dict.fromkeys(pixels, float))

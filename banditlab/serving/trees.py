"""A decision tree as plain data, and as rules in words."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.serving.fixed import FixedPolicy


@dataclass(frozen=True)
class AtMost:
    column: str
    threshold: float
    blank: bool | None = None  # a blank's answer; None, which means no, if none was ever seen

    def holds(self, value: float) -> bool:
        return bool(self.blank) if math.isnan(value) else value <= self.threshold

    def mask(self, table: pd.DataFrame) -> Bools:
        values = table[self.column].to_numpy()
        return np.where(np.isnan(values), bool(self.blank), values <= self.threshold)

    def words(self, answer: bool) -> str:
        text = f"{self.column} {'<=' if answer else '>'} {self.threshold:.15g}"
        return f"({text} or blank)" if self.blank == answer else text


@dataclass(frozen=True)
class IsBlank:
    column: str

    def holds(self, value: float) -> bool:
        return math.isnan(value)

    def mask(self, table: pd.DataFrame) -> Bools:
        return np.asarray(np.isnan(table[self.column].to_numpy()))

    def words(self, answer: bool) -> str:
        return f"{self.column} is {'' if answer else 'not '}blank"


@dataclass(frozen=True)
class Among:
    column: str
    levels: tuple[str, ...]  # "" stands for a blank

    def holds(self, value: str) -> bool:
        return value in self.levels

    def mask(self, table: pd.DataFrame) -> Bools:
        cells = table[self.column].cat
        answers = np.append(cells.categories.isin(self.levels), "" in self.levels)
        return np.asarray(answers[cells.codes.to_numpy()])

    def words(self, answer: bool) -> str:
        levels = ", ".join(level or "blank" for level in self.levels)
        choice = levels if len(self.levels) == 1 else f"one of {{{levels}}}"
        return f"{self.column} is {'' if answer else 'not '}{choice}"


Question = AtMost | IsBlank | Among


@dataclass(frozen=True)
class Leaf:
    action: str
    rows: int = 0  # of the training data


@dataclass(frozen=True)
class Branch:
    question: Question
    yes: "Leaf | Branch"
    no: "Leaf | Branch"


Node = Leaf | Branch
Path = tuple[tuple[Question, bool], ...]


def leaves(node: Node, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    """Each leaf, with the questions and answers that lead to it."""
    if isinstance(node, Leaf):
        yield path, node
    else:
        yield from leaves(node.yes, (*path, (node.question, True)))
        yield from leaves(node.no, (*path, (node.question, False)))


def rows_on(path: Path, table: pd.DataFrame) -> Ints:
    reached = np.ones(len(table), bool)
    for question, answer in path:
        reached &= question.mask(table) == answer
    return np.flatnonzero(reached)


@dataclass(frozen=True, kw_only=True)
class TreePolicy(FixedPolicy):
    """It plays its leaf's action, or if that is not eligible, the first of `fallback` that is."""

    root: Node
    fallback: tuple[str, ...]  # all of the actions

    @cached_property
    def _preferences(self) -> dict[str, Floats]:
        ranks = {action: rank for rank, action in enumerate(self.fallback)}
        return {
            leaf.action: np.array([1.0 if a == leaf.action else -ranks[a] for a in self.actions])
            for _, leaf in leaves(self.root)
        }

    def scores(self, table: pd.DataFrame) -> Floats:
        scores = np.empty((len(table), len(self.actions)))
        for path, leaf in leaves(self.root):
            scores[rows_on(path, table)] = self._preferences[leaf.action]
        return scores

    def scores_of(self, context: Mapping[str, Any]) -> Floats:
        node, values = self.root, self._values(context)
        while isinstance(node, Branch):
            node = node.yes if node.question.holds(values[node.question.column]) else node.no
        return self._preferences[node.action]

    @property
    def rules(self) -> pd.DataFrame:
        """One row a leaf: when it applies, its action, and its number of training rows."""
        rows = [
            (
                " and ".join(q.words(answer) for q, answer in path) or "always",
                leaf.action,
                leaf.rows,
            )
            for path, leaf in leaves(self.root)
        ]
        return pd.DataFrame(rows, columns=["when", "action", "rows"])

    def __str__(self) -> str:
        return "\n".join(f"{when} -> {action}" for when, action, _ in self.rules.to_numpy())

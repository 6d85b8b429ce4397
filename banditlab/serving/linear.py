"""A linear policy as plain data, in the units of the user's columns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.serving.fixed import FixedPolicy, Values

Weights = tuple[float, ...]  # one an action


@dataclass(frozen=True, kw_only=True)
class LinearPolicy(FixedPolicy):
    """An action's score is its intercept, plus a term for each column."""

    intercept: Weights
    slopes: dict[str, Weights]  # of each column of numbers
    blanks: dict[str, Weights]  # the term of such a column where it is blank
    levels: dict[str, dict[str, Weights]]  # of each column of text; a new text adds nothing

    def scores(self, table: pd.DataFrame) -> Floats:
        numbers = table[list(self.slopes)].to_numpy(float)
        blank = np.isnan(numbers)
        scores = np.column_stack([np.where(blank, 0.0, numbers), blank]) @ self._weights
        nothing = (0.0,) * len(self.actions)
        for name, terms in self.levels.items():
            cells = table[name].cat
            by_code = np.array([terms.get(text, nothing) for text in (*cells.categories, "")])
            scores += by_code[cells.codes.to_numpy()]
        return np.asarray(scores + self.intercept)

    @cached_property
    def _weights(self) -> Floats:
        rows = [*self.slopes.values(), *(self.blanks[name] for name in self.slopes)]
        return np.array(rows, float).reshape(-1, len(self.actions))

    @cached_property
    def _terms(self) -> tuple[Floats, dict[str, dict[str, Floats]]]:
        return np.array(self.intercept), {
            name: {text: np.array(weights) for text, weights in terms.items()}
            for name, terms in self.levels.items()
        }

    def scores_of(self, values: Values) -> list[float]:
        numbers, (intercept, levels) = [values[name] for name in self.slopes], self._terms
        if math.isnan(sum(numbers)):
            blank = list(map(math.isnan, numbers))
            numbers = [0.0 if b else x for x, b in zip(numbers, blank, strict=True)] + blank
        scores = np.dot(numbers, self._weights[: len(numbers)]) + intercept
        for name, terms in levels.items():
            if (term := terms.get(values[name])) is not None:
                scores += term
        return list(scores.tolist())

    @property
    def coefficients(self) -> pd.DataFrame:
        """One row a term, and one column an action."""
        rows = {"intercept": self.intercept}
        rows |= {f"{name}, a unit": weights for name, weights in self.slopes.items()}
        for name, terms in self.levels.items():
            rows |= {f"{name} is {text or 'blank'}": weights for text, weights in terms.items()}
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), self.actions)

    def __str__(self) -> str:
        return f"{'Softmax of' if self.softmax else 'Highest of'} the scores\n{self.coefficients}"

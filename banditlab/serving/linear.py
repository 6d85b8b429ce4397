"""A linear policy as plain data, in the units of the user's columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.serving.fixed import FixedPolicy

Weights = tuple[float, ...]  # one an action


@dataclass(frozen=True, kw_only=True)
class LinearPolicy(FixedPolicy):
    """An action's score is its intercept, plus a term for each column."""

    intercept: Weights
    slopes: dict[str, Weights]  # of each column of numbers
    blanks: dict[str, Weights]  # the term of such a column where it is blank
    levels: dict[str, dict[str, Weights]]  # of each column of text; a new text adds nothing

    def scores(self, table: pd.DataFrame) -> Floats:
        numbers = table if list(self.slopes) == table.columns.tolist() else table[list(self.slopes)]
        scores = self._of_numbers(numbers.to_numpy(float))
        nothing = (0.0,) * len(self.actions)
        for name, terms in self.levels.items():
            cells = table[name].cat
            by_code = np.array([terms.get(text, nothing) for text in (*cells.categories, "")])
            scores += by_code[cells.codes.to_numpy()]
        return scores

    def _of_numbers(self, numbers: Floats) -> Floats:
        intercept, slopes, blanks = self._weights
        if (blank := np.isnan(numbers)).any():
            return np.asarray(np.where(blank, 0.0, numbers) @ slopes + blank @ blanks + intercept)
        return np.asarray(numbers @ slopes + intercept)

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats]:
        pairs = np.array([(own, self.blanks[name]) for name, own in self.slopes.items()], float)
        slopes, blanks = pairs.reshape(-1, 2, len(self.actions)).transpose(1, 0, 2).copy()
        return np.array(self.intercept), slopes, blanks

    @cached_property
    def _terms(self) -> dict[str, dict[str, Floats]]:
        return {
            name: {text: np.array(weights) for text, weights in terms.items()}
            for name, terms in self.levels.items()
        }

    def scores_of(self, context: Mapping[str, Any]) -> Floats:
        intercept, slopes, _ = self._weights
        try:  # the usual case, of numbers with no blank
            numbers = np.fromiter(map(context.__getitem__, self.slopes), float, len(slopes))
            is_whole = not math.isnan((scores := numbers.dot(slopes))[0])
            scores += intercept
        except (KeyError, TypeError, ValueError):
            is_whole = False
        if not is_whole:
            scores = self._of_numbers(np.array([self._value(context, n) for n in self.slopes]))
        for name, terms in self._terms.items():
            if (term := terms.get(self._value(context, name))) is not None:
                scores += term
        return np.asarray(scores)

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

"""What an estimator is: a formula over per-row terms. Its standard error follows from it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.core.settings import Named
from banditlab.estimators.terms import Terms

NO_INTERVAL = (math.nan, math.nan)


class Ratio(NamedTuple):
    """mean(numerator) / mean(denominator), plus mean(plus) if that is given."""

    numerator: Floats
    denominator: Floats
    plus: Floats | None = None


class Estimate(NamedTuple):
    value: float
    std_error: float  # NaN where there is none
    interval: tuple[float, float]


@dataclass(frozen=True)
class Estimator(Named, ABC):
    """Subclass this as a frozen dataclass of settings, and write `scores`."""

    uses_model: ClassVar[bool] = True  # a reward model is fitted only if something uses it

    @abstractmethod
    def scores(self, terms: Terms) -> Floats | Ratio:
        """For a chunk of rows, per-row values whose mean is the estimate, or a `Ratio` of such."""

    def tuned(self, terms: Terms) -> Self:
        """The estimator with any settings that it takes from the whole log filled in."""
        return self

    def value(self, terms: Terms) -> float:
        """The estimate alone."""
        return _combine(terms.means(self.tuned(terms)._columns))

    def estimate(self, terms: Terms, level: float = 0.95) -> Estimate:
        """The value, its standard error by user, and the normal interval."""
        estimator = self.tuned(terms)
        means = terms.means(estimator._columns)
        if math.isnan(value := _combine(means)):
            return Estimate(math.nan, math.nan, NO_INTERVAL)

        def influence(chunk: Terms) -> Floats:
            columns = estimator._columns(chunk)
            if len(columns) == 1:
                return columns[0] - value
            error = (columns[0] - means[0] / means[1] * columns[1]) / means[1]
            return error + (columns[2] - means[2]) if len(columns) > 2 else error

        std_error = terms.std_error(influence)
        units = len(terms) if terms.users is None else terms.units
        reach = float(stdtrit(units - 1, (1 + level) / 2)) * std_error
        return Estimate(value, std_error, (value - reach, value + reach))

    def _columns(self, terms: Terms) -> tuple[Floats, ...]:
        scores = self.scores(terms)
        columns = [c for c in scores if c is not None] if isinstance(scores, Ratio) else [scores]
        if any(np.shape(column) != (len(terms),) for column in columns):
            raise InputError(f"Estimator {self.name!r} must give one score a row.")
        return tuple(columns)


def _combine(means: list[float]) -> float:
    if len(means) == 1:
        return means[0]
    return means[0] / means[1] + sum(means[2:]) if means[1] else math.nan

"""What an estimator is: a formula over per-row terms. Its standard error follows from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.core.settings import Named
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed

NO_INTERVAL = (math.nan, math.nan)


class Ratio(NamedTuple):
    """mean(numerator) / mean(denominator), plus mean(plus) if that is given."""

    numerator: Floats
    denominator: Floats
    plus: Floats | None = None


class Estimate(NamedTuple):
    """One estimator's answer. Where it states no error, that and the interval are NaN."""

    value: float
    std_error: float  # NaN where there is none
    interval: tuple[float, float]

    def holding(self, low: float, high: float) -> "Estimate":
        """With its interval, if it has one, stretched to hold another that may be missing."""
        ours = self.interval
        return self._replace(interval=(min(ours[0], low), max(ours[1], high)))


@dataclass(frozen=True)
class Estimator(Named, ABC):
    """Subclass this as a frozen dataclass of settings, and write `scores`."""

    uses_model: ClassVar[bool] = True  # a reward model is fitted only if something uses it
    setting: ClassVar[str] = "actions"  # or "slates" or "continuous"

    @abstractmethod
    def scores(self, terms: Terms) -> Floats | Ratio | list[Ratio]:
        """For a chunk of rows, per-row values whose mean is the estimate; or ratios to add up."""

    def terms_of(self, weighed: Weighed) -> Terms:
        """The terms to score. Override this to bring weights or a reward model of your own."""
        return weighed.terms

    def tuned(self, terms: Terms) -> Self:
        """The estimator with any settings that it takes from the whole log filled in."""
        return self

    def error_from(self) -> "Estimator | None":
        """An estimator whose error and interval stand in for this one's, if its own mislead."""
        return None

    def without_bias(self, terms: Terms) -> "Estimator | None":
        """If this one accepts a bias: one that does not, whose interval ours is widened to hold."""
        return None

    def value(self, terms: Terms) -> float:
        """The estimate alone."""
        return float(combine(terms.means(self.tuned(terms).columns)))

    def estimate(self, terms: Terms, level: float = 0.95) -> Estimate:
        """The value, its standard error by user, and the normal interval."""
        columns_of = terms.remembering(self.tuned(terms).columns)
        means = terms.means(columns_of)
        if math.isnan(value := float(combine(means))):
            return Estimate(math.nan, math.nan, NO_INTERVAL)

        def influence(chunk: Terms) -> Floats:
            columns = columns_of(chunk)
            error = columns[-1] - means[-1] if len(columns) % 2 else np.zeros(len(chunk))
            for top in range(0, len(columns) - 1, 2):
                ratio = means[top] / means[top + 1]
                error += (columns[top] - ratio * columns[top + 1]) / means[top + 1]
            return error

        std_error = terms.std_error(influence)
        units = len(terms) if terms.users is None else terms.units
        reach = float(stdtrit(units - 1, (1 + level) / 2)) * std_error
        return Estimate(value, std_error, (value - reach, value + reach))

    def columns(self, terms: Terms) -> tuple[Floats, ...]:
        """The scores laid flat: each numerator and its denominator, then whatever is added."""
        scores = self.scores(terms)
        if isinstance(scores, Ratio | list):
            ratios = [scores] if isinstance(scores, Ratio) else scores
            added = [ratio.plus for ratio in ratios if ratio.plus is not None]
            columns = [c for ratio in ratios for c in (ratio.numerator, ratio.denominator)]
            columns += [reduce(np.add, added)] if added else []
        else:
            columns = [scores]
        if any(np.shape(column) != (len(terms),) for column in columns):
            raise InputError(f"Estimator {self.name!r} must give one score a row.")
        return tuple(columns)


def combine(means: Sequence[float] | Floats) -> Floats:
    """The estimate from the means of `columns`, which run along the first axis."""
    table = np.asarray(means)
    bottoms = table[1::2]
    ratios = table[:-1:2] / np.where(bottoms == 0, np.nan, bottoms)
    return np.asarray(ratios.sum(axis=0) + (table[-1] if len(table) % 2 else 0))

"""The four standard estimators. Dudik, Langford and Li (2011) set out all but SNIPS."""

import math
from dataclasses import dataclass

from banditlab.core.arrays import Floats
from banditlab.estimators.base import NO_INTERVAL, Estimate, Estimator, Ratio
from banditlab.estimators.terms import Terms


@dataclass(frozen=True)
class IPS(Estimator):
    """Inverse propensity scoring: unbiased if the propensities are right."""

    uses_model = False

    def scores(self, terms: Terms) -> Floats:
        return terms.weight * terms.reward


@dataclass(frozen=True)
class SNIPS(Estimator):
    """IPS over the mean weight: slightly biased, and never outside the rewards' range."""

    uses_model = False

    def scores(self, terms: Terms) -> Ratio:
        return Ratio(terms.weight * terms.reward, terms.weight)


@dataclass(frozen=True)
class DM(Estimator):
    """The direct method: the reward model alone. Its error is mostly bias, so it states none."""

    def scores(self, terms: Terms) -> Floats:
        return terms.direct

    def estimate(self, terms: Terms, level: float = 0.95) -> Estimate:
        return Estimate(self.value(terms), math.nan, NO_INTERVAL)


@dataclass(frozen=True)
class DR(Estimator):
    """Doubly robust: unbiased if either the propensities or the reward model are right."""

    def scores(self, terms: Terms) -> Floats:
        return terms.direct + terms.weight * terms.residual

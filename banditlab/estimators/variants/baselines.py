"""Estimators that use the fact that weights average one, and one that ignores weights."""

from dataclasses import dataclass, replace
from typing import Self

from banditlab.core.arrays import Floats
from banditlab.estimators.base import Estimator, Ratio
from banditlab.estimators.terms import Terms


@dataclass(frozen=True)
class SNDR(Estimator):
    """DR whose correction is divided by the mean weight."""

    def scores(self, terms: Terms) -> Ratio:
        return Ratio(terms.weight * terms.residual, terms.weight, terms.direct)


@dataclass(frozen=True)
class OptimalBaselineIPS(Estimator):
    """IPS on the reward less a `baseline`: by default the one with the least variance."""

    baseline: float | None = None
    uses_model = False

    def scores(self, terms: Terms) -> Floats:
        assert self.baseline is not None
        return self.baseline + terms.weight * (terms.reward - self.baseline)

    def tuned(self, terms: Terms) -> Self:
        if self.baseline is not None:
            return self

        def moments(t: Terms) -> tuple[Floats, ...]:
            excess, score = t.weight - 1, t.weight * t.reward
            return excess, score, excess * excess, excess * score

        excess, score, squares, products = terms.means(moments)
        variance = squares - excess**2
        varies = variance > 1e-12 * (1 + squares)
        return replace(self, baseline=(products - excess * score) / variance if varies else 0.0)


@dataclass(frozen=True)
class PlainAverage(Estimator):
    """The mean reward where the log agrees with the target. Biased unless logging was uniform."""

    uses_model = False

    def scores(self, terms: Terms) -> Ratio:
        return Ratio(terms.chance * terms.reward, terms.chance)

"""Estimators that shrink large weights, and so trade variance for bias.

Without its setting, each takes the one with the least estimated squared bias plus variance.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.settings import NonNegative, Probability
from banditlab.estimators.base import Estimator
from banditlab.estimators.classic import DR, IPS
from banditlab.estimators.headline import Headline
from banditlab.estimators.terms import Terms

STEPS = 4  # bins to an octave of weight
EDGES = 2.0 ** (np.arange(-4 * STEPS, 60 * STEPS) / STEPS)


@dataclass(frozen=True)
class _Shrinking(Estimator):
    knob: ClassVar[str]  # the name of the setting

    @staticmethod
    @abstractmethod
    def shrink(weight: Floats, setting: Any) -> Floats: ...

    @staticmethod
    def setting_for(weight: Floats) -> Floats:
        """The setting that begins to bite at this weight."""
        return weight

    def _parts(self, terms: Terms) -> tuple[Floats, Floats]:
        """What is not weighted, and what is."""
        if self.uses_model:
            return terms.direct, terms.residual
        return np.zeros(len(terms)), terms.reward

    def scores(self, terms: Terms) -> Floats:
        base, rest = self._parts(terms)
        return base + self.shrink(terms.weight, getattr(self, self.knob)) * rest

    def error_from(self) -> Estimator | None:
        # Tuning accepts any bias that hides in the noise of the whole weights, so that noise is
        # the honest error. Its own can be as small as the direct method's.
        if getattr(self, self.knob) is not None:
            return None
        return DR() if self.uses_model else IPS()

    def without_bias(self, terms: Terms) -> Estimator:
        # The bias lies on the heaviest rows, of which a log often has none. Plain DR's interval
        # then misses too, and only the headline's allows for rows that did not come.
        return Headline()

    def tuned(self, terms: Terms) -> Self:
        if getattr(self, self.knob) is not None:
            return self
        bins, (sums, squares, products) = self._binned(terms)
        top = EDGES[bins[-1]]
        # The last candidate is far enough out to leave every weight all but whole.
        settings = self.setting_for(np.append(EDGES[(EDGES >= 1) & (top >= EDGES)], 1024 * top))
        kept = self.shrink(EDGES[bins], settings[:, None]) / EDGES[bins]
        variance = kept**2 @ squares + 2 * kept @ products - (kept @ sums) ** 2 / len(terms)
        # What is cut is noisy, so its square overstates the squared bias by its own variance.
        error = (((1 - kept) @ sums) ** 2 - (1 - kept) ** 2 @ squares).clip(0) + variance
        chosen: dict[str, Any] = {self.knob: float(settings[::-1][error[::-1].argmin()])}
        return replace(self, **chosen)

    def _binned(self, terms: Terms) -> tuple[Any, Floats]:
        """Sums by size of weight. After this one pass, a setting costs nothing to try."""
        centre = terms.means(lambda t: (t.direct,))[0] if self.uses_model else 0.0
        totals = np.zeros((4, len(EDGES)))
        for chunk in terms.chunks():
            base, rest = self._parts(chunk)
            steps = np.ceil(STEPS * np.log2(chunk.weight.clip(EDGES[0], EDGES[-1]) / EDGES[0]))
            bins = steps.astype(np.intp).clip(max=len(EDGES) - 1)
            term = chunk.weighted(chunk.weight * rest)
            columns = [None, term, term * term]
            if self.uses_model:
                columns.append(term * chunk.weighted(base - centre))
            totals[: len(columns)] += [np.bincount(bins, own, len(EDGES)) for own in columns]
        used = np.flatnonzero(totals[0])
        return used, totals[1:, used]


def _quotient(top: Floats, bottom: Floats) -> Floats:
    """Zero over zero is zero: a row without weight stays without."""
    return top / np.where(bottom > 0, bottom, 1.0)


@dataclass(frozen=True)
class ClippedDR(_Shrinking):
    """DR with no weight above `threshold`."""

    threshold: NonNegative | None = None
    knob = "threshold"

    @staticmethod
    def shrink(weight: Floats, setting: Any) -> Floats:
        return np.asarray(np.minimum(weight, setting))


@dataclass(frozen=True)
class ClippedIPS(ClippedDR):
    """IPS with no weight above `threshold`."""

    uses_model = False


@dataclass(frozen=True)
class SwitchDR(_Shrinking):
    """DR that trusts the model alone on rows whose weight is above `threshold`."""

    threshold: NonNegative | None = None
    knob = "threshold"

    @staticmethod
    def shrink(weight: Floats, setting: Any) -> Floats:
        return np.asarray(weight * (weight <= setting))


@dataclass(frozen=True)
class ShrinkageDR(_Shrinking):
    """DR with optimistic shrinkage: 0 is the direct method, and a large value is DR."""

    shrinkage: NonNegative | None = None
    knob = "shrinkage"

    @staticmethod
    def shrink(weight: Floats, setting: Any) -> Floats:
        return _quotient(setting * weight, weight * weight + setting)

    @staticmethod
    def setting_for(weight: Floats) -> Floats:
        return weight * weight


@dataclass(frozen=True)
class SubgaussianDR(_Shrinking):
    """DR whose weight is a harmonic mean of itself and 1, which has the share `mixing`."""

    mixing: Probability | None = None
    knob = "mixing"

    @staticmethod
    def shrink(weight: Floats, setting: Any) -> Floats:
        return _quotient(weight, 1 - setting + setting * weight)

    @staticmethod
    def setting_for(weight: Floats) -> Floats:
        return 1 / (1 + weight)


@dataclass(frozen=True)
class SubgaussianIPS(SubgaussianDR):
    """IPS with the weights of `SubgaussianDR`."""

    uses_model = False

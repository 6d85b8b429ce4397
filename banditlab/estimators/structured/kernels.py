"""Estimators for a continuous action: a row counts by how near it came to the target's action."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.settings import Positive
from banditlab.estimators.base import Estimator, Ratio
from banditlab.estimators.terms import Terms

KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "gaussian": lambda u: np.exp(-u * u / 2) / math.sqrt(2 * math.pi),
    "epanechnikov": lambda u: 0.75 * (1 - u * u).clip(0),
    "triangular": lambda u: (1 - np.abs(u)).clip(0),
    "cosine": lambda u: math.pi / 4 * np.cos(math.pi / 2 * u) * (np.abs(u) < 1),
}
FEWEST_ROWS = 50  # effective, within a bandwidth that is tried
OCTAVES = 8
LARGE_CORRECTION = 2  # standard errors
CLEAR_GAP = 3  # standard errors between the values of two bandwidths
BIAS_AVERSION = 9  # squared bias counts this many times, since it is hard to estimate


@dataclass(frozen=True, kw_only=True)
class ContinuousTerms(Terms):
    """`weight` is one over the logger's density."""

    distance: Floats  # the logged action less the target's


@dataclass(frozen=True)
class _Kernel(Estimator):
    """Without a `bandwidth`, it takes one whose estimated bias is small beside its noise."""

    bandwidth: Positive | None = None
    kernel: Literal["gaussian", "epanechnikov", "triangular", "cosine"] = "epanechnikov"
    setting = "continuous"

    @abstractmethod
    def weighted(self, terms: Terms, weights: Floats) -> Floats | Ratio:
        """The scores, given each row's weight."""

    def scores(self, terms: Terms) -> Floats | Ratio:
        return self.weighted(terms, self.weights(terms))

    def without_bias(self, terms: Terms) -> Estimator:
        if self not in terms.answers:
            terms.answers[self] = self._unblurred(terms)
        found: Estimator = terms.answers[self]
        return found

    def _unblurred(self, terms: Terms) -> Estimator:
        """A correction far beyond its noise leaves a remainder, so a narrower pair is tried."""
        assert self.bandwidth is not None
        narrow = replace(self, bandwidth=self.bandwidth / 2)
        value, std_error, _ = (unblurred := _Unblurred(self, narrow)).estimate(terms)
        is_large = abs(value - self.value(terms)) > LARGE_CORRECTION * std_error > 0
        if is_large and narrow.effective_rows(terms) >= FEWEST_ROWS:
            return narrow._unblurred(terms)
        return unblurred

    def weights(self, terms: Terms) -> Floats:
        assert isinstance(terms, ContinuousTerms) and self.bandwidth is not None
        return KERNELS[self.kernel](terms.distance / self.bandwidth) * terms.weight / self.bandwidth

    def effective_rows(self, terms: Terms) -> float:
        first, second = terms.means(lambda t: (w := self.weights(t), w * w))
        return len(terms) * first**2 / second if second else 0.0

    def tuned(self, terms: Terms) -> Self:
        if self.bandwidth is not None:
            return self
        assert isinstance(terms, ContinuousTerms)
        widest = 2 * math.sqrt(terms.means(lambda t: (t.distance**2,))[0]) or 1.0
        tried = [replace(self, bandwidth=widest * 2 ** (-step / 2)) for step in range(2 * OCTAVES)]
        usable = 3
        while usable < len(tried) and tried[usable].effective_rows(terms) >= FEWEST_ROWS:
            usable += 1
        values, errors = np.array([e.estimate(terms)[:2] for e in tried[:usable]]).T
        errors = np.maximum.accumulate(errors)  # a narrow band may have missed the rare rewards
        loss = BIAS_AVERSION * _squared_bias(values, errors) + errors[2:] ** 2
        loss = np.nan_to_num(loss, nan=np.inf)
        # One step narrower, since the winner is often one whose bias hid in the noise.
        return tried[min(3 + int(loss.argmin()), usable - 1)]


def _squared_bias(values: Floats, errors: Floats) -> Floats:
    """Of all but the first two of some estimates, whose bandwidths fall by half an octave each."""
    # Bias grows with the bandwidth's square, so doubling the bandwidth adds three times it.
    # The steps are nested, so their own variance is about the difference of the two.
    noise = errors[2:] ** 2 - errors[:-2] ** 2
    from_wider = ((values[:-2] - values[2:]) ** 2 - noise).clip(0) / 9
    # It stops growing once the band is wider than a peak. Only narrower bands can then show it.
    beyond_noise = np.abs(values[:, None] - values) - CLEAR_GAP * errors
    from_narrower = np.triu(beyond_noise.clip(0)).max(axis=1)[2:] ** 2
    return np.asarray(np.maximum(from_wider, from_narrower))


@dataclass(frozen=True)
class _Unblurred(Estimator):
    """Extrapolated to no bandwidth: half the bandwidth leaves a quarter of the bias.

    It is noisier than either, and its error includes that of the correction.
    """

    wide: _Kernel
    narrow: _Kernel

    def scores(self, terms: Terms) -> Floats | Ratio:
        weights = (4 * self.narrow.weights(terms) - self.wide.weights(terms)) / 3
        return self.wide.weighted(terms, weights)


@dataclass(frozen=True)
class KernelIPS(_Kernel):
    """Unbiased for the target blurred by the kernel, where the logger covers all of the blur."""

    uses_model = False

    def weighted(self, terms: Terms, weights: Floats) -> Floats:
        return weights * terms.reward


@dataclass(frozen=True)
class KernelSNIPS(_Kernel):
    """`KernelIPS` over the mean weight, which also makes up for a kernel cut off at an edge."""

    uses_model = False

    def weighted(self, terms: Terms, weights: Floats) -> Ratio:
        return Ratio(weights * terms.reward, weights)


@dataclass(frozen=True)
class KernelDR(_Kernel):
    """The model at the target's action, corrected by nearby residuals. Only those are blurred."""

    def weighted(self, terms: Terms, weights: Floats) -> Floats:
        return terms.direct + weights * terms.residual

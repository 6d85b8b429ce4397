"""Local polynomials on each side of a cut-off, after Calonico, Cattaneo and Titiunik (2014)."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.core.regression import sums_by

Kernel = Literal["triangular", "uniform"]
NEIGHBOURS = 3
RULE_OF_THUMB = {"triangular": 2.576, "uniform": 1.843}
LEAST_VALUES = 10  # distinct ones that a pilot's window holds on each side, if there are so many


class Fit(NamedTuple):
    """A local polynomial, ready for any values."""

    distance: Floats  # of the rows that are near enough
    weighted: Floats  # powers of those, times the kernel
    inverse: Floats

    def weights(self, coefficient: int) -> Floats:
        return np.asarray(self.inverse[coefficient] @ self.weighted)

    def coefficients(self, values: Floats) -> Floats:
        return self.inverse @ (self.weighted @ values[: len(self.distance)])


@dataclass(frozen=True)
class Side:
    """The rows on one side, nearest first."""

    name: str
    distance: Floats
    values: Floats  # rows x variables
    clusters: Ints | None
    kernel: Kernel
    errors: Literal["neighbours", "HC0"]
    _neighbours: dict[int, Floats] = field(default_factory=dict, init=False)  # by window

    @cached_property
    def distinct(self) -> Floats:
        return self.distance.compress(np.append(True, np.diff(self.distance) > 0))

    def within(self, bandwidth: float) -> int:
        edge: Literal["left", "right"] = "right" if self.kernel == "uniform" else "left"
        return int(np.searchsorted(self.distance, bandwidth, edge))

    def fit(self, bandwidth: float, order: int, window: float = 0.0) -> Fit:
        """Weights for the rows within the bandwidth, or within a wider `window`."""
        inside = self.within(bandwidth)
        if not inside or self.distinct.searchsorted(self.distance[inside - 1]) < order:
            raise InputError(
                f"Within a bandwidth of {bandwidth:.4g} {self.name} the cut-off, the running "
                f"variable has fewer than {order + 1} values. Give a wider bandwidth=."
            )
        distance = self.distance[: self.within(max(bandwidth, window))]
        scaled, weighted = distance / bandwidth, np.empty((order + 1, len(distance)))
        weighted[0] = 1 - scaled if self.kernel == "triangular" else 1.0
        weighted[0, inside:] = 0
        for power in range(order):
            np.multiply(weighted[power], scaled, out=weighted[power + 1])
        moments, highest = weighted.sum(axis=1).tolist(), weighted[-1].copy()
        for _ in range(order):
            moments.append(np.multiply(highest, scaled, out=highest).sum())
        powers = np.arange(order + 1)[:, None]
        inverse = np.linalg.inv(np.take(moments, powers + powers.T)) / bandwidth**powers
        return Fit(distance, weighted, inverse)

    def residuals(self, fit: Fit) -> Floats:
        values = self.values[: len(fit.distance)]
        if self.errors == "neighbours" and self.clusters is None:
            if len(values) not in self._neighbours:
                self._neighbours[len(values)] = _from_neighbours(fit.distance, values)
            return self._neighbours[len(values)]
        return np.asarray(values - polyval(fit.distance, fit.coefficients(values)).T)

    def variance(self, fit: Fit, coefficient: int) -> float:
        """Of one coefficient, for the first variable."""
        errors = fit.weights(coefficient) * self.residuals(fit)[:, 0]
        sums = sums_by(None if self.clusters is None else self.clusters[: len(errors)], errors)
        return float(sums @ sums)


def _from_neighbours(places: Floats, values: Floats) -> Floats:
    """Each value against its nearest three and all that tie with them, scaled like its noise."""
    starts = np.flatnonzero(np.append(True, np.diff(places) > 0))
    edges, own = np.append(starts, len(places)), places[starts]
    padded = np.concatenate([[-np.inf], own, [np.inf]])
    low = np.arange(len(own))
    high = low + 1
    for _ in range(NEIGHBOURS):
        short = edges.take(high) - edges.take(low) <= min(NEIGHBOURS, len(places) - 1)
        left, right = own - padded.take(low), padded[1:].take(high) - own
        low -= short & (left <= right * (1 + 1e-12))
        high += short & (right <= left * (1 + 1e-12))
    low, high = edges.take(low), edges.take(high)
    if len(own) < len(places):
        low, high = (np.repeat(end, np.diff(edges)) for end in (low, high))
    centred = values.T - values.mean(axis=0)[:, None]
    totals = np.zeros((len(centred), len(places) + 1))
    np.cumsum(centred, axis=1, out=totals[:, 1:])
    others = high - low - 1.0
    mean = (totals.take(high, axis=1) - totals.take(low, axis=1) - centred) / others
    return np.asarray((centred - mean) * np.sqrt(others / (others + 1))).T


def choose_bandwidths(sides: tuple[Side, Side]) -> tuple[float, float]:
    """Those with the least mean squared error for the jump, and for its bias.

    Each needs a higher derivative, which is estimated with the bandwidth of the step before.
    """
    for side in sides:
        if len(side.distinct) < 5:
            raise InputError(
                f"The running variable has only {counted(len(side.distinct), 'value')} {side.name} "
                "the cut-off, and choosing a bandwidth takes 5. With 3, give bandwidth=."
            )
    running = np.append(-sides[0].distance[::-1], sides[1].distance)
    places = np.array([0.25, 0.75]) * len(running)  # between two rows, a quartile is their mean
    quartiles = (running[np.ceil(places).astype(int) - 1] + running[places.astype(int)]) / 2
    spread = min(running.std(ddof=1), np.ptp(quartiles) / 1.349 or math.inf)
    widest = max(side.distance[-1] for side in sides) * (1 + 1e-8)

    def bounded(bandwidth: float, values: int) -> float:
        least = max(side.distinct[:values][-1] for side in sides) * (1 + 1e-8)
        return float(max(min(bandwidth, widest), least))

    count = sum(len(side.distinct) for side in sides)
    pilot = bounded(RULE_OF_THUMB[sides[0].kernel] * spread * count**-0.2, LEAST_VALUES)

    def best(order: int, derivative: int, wider: float | None) -> float:
        variance, bias, doubt = 0.0, 0.0, 0.0
        for sign, side in zip((-1, 1), sides, strict=True):
            fit = side.fit(pilot, order)
            higher = side.fit(wider or side.distance[-1] * (1 + 1e-8), order + 1)
            leak = float(fit.weights(derivative) @ fit.distance ** (order + 1))
            leak /= pilot ** (order + 1 - derivative)
            next_term = higher.coefficients(side.values[:, 0])[-1]
            variance += side.variance(fit, derivative) * pilot ** (2 * derivative + 1)
            bias += sign ** (derivative + 1) * leak * next_term
            # Without this, a bias that is near zero by chance would give a huge bandwidth.
            doubt += 3 * leak**2 * side.variance(higher, -1) if wider else 0.0
        loss = 2 * (order + 1 - derivative) * (bias**2 + doubt)
        return (
            float(((2 * derivative + 1) * variance / loss) ** (1 / (2 * order + 3)))
            if loss
            else widest
        )

    for_bias = bounded(best(2, 2, bounded(best(3, 3, None), LEAST_VALUES)), 5)
    return bounded(best(1, 0, for_bias), 4), for_bias


class Jump(NamedTuple):
    """Weights on the rows near the cut-off that give each variable's jump, and their residuals."""

    values: Floats
    clusters: Ints | None
    plain: Floats
    plain_residuals: Floats
    corrected: Floats  # less the estimated bias
    corrected_residuals: Floats


def jump(sides: tuple[Side, Side], bandwidth: float, for_bias: float) -> Jump:
    parts, clusters = [], []
    for sign, side in zip((-1, 1), sides, strict=True):
        line, curve = side.fit(bandwidth, 1, for_bias), side.fit(for_bias, 2, bandwidth)
        weights = line.weights(0)
        corrected = weights - (weights @ curve.distance**2) * curve.weights(2)
        plain = sign * weights, side.residuals(line)
        parts.append(
            (side.values[: len(corrected)], *plain, sign * corrected, side.residuals(curve))
        )
        clusters += [] if side.clusters is None else [side.clusters[: len(corrected)]]
    values, *rest = map(np.concatenate, zip(*parts, strict=True))
    return Jump(values, np.concatenate(clusters) if clusters else None, *rest)

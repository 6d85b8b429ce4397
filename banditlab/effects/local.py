"""Local polynomials on each side of a cut-off, after Calonico, Cattaneo and Titiunik (2014)."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.core.regression import sums_by

Kernel = Literal["triangular", "uniform"]
NEIGHBOURS = 3
RULE_OF_THUMB = {"triangular": 2.576, "uniform": 1.843}
LEAST_VALUES = 10  # distinct ones that a pilot's window holds on each side, if there are so many


class Fit(NamedTuple):
    weights: Floats  # coefficients x the rows that are near enough
    powers: Floats  # those rows x coefficients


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
        scaled = self.distance[: self.within(max(bandwidth, window))] / bandwidth
        kernel = 1 - scaled if self.kernel == "triangular" else np.ones(len(scaled))
        kernel[inside:] = 0
        powers, units = (
            np.ones((order + 1, len(scaled))),
            bandwidth ** np.arange(order + 1)[:, None],
        )
        for power in range(order):
            np.multiply(powers[power], scaled, out=powers[power + 1])
        weighted = powers * kernel
        weights = (np.linalg.inv(weighted @ powers.T) / units) @ weighted
        return Fit(weights, np.multiply(powers, units, out=powers).T)

    def residuals(self, fit: Fit) -> Floats:
        values = self.values[: len(fit.powers)]
        if self.errors == "neighbours" and self.clusters is None:
            if len(values) not in self._neighbours:
                self._neighbours[len(values)] = _from_neighbours(
                    self.distance[: len(values)], values
                )
            return self._neighbours[len(values)]
        return np.asarray(values - fit.powers @ (fit.weights @ values))

    def variance(self, fit: Fit, coefficient: int) -> float:
        """Of one coefficient, for the first variable."""
        errors = fit.weights[coefficient] * self.residuals(fit)[:, 0]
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
    centred = values - values.mean(axis=0)
    totals = np.vstack([np.zeros(values.shape[1]), centred.cumsum(axis=0)])
    low, high = (np.repeat(edges[end], np.diff(edges)) for end in (low, high))
    others = (high - low - 1)[:, None]
    mean = (totals.take(high, axis=0) - totals.take(low, axis=0) - centred) / others
    return np.asarray((centred - mean) * np.sqrt(others / (others + 1)))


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
    running = np.append(-sides[0].distance, sides[1].distance)
    quartiles = np.quantile(running, [0.25, 0.75], method="averaged_inverted_cdf")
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
            leak = fit.weights[derivative] @ fit.powers[:, 1] ** (order + 1)
            leak /= pilot ** (order + 1 - derivative)
            next_term = higher.weights[-1] @ side.values[: len(higher.powers), 0]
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
        corrected = line.weights[0] - (line.weights[0] @ curve.powers[:, 2]) * curve.weights[2]
        plain = sign * line.weights[0], side.residuals(line)
        parts.append(
            (side.values[: len(corrected)], *plain, sign * corrected, side.residuals(curve))
        )
        clusters += [] if side.clusters is None else [side.clusters[: len(corrected)]]
    values, *rest = map(np.concatenate, zip(*parts, strict=True))
    return Jump(values, np.concatenate(clusters) if clusters else None, *rest)

"""Thresholds: rows just either side of a cut-off are alike but for the treatment."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError, counted, listed
from banditlab.core.linear_models import rows_of
from banditlab.core.regression import sums_by
from banditlab.core.settings import Positive
from banditlab.effects.base import NO_SPILLOVER, Design, EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, cluster_spread, effective_dof, p_value
from banditlab.effects.least_squares import LeastSquares, is_explained
from banditlab.effects.local import Kernel, Side, choose_bandwidths, jump
from banditlab.effects.options import EffectOptions
from banditlab.effects.pictures import band_means
from banditlab.effects.ratios import ratio_interval, strength_checks
from banditlab.effects.results import ALARM, Check, Estimate, Exhibit
from banditlab.effects.sample import Sample

THRESHOLD = Design(
    "threshold",
    (
        "Nothing else changes at the cut-off.",
        "Units cannot choose on which side of it they fall.",
        NO_SPILLOVER,
    ),
    needs=("running",),
    may_have=("treatment",),
    options=("cutoff", "bandwidth", "covariates"),
)
TIE_BREAKER = Design(
    "tie-breaker",
    ("Inside the window, the treatment was assigned at random with one chance.", NO_SPILLOVER),
    needs=("running", "treatment"),
    options=("cutoff", "bandwidth", "covariates"),
)
DENSITY_BANDS = 30
MOST_BALANCE_TESTS = 50


def _place(options: EffectOptions) -> float:
    """The cut-off on the running variable's scale, on which a date is day 0."""
    return options.cutoff if isinstance(options.cutoff, float) else 0.0


def _shown(options: EffectOptions) -> str:
    return str(options.cutoff) if options.is_dated else f"{options.cutoff:g}"


def _spread(weights: Floats, residual: Floats, clusters: Ints | None) -> Spread:
    if clusters is None:
        return Spread(float(np.linalg.norm(weights * residual)), effective_dof(weights))
    sizes = sums_by(clusters, np.abs(weights)) ** 2
    leverage = np.minimum(2 * sizes / sizes.sum(), 0.75)  # a cluster on one side has half in all
    return cluster_spread(sums_by(clusters, weights * residual), sizes, leverage)


def _bands(running: Floats, outcome: Floats, groups: Bools) -> pd.DataFrame:
    """Means in bands of equally many rows, within each group."""
    parts = []
    for group in (False, True):
        rows = np.flatnonzero(groups == group)
        columns = {"running": running.take(rows), "outcome": outcome.take(rows)}
        parts.append(band_means(columns["running"], columns))
    table = pd.DataFrame({name: np.append(parts[0][name], parts[1][name]) for name in parts[0]})
    table.insert(2, "group", np.repeat([0.0, 1.0], [len(part["rows"]) for part in parts]))
    return table


@dataclass(frozen=True)
class Discontinuity(EffectEstimator):
    """The jump between two local lines, over the treatment's jump if that is not from 0 to 1.

    The interval and the standard error are the robust bias-corrected ones, so the interval is not
    centred on the value.
    """

    design: ClassVar[Design] = THRESHOLD
    takes_amounts: ClassVar[bool] = True
    kernel: Kernel = "triangular"
    bias_bandwidth: Positive | None = None  # by default chosen too, or else equal to `bandwidth`
    errors: Literal["neighbours", "HC0"] = "neighbours"

    def prepared(self, sample: Sample, options: EffectOptions) -> Sample:
        if "treatment" in sample.roles:
            return sample
        return replace(
            sample, treatment=_above(sample, options).astype(float), arms=["below", "above"]
        )

    def subject(self, comparison: Comparison) -> str:
        roles, options = comparison.sample.roles, comparison.options
        if "treatment" in roles:
            return comparison.subject
        side = f"{_shown(options)} or {'later' if options.is_dated else 'more'}"
        return f"effect on {roles['outcome']} of {roles['running']} being {side}"

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, options = comparison.sample, comparison.options
        above = _above(sample, options)
        gaps = sample.numbers["running"] - _place(options)
        columns = [sample.outcome, sample.treatment, sample.features.T[:MOST_BALANCE_TESTS]]
        values = np.vstack(columns).T
        sides = self._sides(gaps, above, values, sample.clusters)
        is_sharp = not any(np.ptp(side.values[:, 1]) for side in sides)
        bandwidth = for_bias = options.bandwidth or 0.0
        if not bandwidth:
            outcome_only = [replace(side, values=side.values[:, :1]) for side in sides]
            bandwidth, for_bias = choose_bandwidths((outcome_only[0], outcome_only[1]))
        found = jump(sides, bandwidth, for_bias := self.bias_bandwidth or for_bias)
        plain, corrected = found.plain @ found.values, found.corrected @ found.values
        if abs(plain[1]) < 1e-9 * np.ptp(sample.treatment):
            raise InputError(f"The treatment does not change at cutoff={_shown(options)}.")
        value = plain[0] / plain[1]

        def spread(mix: tuple[float, float]) -> Spread:
            return _spread(found.corrected, found.corrected_residuals[:, :2] @ mix, found.clusters)

        mix = 1 / plain[1], -value / plain[1]
        centre = value + (corrected - plain)[:2] @ mix
        place = f"for rows at {sample.roles['running']} = {_shown(options)}"
        estimand = f"the {self.subject(comparison)}, {place}"
        robust = comparison.conclude(centre, spread(mix), estimand)
        usual = _spread(found.plain, found.plain_residuals[:, :2] @ mix, found.clusters)
        rows = [side.within(bandwidth) for side in sides]
        details: dict[str, Any] = {
            "sharp": is_sharp,
            "bias_corrected": float(centre),
            "conventional_std_error": usual.std_error,
            "bandwidth": bandwidth,
            "bias_bandwidth": for_bias,
            "rows_within": rows,
            "cutoff": _place(options),
            "lines": [
                self._line(s, sign, bandwidth) for sign, s in zip((-1, 1), sides, strict=True)
            ],
        }
        checks = [self._manipulation(sides, for_bias)]
        if not is_sharp:
            a, b, both = (spread(mix).std_error ** 2 for mix in ((1, 0), (0, 1), (1, 1)))
            covariance = np.array([[a, (both - a - b) / 2], [(both - a - b) / 2, b]])
            interval = ratio_interval(
                corrected[:2], covariance, robust.dof, comparison.level, value, 1
            )
            estimand += " whose treatment the cut-off changes"
            robust = replace(robust, interval=interval, estimand=estimand)
            strength = float(corrected[1] ** 2 / b) if b else math.inf
            checks += strength_checks(strength, interval, "the cut-off")
            details |= {"first_stage": float(plain[1]), "first_stage_f": strength}
        residuals = found.corrected_residuals.T[2:]
        spreads = [_spread(found.corrected, column, found.clusters) for column in residuals]
        checks += _covariate_jumps(sample.encoder.names, corrected[2:], spreads)
        shown = np.flatnonzero(np.abs(gaps) <= 3 * max(bandwidth, for_bias))
        picture = _bands(sample.numbers["running"][shown], sample.outcome[shown], above[shown])
        return replace(
            robust,
            value=float(value),
            details=details,
            checks=tuple(checks),
            exhibits=(Exhibit("threshold", picture),),
            notes=(f"Bandwidth {bandwidth:.4g}: {rows[0]:,} rows below, {rows[1]:,} above.",),
        )

    def _sides(
        self, gaps: Floats, above: Bools, values: Floats, clusters: Ints | None
    ) -> tuple[Side, Side]:
        def side(name: str, own: Bools) -> Side:
            distance = np.abs(gaps.take(rows := np.flatnonzero(own)))
            rows = rows.take(order := np.argsort(distance))
            ids = None if clusters is None else clusters[rows]
            nearest_first = distance.take(order), rows_of(values, rows), ids
            return Side(name, *nearest_first, self.kernel, self.errors)

        return side("below", ~above), side("above", above)

    @staticmethod
    def _line(side: Side, sign: int, bandwidth: float) -> list[float]:
        """The outcome at the cut-off, and its slope."""
        level, slope = side.fit(bandwidth, 1).coefficients(side.values[:, 0])
        return [float(level), float(sign * slope)]

    @staticmethod
    def _manipulation(sides: tuple[Side, Side], bandwidth: float) -> Check:
        """McCrary's (2008) test: a jump in the histogram, here with a quadratic on each side."""
        reach = min(bandwidth, *(side.distance[-1] for side in sides))
        nearby = [side.distance[side.distance <= reach] for side in sides]
        # Equal bands would hold unequal numbers of a rounded variable's values.
        is_rounded = all(len(np.unique(near)) < 0.5 * len(near) for near in nearby)
        levels, variance = [], 0.0
        for side, near in zip(sides, nearby, strict=True):
            if is_rounded:
                places, counts = np.unique(near, return_counts=True)
            else:
                counts, edges = np.histogram(near, DENSITY_BANDS, (0, reach))
                places = (edges[1:] + edges[:-1]) / 2
            if len(places) < 3:
                return Check("manipulation", None, "Too few values to test for manipulation.")
            histogram = replace(side, distance=places, kernel="triangular")
            weights = histogram.fit(reach * 1.05, 2).weights(0)
            levels.append(float(weights @ counts))
            variance += float(weights**2 @ counts)
        if sides[0].clusters is not None:  # a cluster's rows may all have the same value
            ids = np.concatenate(
                [np.asarray(side.clusters)[: side.within(reach)] for side in sides]
            )
            variance *= np.sum(np.bincount(ids) ** 2.0) / max(len(ids), 1)
        p = p_value(levels[1] - levels[0], Spread(math.sqrt(variance)))
        if p >= ALARM:
            return Check("manipulation", True, f"Rows do not pile up on one side (p = {p:.2g}).")
        return Check(
            "manipulation",
            False,
            f"Rows pile up just {sides[int(np.argmax(levels))].name} the cut-off (p = {p:.2g}). "
            "Units may be choosing their side, and then the two sides are not alike.",
        )


def _above(sample: Sample, options: EffectOptions) -> Bools:
    """Rows at the cut-off count as above it, unless their treatment is that of the rows below."""
    running, name, cutoff = sample.numbers["running"], sample.roles["running"], _place(options)
    if options.cutoff is None:
        raise InputError(f"Give the value of {name!r} at which the treatment changes, as cutoff=.")
    over, under, at = running > cutoff, running < cutoff, running == cutoff
    if "treatment" in sample.roles and at.any() and over.any() and under.any():
        low, mean, high = (sample.treatment[rows].mean() for rows in (under, at, over))
        at &= abs(mean - high) <= abs(mean - low)
    if (above := over | at).all() or not above.any():
        raise InputError(
            f"No row is {'below' if above.any() else 'above'} cutoff={_shown(options)}: {name!r} "
            f"runs from {running.min():g} to {running.max():g}"
            f"{' days after it' * options.is_dated}."
        )
    return np.asarray(above)


def _covariate_jumps(names: list[str], jumps: Floats, spreads: list[Spread]) -> Iterator[Check]:
    if not spreads:
        return
    tests = zip(names, jumps, spreads, strict=False)
    jumping = [n for n, j, s in tests if abs(j) > 1e-8 and p_value(j, s) < ALARM / len(spreads)]
    finding = f"None of {counted(len(spreads), 'covariate')} jumps at the cut-off."
    if jumping:
        finding = f"The two sides are not alike: there is a jump in {listed(jumping)} too."
    yield Check("covariate_jumps", not jumping, finding)


@dataclass(frozen=True)
class TieBreaker(EffectEstimator):
    """The experiment inside a window around the cut-off, where a coin decided the treatment.

    The window is `cutoff` ± `bandwidth`, or else the range in which both actions occur.
    """

    design: ClassVar[Design] = TIE_BREAKER

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, options, treated = comparison.sample, comparison.options, comparison.treated
        running, name = sample.numbers["running"], sample.roles["running"]
        low = max(running[treated].min(), running[~treated].min())
        high = min(running[treated].max(), running[~treated].max())
        if options.bandwidth and options.cutoff is not None:
            low, high = _place(options) - options.bandwidth, _place(options) + options.bandwidth
        elif options.bandwidth:
            raise InputError("bandwidth= is half the window's width, so it needs cutoff= too.")
        inside = (running >= low) & (running <= high)
        if min((inside & treated).sum(), (inside & ~treated).sum()) < 5:
            raise InputError(
                f"There is no range of {name!r} with 5 rows of each action, so nothing was "
                "randomised. Use estimators=[discontinuity]."
            )

        def two_lines(rows: Bools, centre: float) -> tuple[float, Spread]:
            gap, dose = running[rows] - centre, sample.treatment[rows]
            controls = np.column_stack([gap, gap * dose, sample.features[rows]])
            ids = None if sample.clusters is None else sample.clusters[rows]
            regression = LeastSquares(dose, controls, ids)
            (value,), residual = regression.fit(sample.outcome[rows])
            return value, regression.spread(residual)

        centre = float(running[inside].mean())
        # Owen and Varian's (2020) model uses every row, and holds only if both lines are straight.
        wide, wide_spread = two_lines(np.ones(len(running), bool), centre)
        details = {"window": [float(low), float(high)], "all_rows": float(wide)}
        estimand = (
            f"the average {comparison.subject}, over the {inside.sum():,} rows with {name} from "
            f"{low:.4g} to {high:.4g}{' days after the cut-off' * options.is_dated}"
        )
        return comparison.conclude(
            *two_lines(inside, centre),
            estimand,
            details=details | {"all_rows_std_error": wide_spread.std_error},
            checks=(_is_random(running[inside], sample.treatment[inside], name),),
            exhibits=(Exhibit("tie_breaker", _bands(running, sample.outcome, treated)),),
        )


def _is_random(running: Floats, dose: Floats, name: str) -> Check:
    p = 1.0
    if not is_explained(running - running.mean(), running):
        regression = LeastSquares(running, np.empty((len(dose), 0)), None)
        (slope,), residual = regression.fit(dose)
        p = p_value(slope, regression.spread(residual))
    finding = f"Inside the window the treatment does not depend on {name} (p = {p:.2g})."
    if p < ALARM:
        finding = (
            f"Inside the window the treatment still depends on {name} (p = {p:.2g}), so it was no "
            "coin toss. Give the window as cutoff= and bandwidth=, or use discontinuity."
        )
    return Check("randomised_window", p >= ALARM, finding)

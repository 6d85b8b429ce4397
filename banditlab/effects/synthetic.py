"""One treated series, against a weighted average of untreated ones that tracked it before."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, counted, listed
from banditlab.effects.base import Design, EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread
from banditlab.effects.options import EffectOptions
from banditlab.effects.panels import first_periods, from_start, no_pre_period, period_names
from banditlab.effects.results import Check, Estimate, Exhibit
from banditlab.effects.sample import Sample

SERIES = Design(
    "one treated series",
    (
        "The treated series would have kept its earlier relation to its controls and its past.",
        "The treatment does not touch the control series.",
        "Nothing else happened to the treated series alone.",
    ),
    needs=("time",),
    may_have=("treatment", "unit"),
    options=("start", "covariates"),
    has_baseline=False,
)
MOST_CELLS = 5e7
MOST_PLACEBOS = 200
ADDED_CONTROLS = 25
POOR_FIT = 5  # times the typical placebo's error before the start


class Series(NamedTuple):
    treated: Floats
    controls: Floats  # periods x series
    names: list[str]
    start: int
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def read_series(sample: Sample) -> Series:
    """From a row for each unit and period, or a row a period with the controls as covariates."""
    is_long, periods = "unit" in sample.groups, period_names(sample)
    units, times = (
        sample.codes("unit") if is_long else np.zeros(len(sample), int),
        sample.codes("time"),
    )
    if is_long and sample.covariates.shape[1]:
        raise InputError("With unit=, the other units are the controls. Leave covariates= out.")
    if (units.max() + 1.0) * len(periods) > MOST_CELLS:
        raise InputError(f"{units.max() + 1:,} units in {len(periods):,} periods are too many.")
    if (counts := np.bincount(units * len(periods) + times)).max() > 1:
        raise InputError(
            f"Period {periods[counts.argmax() % len(periods)]} has {counts.max():,} rows of one "
            "series. Name the series with unit=, or add the rows up."
        )
    first, lasts = first_periods(sample, units)
    if not sample.arms or not lasts or len(starts := np.unique(first[first < len(periods)])) != 1:
        raise InputError(
            "The treatment must start on one date and stay on. For several dates use did."
        )
    if (start := int(starts[0])) == 0:
        raise no_pre_period(sample)
    table = np.full((len(periods), len(first)), np.nan)
    table[times, units] = sample.outcome
    is_treated = first == start
    if np.isnan(treated := table[:, is_treated].mean(axis=1)).any():
        missing = [periods[at] for at in np.flatnonzero(np.isnan(treated))]
        raise InputError(f"The treated series has no row for {listed(missing)}. Fill those in.")
    if is_long:
        controls, names = table[:, ~is_treated], sample.groups["unit"].categories[~is_treated]
    elif len(texts := sample.covariates.select_dtypes("category").columns):
        raise InputError(f"A control series must hold numbers, which {listed(texts)} does not.")
    else:
        controls, names = (
            sample.covariates.to_numpy(float)[np.argsort(times)],
            sample.covariates.columns,
        )
    whole = ~np.isnan(controls).any(axis=0)
    warnings = (f"Left out the controls that have gaps: {listed(names[~whole])}.",) * (
        not whole.all()
    )
    notes = (f"The {is_treated.sum():,} treated units were averaged.",) * int(is_treated.sum() > 1)
    return Series(treated, controls[:, whole], list(map(str, names[whole])), start, warnings, notes)


@dataclass(frozen=True)
class SeriesEstimator(EffectEstimator):
    design: ClassVar[Design] = SERIES

    def prepared(self, sample: Sample, options: EffectOptions) -> Sample:
        if "treatment" not in sample.roles and (options.start is None or "unit" in sample.groups):
            raise InputError(
                "Mark the treated rows with treatment=. A table with one row a period may give "
                "the first treated period as start= instead."
            )
        return from_start(sample, options)

    def _estimand(self, comparison: Comparison, series: Series) -> str:
        periods = period_names(comparison.sample)
        return (
            f"the {comparison.subject} on the treated series, averaged over the periods "
            f"{periods[series.start]} to {periods[-1]}"
        )

    def _paths(self, comparison: Comparison, series: Series, expected: Floats) -> dict[str, Any]:
        after, gap = np.arange(len(expected)) >= series.start, series.treated - expected
        return {
            "period": comparison.sample.groups["time"].categories,
            "after": after,
            "observed": series.treated,
            "counterfactual": expected,
            "effect": gap,
            "cumulative": np.cumsum(gap * after),
        }


def simplex_weights(controls: Floats, target: Floats) -> Floats:
    """Non-negative weights that sum to one and come closest to `target`."""
    from scipy.optimize import nnls

    # With the target taken from each column the sum only sets the scale, so this is exact.
    gaps = controls - target[:, None]
    distances = np.sqrt(np.einsum("ij,ij->j", gaps, gaps))
    system = np.vstack([gaps / (distances.min() or 1.0), np.ones(gaps.shape[1])])
    goal, weights = np.eye(1, len(system), len(gaps))[0], np.zeros(gaps.shape[1])
    # Few controls get any weight. So solve for the nearest, and add those that would still help.
    tried, least = np.sort(np.argsort(distances)[: 2 * ADDED_CONTROLS]), math.inf
    while True:
        weights[tried], error = nnls(system[:, tried], goal, maxiter=50 * len(tried))
        help_of = (goal - system @ weights) @ system
        help_of[tried] = 0.0
        if not len(helpers := np.flatnonzero(help_of > 1e-12)) or error >= least:
            break
        best = helpers[np.argsort(-help_of[helpers])[:ADDED_CONTROLS]]
        tried, least = np.append(np.flatnonzero(weights), best), error
    return np.asarray(weights / weights.sum())


def _rms(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))


@dataclass(frozen=True)
class SyntheticControl(SeriesEstimator):
    """After Abadie, Diamond and Hainmueller (2010), fitted to every earlier outcome.

    The error comes from placebos: each control in turn is taken for the treated one.
    """

    def estimate(self, comparison: Comparison) -> Estimate:
        series = read_series(comparison.sample)
        controls, start, count = series.controls, series.start, len(series.names)
        if count < 3 or start < 2:
            raise InputError(
                "synthetic_control needs 3 complete control series and 2 periods before the start, "
                f"and has {count} and {start}. Try structural_time_series or did."
            )
        weights = simplex_weights(controls[:start], series.treated[:start])
        paths = self._paths(comparison, series, controls @ weights)
        gap, gaps = paths["effect"], []
        for at in np.unique(np.linspace(0, count - 1, MOST_PLACEBOS).round().astype(int)):
            others = np.delete(controls, at, axis=1)
            gaps.append(
                controls[:, at] - others @ simplex_weights(others[:start], controls[:start, at])
            )
        placebos, floor = np.column_stack(gaps), 1e-9 * controls.std() + 1e-100
        fit, fits = float(_rms(gap[:start])) + floor, _rms(placebos[:start]) + floor
        ratios = _rms(placebos[start:]) / fits
        p = (1 + np.sum(ratios >= _rms(gap[start:]) / fit)) / (1 + len(gaps))
        typical = float(np.median(fits))
        # A series that is fitted worse than the placebos will be predicted worse too.
        error = float(_rms(placebos[start:].mean(axis=0))) * max(1.0, min(fit / _rms(fits), 1e3))
        totals = np.cumsum(placebos * paths["after"][:, None], axis=0)
        reaches = np.quantile(np.abs([placebos, totals]), comparison.level, axis=2)
        for name, reach in zip(("effect", "cumulative"), reaches, strict=True):
            paths |= {f"{name}_low": paths[name] - reach, f"{name}_high": paths[name] + reach}
        is_close = fit <= max(POOR_FIT * typical, 0.05 * series.treated[:start].std())
        finding = f"Before the start the error is {fit:.3g}, and a typical placebo's {typical:.3g}."
        if not is_close:
            finding = f"The controls cannot match the treated series. {finding} Try did."
        rank = (
            f"Of {counted(len(gaps), 'placebo')}, {round(p * (1 + len(gaps))) - 1} depart as far "
            f"from their own earlier fit (p = {p:.2g})."
        )
        used = {series.names[at]: float(weights[at]) for at in np.flatnonzero(weights > 1e-9)}
        heaviest = sorted(used.items(), key=lambda item: -item[1])
        return comparison.conclude(
            gap[start:].mean(),
            Spread(error * math.sqrt(1 + 1 / len(gaps)), len(gaps) - 1),
            self._estimand(comparison, series),
            details={
                "weights": used,
                "error_before": fit - floor,
                "placebo_p": float(p),
                "cumulative": float(gap[start:].sum()),
            },
            checks=(Check("fit_before", bool(is_close), finding), Check("placebos", None, rank)),
            exhibits=(
                Exhibit("series", pd.DataFrame(paths)),
                Exhibit("weights", pd.DataFrame(heaviest, columns=["control", "weight"])),
            ),
            warnings=series.warnings,
            notes=series.notes,
        )

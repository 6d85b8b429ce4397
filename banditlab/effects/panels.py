"""Units over time, some of which start a treatment on a date."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse.linalg import LinearOperator, cg

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted, listed
from banditlab.core.regression import independent, sums_by
from banditlab.effects.base import NO_SPILLOVER, Design, EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import ALONE, Spread, cluster_spread, reach
from banditlab.effects.least_squares import is_explained, orthonormal, residual_of
from banditlab.effects.options import EffectOptions
from banditlab.effects.reading import read_moment
from banditlab.effects.results import Estimate
from banditlab.effects.sample import Sample

PANEL = Design(
    "panel",
    (
        "Without the treatment, treated and untreated units would have moved in parallel.",
        "Nobody reacts before the treatment starts.",
        NO_SPILLOVER,
    ),
    needs=("treatment", "time"),
    may_have=("unit",),
    options=("start", "covariates"),
)
ONE_TREATED = (
    "A start date belongs to a single unit or cluster, which cannot show its own noise. The "
    "interval takes it to be as noisy as the others."
)


def period_names(sample: Sample) -> list[str]:
    times: Any = sample.groups["time"].categories
    if isinstance(times, pd.DatetimeIndex):
        return [text.removesuffix(" 00:00:00") for text in times.astype(str).tolist()]
    return [f"{time:.15g}" for time in times]


def from_start(sample: Sample, options: EffectOptions) -> Sample:
    """With `start=`, the treatment column marks the group, which is treated from then on."""
    if options.start is None:
        return sample
    periods: Any = sample.groups["time"].categories
    is_dated, names = isinstance(periods, pd.DatetimeIndex), period_names(sample)
    start = read_moment("start", options)
    if is_dated != isinstance(start, np.datetime64) or not periods[0] <= start <= periods[-1]:
        raise InputError(
            f"start={options.start} is not within {sample.roles['time']!r}, which runs from "
            f"{names[0]} to {names[-1]}."
        )
    after = sample.codes("time") >= periods.searchsorted(start)
    if "treatment" not in sample.roles:
        return replace(sample, treatment=after * 1.0, arms=["before", "after"])
    return replace(sample, treatment=sample.treatment * after)


def first_periods(sample: Sample, units: Ints) -> tuple[Ints, bool]:
    """Each unit's first treated period, past the last if none; and whether treatment lasts."""
    times, treated = sample.codes("time"), sample.treatment != 0
    first = np.full(units.max() + 1, len(sample.groups["time"].categories))
    np.minimum.at(first, units[treated], times[treated])
    last = np.full(len(first), -1)
    np.maximum.at(last, units[~treated], times[~treated])
    lasts, is_treated = bool(np.all(last < first)), first < len(sample.groups["time"].categories)
    # A unit that was not seen as it started joins the others that started within its gap.
    known = np.append(-1, np.unique(first[is_treated & (first == last + 1)]))
    latest = known[np.searchsorted(known, first, "right") - 1]
    return np.where(is_treated & (latest > last), latest, first), lasts


def no_pre_period(sample: Sample) -> InputError:
    name = sample.roles.get("treatment", "the treatment")
    return InputError(
        f"There is no period before the treatment: no unit is seen both without {name} and with "
        f"it. If {name} marks the treated group, give the first treated period as start=."
    )


class TwoWay:
    """Takes unit and period means out of columns, with no dummy columns.

    Units are swept out exactly, and conjugate gradients solve what that leaves for the periods.
    A balanced panel takes one step.
    """

    def __init__(self, units: Ints, times: Ints) -> None:
        if times.max() > units.max():
            units, times = times, units
        self.units, self.times = units, times
        self.unit_rows, self.time_rows = (np.maximum(np.bincount(ids), 1) for ids in (units, times))

    def _within(self, values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(self.units, values) / self.unit_rows)[self.units])

    def residual(self, values: Floats) -> Floats:
        within, count = self._within(values), len(self.time_rows)
        root = np.sqrt(self.time_rows)

        def normal(effects: Any) -> Any:
            return np.bincount(self.times, self._within((effects / root)[self.times])) / root

        operator: Any = LinearOperator((count, count), matvec=normal, dtype=float)
        totals, floor = np.bincount(self.times, within) / root, 1e-12 * np.linalg.norm(within)
        effects, _ = cg(operator, totals, rtol=0, atol=float(floor) + 1e-300, maxiter=20 * count)
        return within - self._within((effects / root)[self.times])


@dataclass(frozen=True)
class FixedEffects(EffectEstimator):
    """Least squares with an effect for each unit and each period, clustered by unit.

    The standard error is the usual clustered one. The interval also allows for few clusters.
    """

    design: ClassVar[Design] = PANEL
    takes_amounts: ClassVar[bool] = True

    def prepared(self, sample: Sample, options: EffectOptions) -> Sample:
        if "unit" not in sample.groups:
            raise InputError("Name the column of units with unit=.")
        return from_start(sample, options)

    def estimate(self, comparison: Comparison) -> Estimate:
        sample = comparison.sample
        units, times = sample.codes("unit"), sample.codes("time")
        clusters = units if sample.clusters is None else sample.clusters
        two_way = TwoWay(units, times)
        dose, outcome = two_way.residual(sample.treatment), two_way.residual(sample.outcome)
        if is_explained(dose, sample.treatment):
            means = np.bincount(units, sample.treatment) / np.bincount(units)
            if np.allclose(means[units], sample.treatment):
                raise no_pre_period(sample)
            raise InputError(
                "Every unit's treatment changes at the same time, so there is no comparison group. "
                "For one series with a start date, use estimators=[structural_time_series]."
            )
        controls, notes = np.empty((len(dose), 0)), list[str]()
        if sample.features.shape[1]:
            controls = np.column_stack([two_way.residual(c) for c in sample.features.T])
            kept = np.flatnonzero(controls.std(axis=0) > 1e-6)  # they are standardised
            kept = kept[independent(controls[:, kept])]
            if lost := [n for at, n in enumerate(sample.encoder.names) if at not in kept]:
                notes.append(f"Add nothing to the fixed effects and the rest: {listed(lost)}.")
            controls = orthonormal(controls[:, kept])
            dose, outcome = residual_of(dose, controls), residual_of(outcome, controls)
            if is_explained(dose, sample.treatment):
                raise InputError("The treatment is an exact combination of the covariates.")
        shares = sums_by(clusters, dose * dose)
        value = dose @ outcome / (total := shares.sum())
        sums = sums_by(clusters, dose * (outcome - value * dose)) / total
        rows, count, plain = len(dose), len(sums), math.sqrt(sums @ sums)
        spare = rows - 1 - controls.shape[1] - len(sample.groups["time"].categories)
        if count < 3 or spare < 1:
            raise InputError(f"{counted(count, 'cluster')} are too few for a standard error.")
        usual = Spread(plain * math.sqrt(count / (count - 1) * (rows - 1) / spare), count - 1)
        leverage = shares / total + np.bincount(clusters) / rows
        careful = cluster_spread(sums, shares, leverage)
        warnings = [ONE_TREATED] if leverage.max() >= ALONE else []
        if sample.arms and np.any((dose < -1e-9) & (sample.treatment != 0)):
            warnings.append(
                f"{self.name} counts some treated rows negatively, as happens when units start at "
                "different times. It is biased if the effect changes with time; did is not."
            )
        found = comparison.conclude(
            value,
            careful if leverage.max() >= ALONE else usual,
            f"the {comparison.subject} on treated rows, taken as the same in every period",
            details={"uncorrected_std_error": plain, "clusters": count},
            warnings=tuple(warnings),
            notes=tuple(notes),
        )
        half = reach(careful, comparison.level)
        return replace(found, interval=(found.value - half, found.value + half), dof=careful.dof)

"""Difference-in-differences for each start date and period (Callaway and Sant'Anna 2021)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError, counted, listed
from banditlab.core.regression import sums_by
from banditlab.effects.adjustment import coefficient
from banditlab.effects.base import Design, EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import ALONE, Spread, cluster_spread, p_value, reach
from banditlab.effects.least_squares import Errors
from banditlab.effects.options import EffectOptions
from banditlab.effects.panels import (
    ONE_TREATED,
    PANEL,
    FixedEffects,
    first_periods,
    from_start,
    no_pre_period,
    period_names,
)
from banditlab.effects.results import ALARM, Check, Estimate, Exhibit
from banditlab.effects.sample import Sample

MOST_CELLS = 2e8  # units x periods
MOST_WORK = 2e10  # units x periods x start dates


@dataclass
class _Average:
    """Of group-time effects, each counting by its treated units."""

    # Rows, by unit: errors in the effects, treated cells, those times effects, squared weights.
    sums: Floats
    total: float = 0.0
    size: float = 0.0

    def add(self, other: "_Average") -> None:
        self.sums += other.sums
        self.total, self.size = self.total + other.total, self.size + other.size


class _Panel:
    def __init__(self, comparison: Comparison, first: Ints) -> None:
        sample, self.level = comparison.sample, comparison.level
        units, times = sample.codes("unit"), sample.codes("time")
        self.names, self.first = period_names(sample), first
        self.shape = len(self.names), len(first)
        self.starts = np.unique(first[first < len(self.names)])
        if (size := math.prod(self.shape)) > MOST_CELLS or size * len(self.starts) > MOST_WORK:
            raise InputError(
                f"{len(first):,} units in {len(self.names):,} periods are too many for did. Round "
                f"{sample.roles['time']!r} to weeks or months, or use estimators=[fixed_effects]."
            )
        cells = times * len(first) + units
        counts = np.bincount(cells, minlength=size).reshape(self.shape)
        self.seen, self.has_repeats = counts > 0, bool(counts.max() > 1)
        totals = np.bincount(cells, sample.outcome, size).reshape(self.shape)
        self.outcomes = totals / np.maximum(counts, 1)
        # Each unit's covariates as first seen, before the treatment can have changed them.
        self.traits = np.empty((len(first), 0))
        if sample.features.shape[1]:
            self.traits = sample.features[pd.Series(times).groupby(units).idxmin().to_numpy()]
        self.clusters = None
        if "cluster" in sample.groups:
            self.clusters = np.zeros(len(first), int)
            self.clusters[units] = sample.codes("cluster")
            if not np.array_equal(self.clusters[units], sample.codes("cluster")):
                raise InputError("A unit is in several clusters. Each must stay in one.")
        # A unit pulls its start date's mean toward itself by its share of that date's units.
        self.leverage = 1 / np.bincount(first)[first]
        if self.clusters is not None:
            pairs = pd.factorize(self.clusters * (len(self.names) + 1) + first)[0]
            self.leverage *= np.bincount(pairs)[pairs]

    def average(self) -> _Average:
        return _Average(np.zeros((4, len(self.first))))

    def cell(self, start: int, period: int, controls: Bools) -> _Average | None:
        """One start date's effect in one period, or None if a side has too few units seen twice."""
        base = min(start, period) - 1
        seen = self.seen[period] & self.seen[base]
        treated, untreated = (seen & (self.first == start)) * 1.0, (seen & controls) * 1.0
        sizes = treated.sum(), untreated.sum()
        if not sizes[0] or sizes[1] <= 2 * self.traits.shape[1]:
            return None
        change = self.outcomes[period] - self.outcomes[base]
        change -= untreated @ change / sizes[1]
        other = untreated * (sizes[0] / sizes[1])
        if self.traits.shape[1]:  # the controls' regression says how such units would have changed
            traits = self.traits - untreated @ self.traits / sizes[1]
            own = traits * untreated[:, None]
            inverse = np.linalg.pinv(own.T @ own, 1e-10, hermitian=True)
            change -= traits @ (inverse @ (change @ own))
            other += own @ (inverse @ (treated @ traits))
        effect = treated @ change / sizes[0]
        errors = treated * (change - effect) - other * change
        sums = np.array([errors, treated, effect * treated, treated + other**2])
        return _Average(sums, effect * sizes[0], sizes[0])

    def conclude(self, average: _Average) -> tuple[float, float, Spread, bool]:
        """The value, its usual error, the interval's spread, and whether noise was borrowed."""
        errors, cells, effects, squares = average.sums
        value = average.total / average.size
        influence = (errors + effects - value * cells) / average.size
        sums, sizes = (sums_by(self.clusters, column) for column in (influence, squares))
        leverage = sums_by(self.clusters, squares * self.leverage) / np.maximum(sizes, 1e-300)
        if self.clusters is not None:
            sizes = sums_by(self.clusters, np.sqrt(squares)) ** 2
        borrowed = sizes[leverage >= ALONE].sum() > 0.5 * sizes.sum()
        return value, float(np.linalg.norm(sums)), cluster_spread(sums, sizes, leverage), borrowed

    def row(self, average: _Average) -> dict[str, float]:
        try:
            value, error, spread, _ = self.conclude(average)
        except InputError:  # a single unit on each side
            value, error, spread = average.total / average.size, math.nan, Spread(math.nan)
        half = reach(spread, self.level)
        ends = {"value_low": value - half, "value_high": value + half}
        return {"value": value, "std_error": error, **ends, "p_value": p_value(value, spread)}


@dataclass(frozen=True)
class DiD(EffectEstimator):
    """Each start date's change since the period before, less that of untreated units.

    It never uses treated units as controls, so staggered starts do not bias it.
    """

    design: ClassVar[Design] = PANEL
    takes_amounts: ClassVar[bool] = True
    controls: Literal["never", "not_yet"] | None = None  # by default never, if there are such
    errors: Errors = "HC2"  # for a table with no units

    @property
    def name(self) -> str:
        return self.label or "did"

    def prepared(self, sample: Sample, options: EffectOptions) -> Sample:
        if "unit" in sample.groups:
            return from_start(sample, options)
        if options.start is None:
            raise InputError(
                "did needs unit=. If each period has different units, let treatment= mark the "
                "group, and give the first treated period as start=."
            )
        groups = sample.numbers | {"group": sample.treatment}
        return from_start(replace(sample, numbers=groups), options)

    def estimate(self, comparison: Comparison) -> Estimate:
        sample = comparison.sample
        if "unit" not in sample.groups:
            return self._two_groups(comparison)
        first, lasts = first_periods(sample, sample.codes("unit"))
        if not sample.arms or not lasts:
            raise InputError(
                f"did needs a treatment that starts and stays, but {sample.roles['treatment']!r} "
                f"{'stops again in some units' if sample.arms else 'has more than two values'}. "
                "Mark treated rows with 1, or use estimators=[fixed_effects]."
            )
        if not np.any((first > 0) & (first < len(sample.groups["time"].categories))):
            raise no_pre_period(sample)
        panel = _Panel(comparison, first)
        if len(panel.starts) > 1 or sample.features.shape[1]:
            return self._group_time(comparison, panel)
        # With one start date fixed effects are sound, and use every earlier period.
        plain = FixedEffects().estimate(comparison)
        plain = replace(
            plain, warnings=tuple(text for text in plain.warnings if text == ONE_TREATED)
        )
        try:
            found = self._group_time(comparison, panel)
        except InputError as error:
            found = replace(plain, checks=(Check("pre_trends", None, f"No event study: {error}"),))
        estimand = f"the average {comparison.subject}, over the treated rows"
        return replace(plain, estimand=estimand, checks=found.checks, exhibits=found.exhibits)

    def _group_time(self, comparison: Comparison, panel: _Panel) -> Estimate:
        first, periods = panel.first, len(panel.names)
        controls = self.controls or ("never" if first.max() == periods else "not_yet")
        overall, before, by_event = panel.average(), panel.average(), dict[int, _Average]()
        cells, groups = [], []
        for start in panel.starts[panel.starts > 0].tolist():
            group = panel.average()
            for period in range(1, periods):
                later = first > (periods - 1 if controls == "never" else period)
                if (cell := panel.cell(start, period, later & (first != start))) is None:
                    continue
                if period - start not in by_event:
                    by_event[period - start] = panel.average()
                by_event[period - start].add(cell)
                (group if period >= start else before).add(cell)
                names = panel.names[start], panel.names[period]
                error = float(np.linalg.norm(sums_by(panel.clusters, cell.sums[0])))
                cells.append((*names, cell.total / cell.size, error / cell.size))
            if group.size:
                groups.append({"start": panel.names[start], **panel.row(group)})
                overall.add(group)
        if not overall.size:
            raise InputError(
                "No treated unit can be compared: each needs the period before its start, and "
                f"{controls.replace('_', ' ')} treated units that are seen in the same periods."
            )
        events = pd.DataFrame([{"event": e, **panel.row(by_event[e])} for e in sorted(by_event)])
        value, error, spread, borrowed = panel.conclude(overall)
        used = int(overall.size)
        wanted = int(np.sum(panel.seen & (np.arange(periods)[:, None] >= first)))
        warnings = [ONE_TREATED] if borrowed else []
        if used < wanted:
            warnings.append(
                f"did left out {wanted - used:,} of {counted(wanted, 'treated unit-period')}, for "
                "lack of the period before the start or of untreated units to compare with."
            )
        notes = [
            f"Starts: {listed(panel.names[at] for at in panel.starts)}. Each is compared with the "
            f"units {controls.replace('_', ' ')} treated."
        ]
        notes += ["Covariates are each unit's earliest values."] * bool(panel.traits.shape[1])
        notes += ["Rows of one unit and period were averaged."] * panel.has_repeats
        found = comparison.conclude(
            value,
            spread,
            f"the average {comparison.subject}, over {counted(used, 'treated unit-period')}",
            details={"controls": controls, "starts": len(panel.starts)},
            checks=tuple(_pre_trends(events, panel.row(before) if before.size else None)),
            exhibits=(
                Exhibit("event_study", events),
                Exhibit("starts", pd.DataFrame(groups)),
                Exhibit("group_time", pd.DataFrame(cells, columns=_CELL_COLUMNS)),
            ),
            warnings=tuple(warnings),
            notes=tuple(notes),
        )
        return found if borrowed else replace(found, std_error=error)

    def _two_groups(self, comparison: Comparison) -> Estimate:
        """Repeated cross-sections: least squares on the group, the period and the treatment."""
        sample = comparison.sample
        group, periods = sample.numbers["group"], len(sample.groups["time"].categories)
        if np.array_equal(group, sample.treatment):
            raise InputError("There is no period before start= in the treated group.")
        if periods * len(group) > MOST_CELLS:
            raise InputError(f"{periods:,} periods are too many without unit=. Round the times.")
        controls = np.column_stack([group, np.eye(periods)[sample.codes("time")], sample.features])
        estimand = f"the average {comparison.subject}, over the treated rows"
        found = coefficient(comparison, sample.outcome, controls, self.errors, estimand)
        finding = "Pre-trends are checked only with unit=, which may be a region or the like."
        return replace(found, checks=(Check("pre_trends", None, finding),))


_CELL_COLUMNS = ["start", "period", "value", "std_error"]


def _pre_trends(events: pd.DataFrame, drift: dict[str, float] | None) -> Iterator[Check]:
    """Both each earlier period's step, and their average, which a steady drift adds up in."""
    if drift is None:
        yield Check("pre_trends", None, "One period before the start cannot show a trend.")
        return
    steps = events.loc[events["event"] < 0, "p_value"]
    p = min(1.0, 2 * drift["p_value"], 2 * len(steps) * steps.min())
    finding = f"Before the start, the groups moved in parallel (p = {p:.2g})."
    if p < ALARM:
        finding = (
            f"The groups were already drifting apart before the start (p = {p:.2g}), so the "
            "estimate may be that drift and not an effect."
        )
    yield Check("pre_trends", p >= ALARM, finding)

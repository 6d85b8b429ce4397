"""Estimators that compare rows only within cells."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.core.settings import Range
from banditlab.effects.adjustment import doubly_robust
from banditlab.effects.base import EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, spread_of
from banditlab.effects.results import Estimate
from banditlab.effects.stretching import holding

FEWEST_STRATA = 10


def cells_of(covariates: pd.DataFrame) -> Ints:
    """A code for each distinct row."""
    if not covariates.shape[1]:
        return np.zeros(len(covariates), int)
    grouped = covariates.groupby(list(covariates), observed=True, dropna=False, sort=False)
    return grouped.ngroup().to_numpy()


def left_out(name: str, wanted: Bools, used: Bools, reason: str) -> tuple[str, ...]:
    """A warning if an estimator had to give up some of the rows that it was asked about."""
    if not used.any():
        raise InputError(f"{name} has nothing to compare: every row {reason}. Try aipw.")
    if not (lost := int(wanted.sum() - used.sum())):
        return ()
    return (
        f"{name} left out {lost:,} of {counted(int(wanted.sum()), 'row')}, each of which {reason}. "
        "Its estimate is for the rest.",
    )


class _Stratified(NamedTuple):
    estimate: Estimate
    weights: Floats  # that it puts on the outcomes
    population: Bools


def _within_cells(
    name: str, comparison: Comparison, cells: Ints, kept: Bools, *, sampled: bool
) -> _Stratified:
    """With `sampled`, the error allows for the cells' sizes being a matter of chance too."""
    outcome, count = comparison.sample.outcome, int(cells.max()) + 1
    sides = comparison.treated & kept, comparison.untreated & kept
    sizes = np.array([np.bincount(cells[side], minlength=count) for side in sides])
    wanted = comparison.wanted & kept
    population = wanted & (sizes.min(axis=0) > 0)[cells]
    warnings = left_out(name, wanted, population, "is in a cell that lacks one of the two actions")
    shares = np.bincount(cells[population], minlength=count) / population.sum()
    effects, noise = np.zeros(count), np.zeros(count)
    weights, residual = np.zeros(len(cells)), np.zeros(len(cells))
    for sign, side, size in zip((1, -1), sides, np.maximum(sizes, 1), strict=True):
        own = cells[side]
        means = np.bincount(own, outcome[side], count) / size
        residual[side], weights[side] = outcome[side] - means[own], sign * (shares / size)[own]
        squares = np.bincount(own, residual[side] ** 2, count)
        # A cell with one row shows no noise of its own, so it is given that of the others.
        pooled = squares.sum() / (size - 1).sum() if size.max() > 1 else outcome[side].var()
        noise += np.where(size > 1, squares / np.maximum(size - 1, 1), pooled) / size
        effects += sign * means
    value, variance = shares @ effects, shares**2 @ noise
    if sampled:
        variance += max(0, shares @ ((effects - value) ** 2 - noise)) / population.sum()
    influence = weights * residual + population * (effects[cells] - value) / population.sum()
    spread = spread_of(influence, weights, comparison.sample.clusters)
    if comparison.sample.clusters is None:
        spread = Spread(math.sqrt(variance), spread.dof)
    details = {"cells": int(np.count_nonzero(shares))}
    estimand = comparison.estimand(population)
    found = comparison.conclude(value, spread, estimand, warnings=warnings, details=details)
    return _Stratified(found, weights, population)


def _joined(sizes: list[Ints]) -> Ints:
    """Each band's number, once those that lack an action have been joined to a neighbour."""
    numbers, whole, held = [], 0, np.zeros(len(sizes), int)
    for own in np.transpose(sizes):
        numbers.append(whole)
        if (held := held + own).all():
            whole, held = whole + 1, 0 * held
    return np.minimum(numbers, max(whole - 1, 0))


@dataclass(frozen=True)
class Exact(EffectEstimator):
    """Differences among rows whose covariates are all equal. It uses no model."""

    def estimate(self, comparison: Comparison) -> Estimate:
        cells = cells_of(comparison.sample.covariates)
        every = np.ones(len(cells), bool)
        return _within_cells(self.name, comparison, cells, every, sampled=True).estimate


@dataclass(frozen=True)
class Stratification(EffectEstimator):
    """Differences within equal bands of the propensity (Rosenbaum and Rubin 1984).

    Rows in one band still differ, and the more so if the propensity is cross-fitted, so the
    outcome's model corrects for that. With `folds=1` it corrects only the interval.
    """

    strata: Annotated[int, Range(2, 10_000)] | None = None  # by default more for more rows

    def estimate(self, comparison: Comparison) -> Estimate:
        chance, kept = comparison.chance, comparison.kept
        rarer = min(np.sum(kept & comparison.treated), np.sum(kept & comparison.untreated))
        # With a fixed number of bands, the bias would outgrow the standard error.
        count = self.strata or max(FEWEST_STRATA, math.isqrt(int(rarer)) // 2)
        edges = np.quantile(chance[comparison.population], np.arange(1, count) / count)
        cells: Ints = np.searchsorted(edges, chance)
        if not self.strata:
            sides = kept & comparison.treated, kept & comparison.untreated
            cells = _joined([np.bincount(cells[side], minlength=count) for side in sides])[cells]
        plain, weights, population = _within_cells(
            self.name, comparison, cells, kept, sampled=False
        )
        if not comparison.problem.is_modelled:
            return plain
        corrected = doubly_robust(comparison, weights, population)
        details = plain.details | {"uncorrected": plain.value, "corrected": corrected.value}
        found = holding(plain, corrected) if comparison.options.folds == 1 else corrected
        return replace(found, bias_scale=math.nan, details=details, warnings=plain.warnings)

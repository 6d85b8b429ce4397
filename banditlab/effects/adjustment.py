"""Estimators that compare like with like by a model of the outcome, the treatment or both."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError, suggestion
from banditlab.core.linear_models import rows_of
from banditlab.core.regression import Moments
from banditlab.effects.base import EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, effective_dof, spread_of
from banditlab.effects.least_squares import Errors, LeastSquares, is_explained
from banditlab.effects.results import Estimate
from banditlab.effects.stretching import allow_for_learning, allow_for_skew, holding


def coefficient(
    comparison: Comparison, outcome: Floats, controls: Floats, errors: Errors, estimand: str
) -> Estimate:
    """The treatment's coefficient in a regression on the comparison's rows."""
    regression = LeastSquares(comparison.dose, controls, comparison.clusters, errors)
    (value,), residual = regression.fit(outcome)
    scale = math.sqrt(residual @ residual * regression.bread[0, 0])
    found = comparison.conclude(value, regression.spread(residual), estimand, bias_scale=scale)
    if errors != "HC2":  # the others are asked for to match a textbook
        return found
    influence = regression.weights[:, 0] * residual
    return allow_for_skew(found, influence, comparison.clusters, comparison.level)


def difference(comparison: Comparison, outcome: Floats, errors: Errors, estimand: str) -> Estimate:
    """The difference in means over the comparison's rows, or for an amount the slope."""
    if not comparison.sample.arms or errors != "HC2":
        return coefficient(comparison, outcome, np.empty((len(outcome), 0)), errors, estimand)
    treated, clusters = comparison.treated[comparison.rows], comparison.clusters
    sides = np.split(influence := np.empty(len(outcome)), [np.count_nonzero(treated)])
    for side, own in zip(sides, (treated, ~treated), strict=True):
        outcome.take(np.flatnonzero(own), out=side, mode="clip")  # which needs no buffer
    means, sizes = np.array([s.mean() for s in sides]), np.array([len(s) for s in sides])
    for side, mean, weight in zip(sides, means, weights := (1, -1) / sizes, strict=True):
        side -= mean
        side *= weight
    if clusters is not None:
        clusters = np.append(clusters[treated], clusters[~treated])
        spread = spread_of(influence, weights.repeat(sizes), clusters)
    else:  # Welch's
        parts = np.array([side @ side for side in sides]) * sizes / (sizes - 1)
        dof = parts.sum() ** 2 / np.sum(parts**2 / (sizes - 1)) if parts.any() else math.inf
        spread = Spread(math.sqrt(parts.sum()), dof)
    found = comparison.conclude(means[0] - means[1], spread, estimand)
    return allow_for_skew(found, influence, clusters, comparison.level)


def with_interactions(
    comparison: Comparison, columns: Floats, centre: Floats, chosen: Ints
) -> Floats:
    """`columns`, and the treatment times each of `chosen` that has a slope under both actions."""
    treated, width = comparison.treated[comparison.rows], columns.shape[1]
    for side in (treated, ~treated):
        moments = Moments.of(rows_of(columns, np.flatnonzero(side)))
        chosen = chosen[moments.take(chosen).independent()]
    both, dose = np.empty((width + len(chosen), len(columns))), comparison.dose
    both[:width] = columns.T
    for into, at in zip(both[width:], chosen, strict=True):
        np.multiply(both[at] - centre[at], dose, out=into)
    return both.T


@dataclass(frozen=True)
class Naive(EffectEstimator):
    """The difference in means, which is the effect only if the treatment was randomised."""

    takes_amounts: ClassVar[bool] = True
    errors: Errors = "HC2"

    def estimate(self, comparison: Comparison) -> Estimate:
        estimand = f"the average {comparison.subject}"
        if not comparison.options.randomised:
            estimand += ", plus whatever bias comes from who was treated"
        if self.errors not in (known := comparison.baselines):
            outcome = comparison.sample.outcome[comparison.rows]
            known[self.errors] = difference(comparison, outcome, self.errors, estimand)
        return known[self.errors]


@dataclass(frozen=True)
class Regression(EffectEstimator):
    """Least squares. Each action has its own slopes (Lin 2013) on all, some or no covariates."""

    takes_amounts: ClassVar[bool] = True
    interactions: bool | tuple[str, ...] = True
    errors: Errors = "HC2"

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, rows = comparison.sample, comparison.rows
        controls, estimand = sample.features[rows], comparison.slope_estimand
        if self.interactions and sample.arms:
            chosen, population = self._columns(comparison), comparison.population
            centre = population.astype(float) @ sample.features / population.sum()
            controls = with_interactions(comparison, controls, centre, np.array(chosen, int))
            estimand = comparison.estimand(population)
        return coefficient(comparison, sample.outcome[rows], controls, self.errors, estimand)

    def _columns(self, comparison: Comparison) -> list[int]:
        names, known = comparison.sample.encoder.names, list(comparison.sample.covariates.columns)
        wanted = known if isinstance(self.interactions, bool) else self.interactions
        for name in set(wanted) - set(known):
            raise InputError(
                f"interactions= names no covariate {name!r}. {suggestion(name, known)}"
            )
        stems = tuple(f"{name}{mark}" for name in wanted for mark in ("=", " is blank"))
        return [at for at, name in enumerate(names) if name in wanted or name.startswith(stems)]


def weighted_differences(
    comparison: Comparison, sides: list[Floats]
) -> tuple[Floats, list[Spread]]:
    """Between the two inverse-propensity means, with the weights taken as known.

    Each of `sides` is variables x the rows of that side.
    """
    shares, clusters = comparison.shares_of_sides, comparison.sample.clusters
    means = [side @ share for side, share in zip(sides, shares, strict=True)]
    parts = [side - mean[:, None] for side, mean in zip(sides, means, strict=True)]
    parts[0] *= shares[0]
    parts[1] *= -shares[1]
    weights = np.append(shares[0], -shares[1])
    if clusters is None:
        errors = np.sqrt(np.vecdot(parts[0], parts[0]) + np.vecdot(parts[1], parts[1]))
        spreads = list(map(partial(Spread, dof=effective_dof(weights)), errors.tolist()))
    else:
        clusters = clusters.take(np.concatenate(comparison.sides))
        spreads = [spread_of(influence, weights, clusters) for influence in np.hstack(parts)]
    return means[0] - means[1], spreads


def augmented(
    comparison: Comparison, weights: Floats, population: Bools, if_treated: Floats, if_not: Floats
) -> Estimate:
    """A model's average effect, corrected by its weighted residuals."""
    sample = comparison.sample
    residual = sample.outcome - np.where(comparison.treated, if_treated, if_not)
    share = population / population.sum()
    value = share @ (if_treated - if_not) + weights @ residual
    influence = share * (if_treated - if_not - value) + weights * residual
    noise = np.mean(residual[comparison.rows] ** 2)
    found = comparison.conclude(
        value,
        spread_of(influence, weights, sample.clusters),
        comparison.estimand(population),
        bias_scale=math.sqrt(noise * len(residual[comparison.rows]) * (weights @ weights)),
    )
    return allow_for_skew(found, influence, sample.clusters, comparison.level)


def doubly_robust(comparison: Comparison, weights: Floats, population: Bools) -> Estimate:
    """`augmented`, with the outcome's cross-fitted model."""

    def given(predicted: Floats) -> Estimate:
        return augmented(comparison, weights, population, *predicted.T[[comparison.arm, 0]])

    problem = comparison.problem
    return allow_for_learning(given, problem.predicted, problem.early_predicted)


@dataclass(frozen=True)
class Weighting(EffectEstimator):
    """Inverse-propensity weights, scaled to sum to one for each action.

    Its standard error cannot show what the treatment's model missed, so the interval holds AIPW's.
    """

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, population = comparison.sample, comparison.population
        sides = [sample.outcome.take(side)[None] for side in comparison.sides]
        (value,), (spread,) = weighted_differences(comparison, sides)
        found = comparison.conclude(value, spread, comparison.estimand(population))
        if comparison.problem.is_check or not comparison.problem.is_modelled:
            return found
        corrected = doubly_robust(comparison, comparison.weights, population)
        if not found.interval[0] <= corrected.value <= found.interval[1]:
            warning = (
                f"{self.name} gives {value:.3g}, but {corrected.value:.3g} once the outcome's "
                "model corrects it, so the weights leave some confounding. Prefer aipw."
            )
            found = replace(found, warnings=(warning,))
        return replace(holding(found, corrected), details={"corrected": corrected.value})


@dataclass(frozen=True)
class AIPW(EffectEstimator):
    """Augmented inverse-propensity weighting, cross-fitted (Chernozhukov et al. 2018)."""

    def estimate(self, comparison: Comparison) -> Estimate:
        return doubly_robust(comparison, comparison.weights, comparison.population)


@dataclass(frozen=True)
class PartiallyLinear(EffectEstimator):
    """The outcome's cross-fitted residual, regressed on the treatment's (Robinson 1988)."""

    takes_amounts: ClassVar[bool] = True

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, rows, fitter = comparison.sample, comparison.rows, comparison.problem.fitter
        among = comparison.treated | comparison.untreated if sample.arms else None
        dose = comparison.treated.astype(float) if sample.arms else sample.treatment
        if len(sample.arms) == 2 and comparison.options.treatment_model != "linear":
            (expected,) = comparison.problem.fitted_chances  # the same fit, which the checks use
        else:
            expected = fitter.predict("treatment_model", dose, among)
        surprise = (dose - expected)[rows]
        if is_explained(1e-3 * surprise, dose[rows]):
            raise InputError(
                "The covariates all but decide the treatment, so its effect cannot be told from "
                "theirs. Take out any covariate that repeats it or results from it."
            )
        weights = surprise / (surprise @ surprise)

        def given(predicted: Floats) -> Estimate:
            outcome = (sample.outcome - predicted)[rows]
            residual = outcome - (value := float(weights @ outcome)) * surprise
            found = comparison.conclude(
                value,
                spread_of(influence := weights * residual, weights, comparison.clusters),
                comparison.slope_estimand,
                bias_scale=math.sqrt((residual @ residual) / (surprise @ surprise)),
            )
            return allow_for_skew(found, influence, comparison.clusters, comparison.level)

        question, early = ("outcome_model", sample.outcome, among), comparison.problem.early_fitter
        predicted = fitter.predict(*question)
        return allow_for_learning(given, predicted, early.predict(*question) if early else None)

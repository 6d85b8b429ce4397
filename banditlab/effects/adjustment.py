"""Estimators that compare like with like by a model of the outcome, the treatment or both."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from banditlab.core.arrays import Bools, Floats
from banditlab.core.errors import InputError, suggestion
from banditlab.core.regression import independent
from banditlab.effects.base import EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, spread_of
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
    treated = comparison.treated[comparison.rows]
    sides = outcome.compress(treated), outcome.compress(~treated)
    means, sizes = np.array([s.mean() for s in sides]), np.array([len(s) for s in sides])
    weights = np.where(treated, 1 / sizes[0], -1 / sizes[1])
    influence = weights * (outcome - np.where(treated, *means))
    if comparison.clusters is not None:
        spread = spread_of(influence, weights, comparison.clusters)
    else:  # Welch's
        parts = np.array([side.var(ddof=1) for side in sides]) / sizes
        dof = parts.sum() ** 2 / np.sum(parts**2 / (sizes - 1)) if parts.any() else math.inf
        spread = Spread(math.sqrt(parts.sum()), dof)
    found = comparison.conclude(means[0] - means[1], spread, estimand)
    return allow_for_skew(found, influence, comparison.clusters, comparison.level)


def interactions(comparison: Comparison, columns: Floats, centre: Floats) -> Floats:
    """Treatment x centred columns, for those that have a slope of their own under both actions."""
    treated, kept = comparison.treated[comparison.rows], np.arange(columns.shape[1])
    for side in (treated, ~treated):
        kept = kept[independent(columns[side][:, kept])]
    return np.asarray((columns - centre)[:, kept] * treated[:, None])


@dataclass(frozen=True)
class Naive(EffectEstimator):
    """The difference in means, which is the effect only if the treatment was randomised."""

    takes_amounts: ClassVar[bool] = True
    errors: Errors = "HC2"

    def estimate(self, comparison: Comparison) -> Estimate:
        estimand = f"the average {comparison.subject}"
        if not comparison.options.randomised:
            estimand += ", plus whatever bias comes from who was treated"
        outcome = comparison.sample.outcome[comparison.rows]
        return difference(comparison, outcome, self.errors, estimand)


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
            centre = (population @ sample.features / population.sum())[chosen]
            controls = np.hstack([controls, interactions(comparison, controls[:, chosen], centre)])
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


def weighted_difference(comparison: Comparison, values: Floats) -> tuple[float, Spread]:
    """The difference between the two inverse-propensity means, with the weights taken as known."""
    weights, treated = comparison.normalised_weights, comparison.treated
    products = weights * values
    means = float(products @ treated), -float(products @ comparison.untreated)
    influence = products - weights * np.where(treated, *means)
    return means[0] - means[1], spread_of(influence, weights, comparison.sample.clusters)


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
        value, spread = weighted_difference(comparison, sample.outcome)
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
        surprise = (dose - fitter.predict("treatment_model", dose, among))[rows]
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

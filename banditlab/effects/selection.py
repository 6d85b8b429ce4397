"""Estimators for tables with about as many covariates as rows, or more."""

import math
import warnings
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from scipy.special import ndtri

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError
from banditlab.core.settings import Range
from banditlab.effects.adjustment import augmented
from banditlab.effects.base import EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread
from banditlab.effects.least_squares import LeastSquares, is_explained, residual_of, span
from banditlab.effects.results import Estimate

SLACK = 1.1  # how far the penalty exceeds the noise that it must dominate
MOST_ROUNDS = 15
LEAST_WEIGHT = 1e-4  # of an equal share


def plug_in_lasso(columns: Floats, target: Floats) -> tuple[Ints, Floats]:
    """The columns that a lasso selects, and the residuals of least squares on them.

    The penalty is that of Belloni, Chen, Chernozhukov and Hansen (2012): just large enough to
    drown each column's noise, which is estimated from the residuals in turn.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Lasso

    (rows, count), target = columns.shape, target - target.mean()
    usable = np.flatnonzero(np.ptp(columns, axis=0) > 0)
    if not len(usable) or not target.any():
        return usable[:0], target
    centred = columns[:, usable] - columns[:, usable].mean(axis=0)
    squares = centred**2
    penalty = SLACK * float(ndtri(1 - 0.1 / math.log(rows) / (2 * count))) / math.sqrt(rows)
    chosen = np.argsort(-np.abs(target @ centred) / np.sqrt(squares.sum(axis=0)))[:5]
    start, scale = np.zeros(len(usable)), target.std()
    start[chosen] = np.linalg.lstsq(centred[:, chosen], target / scale)[0]
    residual, noise = residual_of(target, span(centred[:, chosen])), scale
    for turn in range(MOST_ROUNDS):
        if is_explained(residual, target):
            break
        loadings = np.sqrt(residual**2 @ squares / rows) / scale + 1e-12
        # The first residuals are too large, so the first penalty is eased.
        lasso = Lasso(penalty / (1 if turn else 2), fit_intercept=False, tol=1e-8, warm_start=True)
        lasso.coef_ = start * loadings
        # Among near copies it may stop early. That leaves a column too many, which does no harm.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            lasso.fit(centred / loadings, target / scale)
        chosen = np.flatnonzero(np.abs(lasso.coef_) > 1e-9)
        residual, before = residual_of(target, span(centred[:, chosen])), noise
        if abs((noise := residual.std()) - before) < 1e-6 * scale:
            break
    return usable[chosen], residual


@dataclass(frozen=True)
class DoubleSelection(EffectEstimator):
    """Least squares on the covariates that predict either the outcome or the treatment.

    After Belloni, Chernozhukov and Hansen (2014).
    """

    takes_amounts: ClassVar[bool] = True

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, dose = comparison.sample, comparison.dose
        features, outcome = sample.features[comparison.rows], sample.outcome[comparison.rows]
        (for_dose, surprise), (for_outcome, left) = (
            plug_in_lasso(features, target) for target in (dose, outcome)
        )
        chosen, clustered = np.union1d(for_dose, for_outcome), comparison.clusters is not None
        regression = LeastSquares(
            dose, features[:, chosen], comparison.clusters, "HC2" if clustered else "HC0"
        )
        (value,), residual = regression.fit(outcome)
        spread = regression.spread(residual)
        if not clustered:
            factor = math.sqrt(len(dose) / (len(dose) - len(chosen) - 1))
            spread = Spread(spread.std_error * factor, spread.dof)
        partialled = LeastSquares(surprise, features[:, :0], None, "classical")
        (slope,), unexplained = partialled.fit(left)
        details = {
            "selected": [sample.encoder.names[at] for at in chosen],
            "partialling_out": float(slope),
            "partialling_out_std_error": partialled.spread(unexplained).std_error,
        }
        scale = math.sqrt(residual @ residual * regression.bread[0, 0])
        estimand = comparison.slope_estimand
        return comparison.conclude(value, spread, estimand, details=details, bias_scale=scale)


def balancing_weights(columns: Floats, goal: Floats, balance: float = 0.5) -> Floats:
    """Weights that sum to one and minimise (1-balance)·|w|² + balance·(largest imbalance)².

    The dual has two variables a column however many rows there are, and is smooth.
    """
    from scipy.optimize import minimize

    (rows, count), gaps = columns.shape, columns - goal
    least, price = LEAST_WEIGHT / rows, (1 - balance) / balance

    def weights_at(dual: Floats) -> Floats:
        scores = gaps @ (dual[count:] - dual[:count]) / rows
        ordered = np.sort(scores)[::-1]  # projection onto the simplex
        shift = np.max((ordered.cumsum() - (1 - LEAST_WEIGHT)) / np.arange(1, rows + 1))
        return np.asarray(least + np.maximum(scores - shift, 0))

    def loss(dual: Floats) -> tuple[float, Floats]:
        weights, allowed = weights_at(dual), price * dual.sum() / rows
        imbalance = np.append(weights @ gaps, -weights @ gaps)
        gain = rows * (weights @ weights) / 2 + dual @ imbalance - allowed * dual.sum() / 2
        return -gain, allowed - imbalance

    if not count:
        return np.full(rows, 1 / rows)
    bounds, start = [(0, None)] * (2 * count), np.zeros(2 * count)
    settings = {"ftol": 1e-16, "gtol": 1e-10, "maxiter": 2000}
    return weights_at(minimize(loss, start, jac=True, bounds=bounds, options=settings).x)  # type: ignore[call-overload]


@dataclass(frozen=True)
class ResidualBalancing(EffectEstimator):
    """An elastic net, corrected by weights that nearly balance every covariate.

    After Athey, Imbens and Wager (2018).
    """

    balance: Annotated[float, Range(0.001, 0.999)] = 0.5  # against the weights' variance

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, population = comparison.sample, comparison.population
        features = sample.features[:, np.ptp(sample.features, axis=0) > 0]
        is_binary = np.all((features == features.min(0)) | (features == features.max(0)), axis=0)
        scaled = features / np.where(is_binary, np.ptp(features, axis=0), features.std(0, ddof=1))
        goal = population @ scaled / population.sum()
        weights, inflation, predictions = np.zeros(len(sample)), 1.0, []
        for sign, side in ((1, comparison.treated), (-1, comparison.untreated)):
            if sign == 1 and comparison.on_treated:
                weights[population] = 1 / population.sum()
            else:
                weights[side] = sign * balancing_weights(scaled[side], goal, self.balance)
            predicted, used = _elastic_net(features, sample.outcome, side, comparison.options.seed)
            predictions.append(predicted)
            if sign == -1 or not comparison.on_treated:
                inflation = max(inflation, side.sum() / max(side.sum() - used, 1))
        found = augmented(comparison, weights, comparison.population, *predictions)
        controls = -weights * comparison.untreated
        details = {
            "weights_only": float(weights @ sample.outcome),
            "largest_imbalance": float(np.abs(controls @ scaled - goal).max(initial=0)),
            "sum_of_squared_control_weights": float(controls @ controls),
        }
        spread = Spread(found.std_error * math.sqrt(inflation), found.dof)
        return comparison.conclude(found.value, spread, found.estimand, details=details)


def _elastic_net(features: Floats, outcome: Floats, side: Bools, seed: int) -> tuple[Floats, int]:
    """Predictions for all rows, and how many coefficients they used."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import KFold

    if side.sum() < 10:
        raise InputError("residual_balancing needs at least 10 rows of each action.")
    if not features.shape[1] or not (scale := outcome[side].std()):
        return np.full(len(outcome), outcome[side].mean()), 1
    model = ElasticNetCV(
        l1_ratio=0.9, eps=0.01, cv=KFold(5, shuffle=True, random_state=seed % 2**32)
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(features[side], outcome[side] / scale)
    return scale * model.predict(features), 1 + int(np.count_nonzero(model.coef_))

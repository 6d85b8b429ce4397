"""The default model of an outcome or a treatment.

It is a linear or logistic regression, plus whichever curves, steps and products of the covariates
the data clearly call for, plus (for amounts) a smooth function of them all, plus surfaces over
pairs, plus gradient boosting on what is left.
Boosting alone shrinks smooth trends, and what it leaves of them biases an effect.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from banditlab.core.arrays import Floats, Ints
from banditlab.core.bands import coarsener
from banditlab.core.linear_models import Predictor, chance_of, rows_of, working
from banditlab.core.regression import ridge
from banditlab.effects.smoothing import fit_smooth
from banditlab.effects.surfaces import fit_surfaces, patterned_columns
from banditlab.effects.terms import MOST_SEARCH_ROWS, fit_terms

MOST_FIT_CELLS = 4_000_000
MOST_BOOSTING_CELLS = 1_000_000
MOST_SHAPED_COLUMNS = 25
ROWS_A_TERM = 15
LEAST_FOR_SHAPES = 200  # rows
BINS = 64
FARTHEST = 3.0  # standard deviations


def fit_flexible(
    features: Floats, targets: Floats, rows: Ints, rng: Generator, units: float, share: float = 1.0
) -> Predictor:
    """`units` is how many independent rows the whole table is worth.

    `share` scales the limits on how many of the rows it learns from.
    """

    def affordable(cells: int, columns: int) -> int:
        return int(share * max(cells // columns, MOST_SEARCH_ROWS))

    some = rng.permutation(rows)[: affordable(MOST_FIT_CELLS, features.shape[1])]
    inputs, target = rows_of(features, some), targets[some]
    if np.ptp(target) == 0:
        return lambda new: np.full(len(new), target[0])
    logistic = bool(np.all((target == 0) | (target == 1)))
    # A line carried out to an outlier would give it a chance near 0 or 1, and a huge weight.
    inputs = np.clip(inputs, -FARTHEST, FARTHEST) if logistic else inputs
    information = 2 * min(target.sum(), len(some) - target.sum()) if logistic else len(some)
    repeats = max(len(some) / units, 1.0)
    information /= repeats
    is_narrow = inputs.shape[1] * ROWS_A_TERM <= information
    most = int(information) // ROWS_A_TERM
    first, score = fit_terms(inputs, target, logistic, is_narrow, most, repeats)
    stages: list[tuple[Predictor, Any]] = [(first, slice(None))]

    def add(fit: Callable[..., Predictor | None], columns: Any, setting: Any) -> None:
        if stage := fit(inputs[:, columns], *working(target, score, logistic), setting):
            stages.append((stage, columns))
            if fit is not _fit_boosting:  # nothing follows that
                score[:] += stage(inputs[:, columns])

    if not is_narrow and len(some) > ROWS_A_TERM:
        add(_fit_ridge, slice(None), repeats)
    if information >= LEAST_FOR_SHAPES:
        shaped: Any = slice(None)
        if inputs.shape[1] > MOST_SHAPED_COLUMNS:
            left = target - (chance_of(score) if logistic else score)
            shaped = patterned_columns(inputs, target, left, MOST_SHAPED_COLUMNS)
        if not logistic and (smooth := fit_smooth(inputs[:, shaped], target - score)):
            stages.append((smooth, shaped))
            score += smooth(inputs[:, shaped])
        add(fit_surfaces, shaped, 2.0 if logistic else 0.03)
        kept = affordable(MOST_BOOSTING_CELLS, min(inputs.shape[1], MOST_SHAPED_COLUMNS))
        inputs, target, score = inputs[:kept], target[:kept], score[:kept]
        add(_fit_boosting, shaped, rng)

    def predict(new: Floats) -> Floats:
        new = np.asfortranarray(np.clip(new, -FARTHEST, FARTHEST) if logistic else new)
        total = np.sum([stage(new[:, columns]) for stage, columns in stages], axis=0)
        return chance_of(total) if logistic else np.asarray(total)

    return predict


def _fit_ridge(inputs: Floats, residual: Floats, weight: Floats, repeats: float) -> Predictor:
    penalties = weight.sum() * np.logspace(-3, 3, 13) + (repeats - 1) * inputs.shape[1]
    fitted = ridge(inputs, residual[:, None], weight, penalties)[:, 0]
    return lambda new: fitted[0] + new @ fitted[1:]


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def _fit_boosting(
    inputs: Floats, residual: Floats, weight: Floats, rng: Generator
) -> Predictor | None:
    """None if trees do no better than nothing on rows that they did not see."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    if not (scale := float(np.sqrt(np.average(residual**2, weights=weight)))) > 1e-9:
        return None
    coarsen = coarsener(inputs[:MOST_SEARCH_ROWS], BINS)
    model = HistGradientBoostingRegressor(
        learning_rate=0.2,
        max_iter=100,
        max_leaf_nodes=int(np.clip(len(inputs) // 250, 6, 24)),
        l2_regularization=10.0,
        early_stopping=True,
        validation_fraction=0.2,
        n_iter_no_change=5,
        tol=1e-4,
        random_state=int(rng.integers(2**31)),
    )
    with _thread_pools().limit(limits=1, user_api="openmp"):  # the folds have the cores
        model.fit(coarsen(inputs), residual / scale, None if np.ptp(weight) == 0 else weight)
    first, last = -model.validation_score_[[0, -1]]
    if last > first * (1 - 5 / len(inputs)):
        return None

    def predict(new: Floats) -> Floats:
        with _thread_pools().limit(limits=1, user_api="openmp"):
            return np.asarray(scale * model.predict(coarsen(new)))

    return predict

"""Least squares and logistic regression, as models of an outcome or a treatment."""

from collections.abc import Callable

import numpy as np

from banditlab.core.arrays import Floats, Ints, chunks

Predictor = Callable[[Floats], Floats]


def rows_of(features: Floats, rows: Ints) -> Floats:
    """Some rows of a matrix that is stored column by column, stored the same way."""
    return features.T.take(rows, axis=1).T


def chance_of(score: Floats) -> Floats:
    """The logistic function. NumPy's exponential is several times as fast as SciPy's `expit`."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-score, 700))))


def working(target: Floats, score: Floats, logistic: bool) -> tuple[Floats, Floats]:
    """The residual and the weight whose least-squares fit is a Newton step."""
    if not logistic:
        return target - score, np.ones(len(target))
    chance = chance_of(score)
    weight = np.maximum(chance * (1 - chance), 0.02 * target.var())
    return (target - chance) / weight, weight


def fit_linear(inputs: Floats, target: Floats, logistic: bool) -> Predictor:
    """Plain least squares or logistic regression, with no penalty."""
    centre = np.ones(len(inputs)) @ inputs / len(inputs)
    design = np.empty((len(inputs), 1 + len(centre)), order="F")
    design[:, 0] = 1.0
    np.subtract(inputs, centre, out=design[:, 1:])
    fitted = newton(design, target, 0.0) if logistic else np.linalg.lstsq(design, target)[0]

    def predict(rows: Floats) -> Floats:
        score = rows @ fitted[1:] + (fitted[0] - centre @ fitted[1:])
        return chance_of(score) if logistic else np.asarray(score)

    return predict


def newton(design: Floats, target: Floats, penalty: float, start: Floats | None = None) -> Floats:
    """Logistic regression. The first column is a constant, and is not penalised.

    `start` is a guess at the first few coefficients.
    """
    ridge = np.append(0.0, np.full(design.shape[1] - 1, penalty))
    fitted, signs = np.zeros(design.shape[1]), 2 * target - 1
    start = np.log([target.mean() / (1 - target.mean())]) if start is None else start
    fitted[: len(start)] = start

    def judged(trial: Floats) -> tuple[float, Floats]:
        """The loss, and each row's chance of what happened in it."""
        likely = chance_of(signs * (design @ trial))
        return float(ridge @ trial**2 / 2 - np.log(likely).sum()), likely

    best, likely = judged(fitted)
    for _ in range(50):
        slope = (signs * (1 - likely)) @ design - ridge * fitted
        curvature, root = np.diag(ridge), np.sqrt(likely * (1 - likely))[:, None]
        for rows in chunks(len(design), 16 * len(ridge)):  # small enough to stay in the cache
            scaled = design[rows] * root[rows]
            curvature += scaled.T @ scaled
        if penalty:
            step = np.linalg.solve(curvature + 1e-12 * np.eye(len(ridge)), slope)
        else:
            step = np.linalg.lstsq(curvature, slope, rcond=1e-13)[0]
        if step @ slope < (1.0 if penalty else 1e-8):
            return np.asarray(fitted + step)
        while (trial := judged(fitted + step))[0] > best + 1e-9:
            step /= 2
        fitted, (best, likely) = fitted + step, trial
    return fitted

"""The default model of an outcome or a treatment.

It is a linear or logistic regression, plus whichever curves, steps and products of the covariates
the data clearly call for, plus surfaces over pairs of them, plus gradient boosting on what is left.
Boosting alone shrinks smooth trends, and what it leaves of them biases an effect.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit, log_expit
from threadpoolctl import ThreadpoolController

from banditlab.core.arrays import Floats, Ints
from banditlab.effects.surfaces import fit_surfaces

Predictor = Callable[[Floats], Floats]

MOST_FIT_CELLS = 4_000_000
MOST_BOOSTING_CELLS = 1_000_000
MOST_SEARCH_ROWS = 10_000
MOST_CURVED_COLUMNS = 20
MOST_TERMS = 40  # added in one search
ROWS_A_TERM = 15
LEAST_FOR_SHAPES = 200  # rows
KNOTS = np.array([0.015, 0.06, 0.15, 0.25, 0.375, 0.5, 0.625, 0.75, 0.85, 0.94, 0.985])
BINS = 64
FARTHEST = 3.0  # standard deviations


class Term(NamedTuple):
    kind: str  # "line", "product", "log", "hinge" or "step"
    columns: tuple[int, ...]
    knot: float = 0.0


def fit_linear(inputs: Floats, target: Floats, logistic: bool) -> Predictor:
    """Plain least squares or logistic regression, with no penalty."""
    centre = inputs.mean(axis=0)
    design = np.column_stack([np.ones(len(inputs)), inputs - centre])
    fitted = _newton(design, target, 0.0) if logistic else np.linalg.lstsq(design, target)[0]
    link: Any = expit if logistic else np.asarray
    return lambda rows: link(fitted[0] + (rows - centre) @ fitted[1:])


def fit_flexible(
    features: Floats, targets: Floats, rows: Ints, rng: Generator, units: float
) -> Predictor:
    """`units` is how many independent rows the whole table is worth."""
    rows = rng.permutation(rows)[: max(MOST_FIT_CELLS // features.shape[1], MOST_SEARCH_ROWS)]
    inputs, target = np.asfortranarray(features[rows]), targets[rows]
    if np.ptp(target) == 0:
        return lambda new: np.full(len(new), target[0])
    logistic = bool(np.all((target == 0) | (target == 1)))
    # A line carried out to an outlier would give it a chance near 0 or 1, and a huge weight.
    reach = FARTHEST if logistic else np.inf
    inputs = np.clip(inputs, -reach, reach)
    information = 2 * min(target.sum(), len(rows) - target.sum()) if logistic else len(rows)
    repeats = max(len(rows) / units, 1.0)
    information /= repeats
    is_narrow = inputs.shape[1] * ROWS_A_TERM <= information
    stages = [
        _fit_terms(inputs, target, logistic, is_narrow, int(information) // ROWS_A_TERM, repeats)
    ]
    score = stages[0](inputs)

    def add(fit: Callable[..., Predictor | None], *settings: Any) -> None:
        if stage := fit(inputs, *_working(target, score, logistic), *settings):
            stages.append(stage)
            score[:] += stage(inputs)

    if not is_narrow and len(rows) > ROWS_A_TERM:
        add(_fit_ridge, repeats)
    if information >= LEAST_FOR_SHAPES:
        add(fit_surfaces, 2.0 if logistic else 0.2)
        some = slice(max(MOST_BOOSTING_CELLS // inputs.shape[1], MOST_SEARCH_ROWS))
        inputs, target, score = inputs[some], target[some], score[some]
        add(_fit_boosting, rng)

    def predict(new: Floats) -> Floats:
        new = np.asfortranarray(np.clip(new, -reach, reach))
        total = np.sum([stage(new) for stage in stages], axis=0)
        return np.asarray(expit(total) if logistic else total)

    return predict


def _working(target: Floats, score: Floats, logistic: bool) -> tuple[Floats, Floats]:
    """The residual and the weight whose least-squares fit is a Newton step."""
    if not logistic:
        return target - score, np.ones(len(target))
    chance = expit(score)
    weight = np.maximum(chance * (1 - chance), 0.02 * target.var())
    return (target - chance) / weight, weight


def _newton(design: Floats, target: Floats, penalty: float) -> Floats:
    """Logistic regression. The first column is a constant, and is not penalised."""
    ridge = np.append(0.0, np.full(design.shape[1] - 1, penalty))
    fitted, signs = np.zeros(design.shape[1]), 2 * target - 1
    fitted[0] = np.log(target.mean() / (1 - target.mean()))

    def loss(trial: Floats) -> float:
        return float(ridge @ trial**2 / 2 - log_expit(signs * (design @ trial)).sum())

    best = loss(fitted)
    for _ in range(50):
        chance = expit(design @ fitted)
        slope = design.T @ (target - chance) - ridge * fitted
        scaled = design * np.sqrt(chance * (1 - chance))[:, None]
        step = np.linalg.lstsq(scaled.T @ scaled + np.diag(ridge), slope, rcond=1e-13)[0]
        if step @ slope < (0.1 if penalty else 1e-10):
            return np.asarray(fitted + step)
        while (trial := loss(fitted + step)) > best + 1e-9:
            step /= 2
        fitted, best = fitted + step, trial
    return fitted


def _fit_terms(
    inputs: Floats, target: Floats, logistic: bool, with_lines: bool, most: int, repeats: float
) -> Predictor:
    some, answers = inputs[:MOST_SEARCH_ROWS], target[:MOST_SEARCH_ROWS]
    if logistic and len(some) < len(inputs) and min(answers.mean(), 1 - answers.mean()) < 0.1:
        # The rare class holds the information, and sampling by class changes only the intercept.
        picked = [np.flatnonzero(target == label)[: MOST_SEARCH_ROWS // 2] for label in (0, 1)]
        some, answers = inputs[np.concatenate(picked)], target[np.concatenate(picked)]
    limits = np.array([inputs.min(axis=0), inputs.max(axis=0)])
    lines = [Term("line", (column,)) for column in range(inputs.shape[1])]
    terms = lines if with_lines else []
    candidates = ([] if with_lines else lines) + _candidates(some, answers)
    values = _evaluate(candidates, some, limits)[:, 1:]
    for _ in range(3 if logistic else 1):  # a logistic fit's weights move as terms come in
        design = _evaluate(terms, some, limits)
        score = design @ _solve(design, answers, logistic, repeats)
        found = _search(values, design, *_working(answers, score, logistic), most, repeats)
        terms, most = terms + [candidates[at] for at in found], most - len(found)
        if not found:
            break
    if not logistic:
        # A wavy curve needs several hinges together, none of which stands out alone.
        bent = {
            term.columns[0] for term in terms if term.kind != "line" and len({*term.columns}) < 2
        }
        hinges = [t for t in candidates if t.kind == "hinge" and t.columns[0] in bent]
        terms = terms + [term for term in hinges if term not in terms][: max(most, 0)]
    fitted = _solve(_evaluate(terms, inputs, limits), target, logistic, repeats)
    return lambda new: _evaluate(terms, new, limits) @ fitted


def _solve(design: Floats, target: Floats, logistic: bool, repeats: float) -> Floats:
    if logistic:
        return _newton(design, target, 0.25 * repeats)
    ridge = np.diag(np.append(0.0, np.full(design.shape[1] - 1, 0.03)))
    return np.asarray(np.linalg.solve(design.T @ design + ridge, design.T @ target))


def _candidates(inputs: Floats, target: Floats) -> list[Term]:
    """Curves and products of the columns that are most related to the target."""
    centred = target - target.mean()
    relation = sum(np.abs(centred @ p) / (p.std(axis=0) + 1e-9) for p in (inputs, inputs**2))
    columns = np.sort(np.argsort(-np.asarray(relation))[:MOST_CURVED_COLUMNS]).tolist()
    terms = [Term("product", pair) for pair in combinations_with_replacement(columns, 2)]
    knots = np.quantile(inputs[:, columns], KNOTS, axis=0, method="nearest")
    for column, places in zip(columns, knots.T, strict=True):
        if len(places := np.unique(places)) > 2:
            terms.append(Term("product", (column,) * 3))
            terms.append(Term("log", (column,), places[2] - places[0]))
            terms += [Term(kind, (column,), at) for kind in ("hinge", "step") for at in places]
    return terms


def _evaluate(terms: list[Term], inputs: Floats, limits: Floats) -> Floats:
    """A constant, then the terms. Curves level off beyond the data, and lines go on."""
    held, values = np.clip(inputs, *limits), np.ones((len(terms) + 1, len(inputs)))
    for out, (kind, columns, knot) in zip(values[1:], terms, strict=True):
        if kind == "line":
            out[:] = inputs[:, columns[0]]
        elif kind == "step":
            out[:] = held[:, columns[0]] > knot
        elif kind == "log":
            np.log1p((held[:, columns[0]] - limits[0, columns[0]]) / knot, out=out)
        elif kind == "hinge":
            np.maximum(held[:, columns[0]] - knot, 0, out=out)
        else:
            for column in columns:
                out *= held[:, column]
    return values.T


def _search(
    values: Floats, design: Floats, residual: Floats, weight: Floats, most: int, repeats: float
) -> list[int]:
    """Forward selection: each step takes the best column, if its robust score beats chance."""
    root = np.sqrt(weight)
    scaled = design * root[:, None]
    spread, axes = np.linalg.eigh(scaled.T @ scaled)
    basis = scaled @ (
        axes[:, spread > 1e-9 * spread[-1]] / spread[spread > 1e-9 * spread[-1]] ** 0.5
    )
    residual = residual * root
    residual -= basis @ (basis.T @ residual)
    size = np.einsum("ij,ij,i->j", values, values, weight)
    left = size - np.sum(((basis * root[:, None]).T @ values) ** 2, axis=0)
    pull, found, misses = (residual * root) @ values, list[int](), 0
    threshold, floor = 2 * repeats * np.log(values.shape[1] + 10), 1e-12 * (residual @ residual)
    while len(found) < min(most, MOST_TERMS) and misses < 10:
        gain = np.where(left > 1e-6 * size, pull**2 / np.maximum(left, 1e-12), 0.0)
        if gain[best := int(gain.argmax())] <= floor:
            break
        new = values[:, best] * root
        new -= basis @ (basis.T @ new)
        new /= np.linalg.norm(new)
        if (step := new @ residual) ** 2 <= threshold * np.sum((new * residual) ** 2):
            left[best], misses = 0.0, misses + 1
            continue
        overlap = (new * root) @ values
        residual, pull, left = residual - step * new, pull - step * overlap, left - overlap**2
        basis = np.column_stack([basis, new])
        found.append(best)
    return found


def _fit_ridge(inputs: Floats, residual: Floats, weight: Floats, repeats: float) -> Predictor:
    from sklearn.linear_model import RidgeCV

    penalties = weight.sum() * np.logspace(-3, 3, 13) + (repeats - 1) * inputs.shape[1]
    model = RidgeCV(penalties).fit(inputs, residual, sample_weight=weight)
    return lambda new: new @ model.coef_ + model.intercept_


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
    # Binned here, since scikit-learn takes longer over weighted quantiles than over the trees.
    edges = np.quantile(inputs[:MOST_SEARCH_ROWS], np.arange(1, BINS) / BINS, axis=0).T

    def binned(new: Floats) -> Ints:
        return np.array(list(map(np.searchsorted, edges, new.T))).T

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
        model.fit(binned(inputs), residual / scale, None if np.ptp(weight) == 0 else weight)
    first, last = -model.validation_score_[[0, -1]]
    if last > first * (1 - 5 / len(inputs)):
        return None

    def predict(new: Floats) -> Floats:
        with _thread_pools().limit(limits=1, user_api="openmp"):
            return np.asarray(scale * model.predict(binned(new)))

    return predict

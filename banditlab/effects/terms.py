"""A regression on whichever curves, steps and products of the columns the data clearly call for."""

from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from banditlab.core.arrays import Floats, chunks
from banditlab.core.linear_models import Predictor, newton, working

MOST_SEARCH_ROWS = 10_000
FEWEST_OF_A_CLASS = 1_000
MOST_CURVED_COLUMNS = 20
MOST_TERMS = 40  # added in one search
KNOTS = np.array([0.015, 0.06, 0.15, 0.25, 0.375, 0.5, 0.625, 0.75, 0.85, 0.94, 0.985])


class Factor(NamedTuple):
    shape: str  # "line", "level" (a line that levels off beyond the data), "log", "hinge" or "step"
    column: int
    knot: float = 0.0


Term = tuple[Factor, ...]  # their product


def fit_terms(
    inputs: Floats, target: Floats, logistic: bool, with_lines: bool, most: int, repeats: float
) -> tuple[Predictor, Floats]:
    """The model, and its scores for these rows."""
    some, answers = inputs[:MOST_SEARCH_ROWS], target[:MOST_SEARCH_ROWS]
    if (
        logistic
        and len(some) > 2 * FEWEST_OF_A_CLASS
        and min(answers.mean(), 1 - answers.mean()) < 0.1
    ):
        # The rare class holds the information, and sampling by class changes only the intercept.
        classes = [np.flatnonzero(target == label) for label in (0, 1)]
        size = np.clip(5 * min(map(len, classes)), FEWEST_OF_A_CLASS, MOST_SEARCH_ROWS // 2)
        picked = [rows[:size] for rows in classes]
        some, answers = inputs[np.concatenate(picked)], target[np.concatenate(picked)]
    limits = np.array([inputs.min(axis=0), inputs.max(axis=0)])
    lines: list[Term] = [(Factor("line", column),) for column in range(inputs.shape[1])]
    terms, candidates = (lines, []) if with_lines else ([], lines)
    candidates = candidates + _candidates(some, answers)
    values, fitted = _evaluate(candidates, some, limits, np.float32)[:, 1:], None
    for _ in range(3 if logistic else 1):  # a logistic fit's weights move as terms come in
        design = _evaluate(terms, some, limits)
        score = design @ (fitted := _solve(design, answers, logistic, repeats, fitted))
        found = _search(values, design, *working(answers, score, logistic), most, repeats)
        terms, most = terms + [candidates[at] for at in found], most - len(found)
        if not found:
            break
    if not logistic:
        # A wavy curve needs several hinges together, none of which stands out alone.
        bent = {t[0].column for t in terms if t[0].shape != "line" and len(set(t)) == 1}
        hinges = [t for t in candidates if t[0].shape == "hinge" and t[0].column in bent]
        terms = terms + [term for term in hinges if term not in terms][: max(most, 0)]
    design = _evaluate(terms, inputs, limits)
    is_by_class = len(some) < min(len(inputs), MOST_SEARCH_ROWS)  # then its intercept is off
    weights = _solve(design, target, logistic, repeats, None if is_by_class else fitted)
    return lambda new: _evaluate(terms, new, limits) @ weights, design @ weights


def _solve(
    design: Floats, target: Floats, logistic: bool, repeats: float, start: Floats | None
) -> Floats:
    if logistic:
        return newton(design, target, 0.25 * repeats, start)
    penalty = np.diag(np.append(0.0, np.full(design.shape[1] - 1, 0.03)))
    return np.asarray(np.linalg.solve(design.T @ design + penalty, design.T @ target))


def _candidates(inputs: Floats, target: Floats) -> list[Term]:
    """Curves and products of the columns that are most related to the target."""
    centred = target - target.mean()
    relation = sum(np.abs(centred @ p) / (p.std(axis=0) + 1e-9) for p in (inputs, inputs**2))
    columns = np.sort(np.argsort(-np.asarray(relation))[:MOST_CURVED_COLUMNS]).tolist()
    levels = [Factor("level", column) for column in columns]
    terms: list[Term] = list(combinations_with_replacement(levels, 2))
    knots = np.sort(inputs.T[columns])[:, np.round(KNOTS * (len(inputs) - 1)).astype(int)]
    for level, own in zip(levels, knots.tolist(), strict=True):
        if len(places := sorted(set(own))) > 2:
            terms += [(level,) * 3, (Factor("log", level.column, places[2] - places[0]),)]
            terms += [(Factor(s, level.column, at),) for s in ("hinge", "step") for at in places]
    return terms


def _evaluate(terms: list[Term], inputs: Floats, limits: Floats, kind: Any = float) -> Floats:
    """A constant, then the terms."""

    @cache
    def level(column: int) -> Any:
        return inputs[:, column].clip(*limits[:, column]).astype(kind, copy=False)

    def value(shape: str, column: int, knot: float) -> Any:
        if shape == "line":
            return inputs[:, column]
        if shape == "step":
            return level(column) > knot
        if shape == "log":
            return np.log1p((level(column) - kind(limits[0, column])) / knot)
        return np.maximum(level(column) - knot, 0) if shape == "hinge" else level(column)

    values = np.empty((len(terms) + 1, len(inputs)), kind)
    values[0] = 1
    for out, (first, *others) in zip(values[1:], terms, strict=True):
        out[:] = value(*first)
        for factor in others:
            out *= value(*factor)
    return values.T


def _search(
    values: Floats, design: Floats, residual: Floats, weight: Floats, most: int, repeats: float
) -> list[int]:
    """Forward selection: each step takes the best column, if its robust score beats chance.

    `values` are in single precision, which halves the time and is enough to rank them.
    """
    root = np.sqrt(weight)
    scaled = design * root[:, None]
    spread, axes = np.linalg.eigh(scaled.T @ scaled)
    kept = spread > 1e-9 * spread[-1]
    basis, rank = np.empty((kept.sum() + MOST_TERMS, len(root))), int(kept.sum())
    basis[:rank] = (axes[:, kept] / spread[kept] ** 0.5).T @ scaled.T
    residual = residual * root
    residual -= (basis[:rank] @ residual) @ basis[:rank]
    if not (scale := np.linalg.norm(residual)) > 0:
        return []
    residual /= scale

    def along(directions: Floats) -> Floats:
        return np.asarray((directions * root).astype(np.float32) @ values, float)

    weighted = weight.astype(np.float32)
    parts = (values[:, some] for some in chunks(values.shape[1], 16 * len(values)))
    size = np.concatenate([weighted @ part**2 for part in parts], dtype=float)
    left = size - np.sum(along(basis[:rank]) ** 2, axis=0)
    pull, found, misses = along(residual), list[int](), 0
    threshold, floor = 2 * repeats * np.log(values.shape[1] + 10), 1e-12 * (residual @ residual)
    while len(found) < min(most, MOST_TERMS) and misses < 10:
        gain = np.where(left > 2e-5 * size, pull**2 / np.maximum(left, 1e-12), 0.0)
        if gain[best := int(gain.argmax())] <= floor:
            break
        new = values[:, best] * root
        new -= (basis[:rank] @ new) @ basis[:rank]
        new /= np.linalg.norm(new)
        if (step := new @ residual) ** 2 <= threshold * np.sum((new * residual) ** 2):
            left[best], misses = 0.0, misses + 1
            continue
        overlap = along(new)
        residual, pull, left = residual - step * new, pull - step * overlap, left - overlap**2
        basis[rank], rank = new, rank + 1
        found.append(best)
    return found

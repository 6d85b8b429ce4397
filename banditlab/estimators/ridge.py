"""The default reward model: a ridge regression that all actions share, plus one for each.

The shared part has the context, the actions' features and their products. Each action's own part
is fitted to what remains. Penalties maximise the marginal likelihood within each training set, so
the model falls back to a constant on noise and is nearly unpenalised on a strong signal.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar

import numpy as np

from banditlab.core.arrays import CHUNK_CELLS, Bools, Floats, Ints
from banditlab.estimators.chances import Certain, Chances
from banditlab.estimators.folds import CROSS_FITTING, FOLDS, Training
from banditlab.simulation.logged import LogFeatures, spaced_rows

MOST_FIT_ROWS = 1_000_000
MOST_FIT_CELLS = 20_000_000
MOST_PRODUCTS = 200
PENALTIES = np.geomspace(1e-2, 1e7, 28)
CONSTANT = 2.0  # as a feature: an action's level is allowed twice the spread of a slope


class RidgeModel:
    """Cross-fitted. It is linear in the action's terms, so it never visits every action."""

    is_linear: ClassVar[bool] = True

    def __init__(
        self,
        features: LogFeatures,
        folds: Ints,
        training: Training = CROSS_FITTING,
        *,
        use_context: bool = True,
    ) -> None:
        self._features, self._folds = features, folds
        log, problem = features.log, features.problem
        self._context_width = problem.features if use_context else 0
        self._product_width = min(
            self._context_width, MOST_PRODUCTS // max(problem.action_features, 1)
        )
        shared = 1 + self._context_width + (1 + self._product_width) * problem.action_features
        # With very many actions, only the leading columns get a slope for each of them.
        affordable = min((1e9 / problem.actions) ** (1 / 3), (4e6 / problem.actions) ** (1 / 2))
        self._own_width = int(max(1, min(1 + self._context_width, affordable)))
        self.width = shared + FOLDS * self._own_width

        rows = spaced_rows(len(log), min(MOST_FIT_ROWS, MOST_FIT_CELLS // shared))
        actions, fold, rewards = log.action.codes[rows].astype(int), folds[rows], log.reward[rows]
        is_whole = len(rows) == len(log)
        contexts = self._contexts(slice(0, len(log)) if is_whole else rows)
        self._kept = contexts if is_whole and contexts.size <= CHUNK_CELLS else None
        design = self._design(rows, contexts, Certain(len(rows), problem.actions, actions))
        sees, counts = training.sees, training.counts(rows)
        trains, sizes = sees[:, fold], sees @ np.bincount(fold, counts, FOLDS).astype(float)
        self._levels = sees @ np.bincount(fold, counts * rewards, FOLDS) / sizes.clip(1e-300)
        left = (rewards - self._levels[:, None]) * trains
        if training.importance is not None:
            design, left = design * np.sqrt(counts)[:, None], left * np.sqrt(counts)
        folding = fold, sees, sizes
        self._shared = fit_ridges(design, left, np.zeros(len(rows), int), 1, folding)[:, 0]
        left -= self._shared @ design.T * trains
        own = fit_ridges(design[:, : self._own_width], left, actions, problem.actions, folding)
        self._own = own.swapaxes(0, 1).reshape(problem.actions, -1)

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        numbers, fold = np.arange(rows.start, rows.stop), self._folds[rows]
        contexts = self._contexts(rows) if self._kept is None else self._kept[rows]
        local = np.arange(len(numbers))

        def expect(chances: Chances) -> Floats:
            design = self._design(numbers, contexts, chances)
            own = chances.mix(self._own).reshape(len(local), FOLDS, -1)[local, fold]
            level = self._levels[fold] + (design @ self._shared.T)[local, fold]
            return np.asarray(level + np.einsum("ij,ij->i", design[:, : self._own_width], own))

        return expect

    def _contexts(self, rows: slice | Ints) -> Floats:
        contexts = self._features.contexts(rows)[:, : self._context_width]
        return np.column_stack([np.full(len(contexts), CONSTANT), contexts])

    def _design(self, rows: Ints, contexts: Floats, chances: Chances) -> Floats:
        if not self._features.problem.action_features:
            return contexts
        expected = expected_features(self._features, rows, chances)
        products = contexts[:, 1 : 1 + self._product_width, None] * expected[:, None, :]
        return np.column_stack([contexts, expected, products.reshape(len(rows), -1)])


def expected_features(features: LogFeatures, rows: Ints, chances: Chances) -> Floats:
    """For each row, the features of the policy's action, on average."""
    fixed = chances.mix(features.fixed)
    owners, actions, changing = features.changing(rows)
    if not changing.size:
        return fixed
    own_rows, own_actions, probabilities = chances.entries
    keys, wanted = owners * chances.actions + actions, own_rows * chances.actions + own_actions
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    shares = np.bincount(places, probabilities * (keys[places] == wanted), len(keys))
    starts = np.searchsorted(owners, np.arange(len(rows)))
    return np.column_stack([fixed, np.add.reduceat(changing * shares[:, None], starts)])


def fit_ridges(
    design: Floats, targets: Floats, groups: Ints, count: int, folding: tuple[Ints, Bools, Floats]
) -> Floats:
    """Coefficients for each fold and group. A fold's `targets` are zero on rows it may not see.

    `folding` is each row's fold, the folds that each fold sees, and how many rows those hold.
    """
    width, (fold, sees, sizes) = design.shape[1], folding
    grams, moments = np.zeros((count, FOLDS, width, width)), np.zeros((count, FOLDS, width))
    cells = groups * FOLDS + fold
    order = np.argsort(cells.astype(np.min_scalar_type(count * FOLDS)), kind="stable")
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(cells[order])) + 1, len(order)]):
        rows = order[start:stop]
        group, held_out = divmod(cells[rows[0]], FOLDS)
        part = design[rows]
        grams[group, held_out] = part.T @ part
        moments[group] += targets.take(rows, axis=1) @ part
    coefficients = np.zeros((FOLDS, count, width))
    for held_out, target in enumerate(targets):
        if (squares := target @ target) > 0:
            values, vectors = np.linalg.eigh(grams[:, sees[held_out]].sum(axis=1))
            rotated = np.einsum("gij,gi->gj", vectors, moments[:, held_out])
            penalty = _likeliest_penalty(
                values.clip(0).ravel(), rotated.ravel(), squares, sizes[held_out]
            )
            coefficients[held_out] = np.einsum("gij,gj->gi", vectors, rotated / (values + penalty))
    return coefficients


def _likeliest_penalty(values: Floats, rotated: Floats, squares: float, rows: float) -> float:
    penalties = PENALTIES[:, None]
    unexplained = (squares - (rotated**2 / (values + penalties)).sum(axis=1)).clip(1e-12 * squares)
    deviance = rows * np.log(unexplained) + np.log1p(values / penalties).sum(axis=1)
    return float(PENALTIES[deviance.argmin()])

"""Cross-fitted copies of a scikit-learn estimator, as a reward model."""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import combinations, pairwise
from typing import Any, ClassVar

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.bands import coarsener
from banditlab.core.errors import InputError
from banditlab.core.linear_models import chance_of, newton
from banditlab.estimators.chances import Certain, Chances
from banditlab.estimators.folds import CROSS_FITTING, FOLDS, Training
from banditlab.estimators.ridge import MOST_FIT_CELLS, MOST_FIT_ROWS, expected_features
from banditlab.simulation.logged import LogFeatures, spaced_rows

Predictor = Callable[[Floats], Any]
FEWEST_FIT_ROWS = 10  # of an action, below which it is given the mean reward
MOST_CLASSES = 20


class ScikitLearnModel:
    """A cross-fitted copy for each action, which gives any estimator context-by-action terms.

    With no `estimator`, each is a logistic regression of rewards that have two values.
    """

    is_linear: ClassVar[bool] = False

    def __init__(
        self,
        estimator: Any,
        features: LogFeatures,
        folds: Ints,
        seed: int,
        training: Training = CROSS_FITTING,
    ) -> None:
        self._features, self._folds = features, folds
        log, problem = features.log, features.problem
        self.width = 1 + problem.features + problem.action_features
        rows = spaced_rows(len(log), min(MOST_FIT_ROWS, MOST_FIT_CELLS // self.width))
        actions, fold, rewards = log.action.codes[rows].astype(int), folds[rows], log.reward[rows]
        inputs = np.ascontiguousarray(self._inputs(rows, features.contexts(rows), actions))
        counts = training.counts(rows)
        trains = training.sees[:, fold] & (counts > 0)
        self._means = (trains @ (counts * rewards)) / (trains @ counts).clip(1e-300)

        def fit(model: Any, own: Ints, seed: int) -> Predictor:
            if model is None:
                return _logistic(inputs[own], rewards[own])
            extra = {} if training.importance is None else {"sample_weight": counts[own]}
            return fit_copy(model, inputs[own], rewards[own], seed, **extra)

        # For each action, its copies, and the folds that each predicts.
        self._fitted: dict[int, list[tuple[Predictor, tuple[int, ...]]]] = {}
        alone, pairs = (list(combinations(range(FOLDS), size)) for size in (1, 2))
        grove = None if training.past_only else _grove(estimator)
        for action, own in _grouped(actions):
            sees = trains[:, own]
            parts = (
                [own[sees[first] & sees[second]] for first, second in pairs]
                if grove is not None
                else []
            )
            if parts and all(map(len, parts)) and sees.sum(axis=1).min() >= FEWEST_FIT_ROWS:
                copies = [fit(grove, part, seed + at) for at, part in enumerate(parts)]
                self._fitted[action] = list(zip(copies, pairs, strict=True))
                continue
            self._fitted[action] = [
                (fit(estimator, own[seen], seed), served)
                for seen, served in zip(sees, alone, strict=True)
                if seen.sum() >= FEWEST_FIT_ROWS
            ]

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        predict = partial(self._predict, rows, np.ascontiguousarray(self._features.contexts(rows)))
        # What the last call predicted, as the logged action is often among the target's.
        known = [np.full(1, -1), np.zeros(1)]

        def expect(chances: Chances) -> Floats:
            owners, actions, _ = chances.entries
            cells = owners * chances.actions + actions
            places = known[0].searchsorted(cells).clip(max=len(known[0]) - 1)
            values, new = known[1][places], np.flatnonzero(known[0][places] != cells)
            values[new] = predict(owners[new], actions[new])
            if len(cells):
                known[:] = cells, values
            return chances.total(values)

        return expect

    def _predict(self, rows: slice, contexts: Floats, owners: Ints, actions: Ints) -> Floats:
        fold, values = self._folds[rows].take(owners), np.empty(len(owners))
        for action, places in _grouped(actions):
            places = places.take(fold.take(places).argsort(kind="stable"))
            own, of_own = owners.take(places), fold.take(places)
            inputs = self._inputs(rows.start + own, contexts.take(own, axis=0), actions[places])
            parts = [slice(*ends) for ends in pairwise(of_own.searchsorted(range(FOLDS + 1)))]
            sums, copies = np.zeros((2, len(own)))
            for predict, served in self._fitted.get(action, ()):
                some = parts[served[0]] if len(served) == 1 else np.isin(of_own, served)
                if len(part := inputs[some]):
                    sums[some] += predict(part)
                    copies[some] += 1
            values[places] = np.where(copies, sums / copies.clip(1), self._means.take(of_own))
        return values

    def _inputs(self, rows: Ints, contexts: Floats, actions: Ints) -> Floats:
        features = self._features
        if features.problem.action_features > (fixed := features.fixed.shape[1]):
            chosen = Certain(len(rows), features.problem.actions, actions)
            return np.column_stack([contexts, expected_features(features, rows, chosen)[:, fixed:]])
        return contexts if contexts.shape[1] else np.zeros((len(rows), 1))


def _logistic(inputs: Floats, rewards: Floats) -> Predictor:
    """scikit-learn's default model, in a tenth of the time."""
    low, high = rewards.min(), rewards.max()
    if low == high:
        return lambda rows: low
    design = np.column_stack([np.ones(len(inputs)), inputs])
    fitted = newton(design, 1.0 * (rewards == high), penalty=1.0)
    return lambda rows: low + (high - low) * chance_of(fitted[0] + rows @ fitted[1:])


def _grove(estimator: Any) -> Any:
    """A part of a random forest, or None for any other model.

    A tree leaves out many rows anyway. If those include two whole folds it can serve both, so half
    as many trees give each fold a forest of the full size.
    """
    is_forest = type(estimator).__name__ in ("RandomForestRegressor", "RandomForestClassifier")
    if not (is_forest and estimator.bootstrap and estimator.max_samples is None):
        return None
    trees, leaf = estimator.n_estimators, estimator.min_samples_leaf
    if not (isinstance(trees, int) and isinstance(leaf, int)):
        return None
    # With three folds' rows in place of four, smaller leaves keep the trees as fine.
    trees, leaf = -(-trees // (FOLDS - 1)), leaf - leaf // (FOLDS - 1)
    return copy(estimator).set_params(n_estimators=trees, min_samples_leaf=leaf)


def _grouped(keys: Ints) -> list[tuple[int, Ints]]:
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
    counts = np.bincount(keys)
    distinct = np.flatnonzero(counts)
    return list(zip(distinct.tolist(), np.split(order, counts[distinct].cumsum()), strict=False))


def seeded_copy(estimator: Any, seed: int) -> Any:
    from sklearn.base import clone

    model = clone(estimator)
    unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    return model.set_params(**dict.fromkeys(unset, seed % 2**32))


def fit_copy(
    estimator: Any, inputs: Floats, rewards: Floats, seed: int, **extra: Floats
) -> Predictor:
    from sklearn.base import is_classifier

    name = type(estimator).__name__
    try:
        model = seeded_copy(estimator, seed)
        coarsen = coarsener(inputs) if extra and name.startswith("HistGradient") else np.asarray
        if not is_classifier(model):
            model.fit(coarsen(inputs), rewards, **extra)
            return lambda rows: np.ravel(model.predict(coarsen(rows)))
        levels, classes = np.unique(rewards, return_inverse=True)
        if len(levels) == 1:
            return lambda rows: levels[0]
        if len(levels) <= MOST_CLASSES and hasattr(model, "predict_proba"):
            model.fit(coarsen(inputs), classes, **extra)
            return lambda rows: model.predict_proba(coarsen(rows)) @ levels
    except (TypeError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"reward_model {name} could not be fitted: {reason}") from error
    raise InputError(
        f"reward_model {name} is a classifier, so it needs predict_proba and rewards with at most "
        f"{MOST_CLASSES} values. Use a regressor, such as reward_model=boosting."
    )

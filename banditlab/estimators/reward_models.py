"""Predictions of the reward for any action, from whatever the user gave as `reward_model`."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, listed, suggestion
from banditlab.estimators.chances import Certain, Chances
from banditlab.estimators.folds import CROSS_FITTING, FOLDS, Training
from banditlab.estimators.ridge import MOST_FIT_CELLS, MOST_FIT_ROWS, RidgeModel, expected_features
from banditlab.estimators.tables import by_action, from_array, lined_up
from banditlab.logs import Log
from banditlab.simulation.logged import LogFeatures, spaced_rows

SCIKIT_LEARN_MODELS = {
    "boosting": "sklearn.ensemble.HistGradientBoostingRegressor",
    "forest": "sklearn.ensemble.RandomForestRegressor",
    "logistic": "sklearn.linear_model.LogisticRegression",
}
FEWEST_FIT_ROWS = 10  # of an action, below which it is given the mean reward
MOST_CLASSES = 20
BINS = 255


class RewardModel(Protocol):
    is_linear: ClassVar[bool]  # it can average over actions without listing them

    @property
    def width(self) -> int:
        """The cells a row of working memory that a prediction needs."""

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        """A function that gives, for each of the rows, a policy's predicted reward."""


@dataclass(frozen=True)
class GivenPredictions:
    table: Floats
    is_linear: ClassVar[bool] = True

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        def expect(chances: Chances) -> Floats:
            values = chances.expect(self.table[rows])
            # An action that is not played, such as one not on offer, needs no prediction.
            return (
                values if np.isfinite(values).all() else Chances.expect(chances, self.table[rows])
            )

        return expect


class NoModel:
    is_linear: ClassVar[bool] = True
    width = 1

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        return lambda chances: np.zeros(chances.rows)


class ScikitLearnModel:
    """A cross-fitted copy for each action, which gives any estimator context-by-action terms."""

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
        inputs = self._inputs(rows, features.contexts(rows), actions)
        counts = training.counts(rows)
        trains = training.sees[:, fold] & (counts > 0)
        self._means = [counts[seen] @ rewards[seen] / (counts[seen].sum() or 1) for seen in trains]
        self._fitted = {}
        for action, own in _grouped(actions):
            for held_out in range(FOLDS):
                if len(train := own[trains[held_out, own]]) >= FEWEST_FIT_ROWS:
                    extra = {} if training.importance is None else {"sample_weight": counts[train]}
                    predict = fit_copy(estimator, inputs[train], rewards[train], seed, **extra)
                    self._fitted[action * FOLDS + held_out] = predict

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        contexts, fold = self._features.contexts(rows), self._folds[rows]

        def expect(chances: Chances) -> Floats:
            owners, actions, _ = chances.entries
            values = np.take(self._means, fold[owners])
            for key, places in _grouped(actions.astype(int) * FOLDS + fold[owners]):
                if key in self._fitted:
                    own = owners[places]
                    inputs = self._inputs(rows.start + own, contexts[own], actions[places])
                    values[places] = self._fitted[key](inputs)
            return chances.total(values)

        return expect

    def _inputs(self, rows: Ints, contexts: Floats, actions: Ints) -> Floats:
        chosen = Certain(len(rows), self._features.problem.actions, actions)
        changing = expected_features(self._features, rows, chosen)[
            :, self._features.fixed.shape[1] :
        ]
        inputs = np.column_stack([contexts, changing])
        return inputs if inputs.shape[1] else np.zeros((len(rows), 1))


def _grouped(keys: Ints) -> list[tuple[int, Ints]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def seeded_copy(estimator: Any, seed: int) -> Any:
    from sklearn.base import clone

    model = clone(estimator)
    unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    return model.set_params(**dict.fromkeys(unset, seed % 2**32))


def coarsener(inputs: Floats) -> Callable[[Floats], Floats]:
    """A function that leaves each column no more values than gradient boosting has bins.

    Given weights, scikit-learn takes a tenth of a second to bin a column that has more.
    """
    shares = np.linspace(0, 1, BINS + 1)[1:-1]
    fine = [index for index, column in enumerate(inputs.T) if len(pd.unique(column)) > BINS]
    edges = {index: np.quantile(inputs[:, index], shares) for index in fine}

    def coarsen(rows: Floats) -> Floats:
        coarse = rows.copy()
        for index, own in edges.items():
            coarse[:, index] = own.searchsorted(rows[:, index])
        return coarse

    return coarsen


def fit_copy(
    estimator: Any, inputs: Floats, rewards: Floats, seed: int, **extra: Floats
) -> Callable[[Floats], Any]:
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


def make_reward_model(
    given: Any, log: Log, seed: int, training: Training = CROSS_FITTING
) -> RewardModel:
    """`given` is a name, a scikit-learn estimator, predictions, or their columns as "prefix_*"."""
    if isinstance(given, str) and given.endswith("*"):
        columns = log.other.with_prefix(given[:-1])
        if not columns:
            raise InputError(f"reward_model={given} matches no column of the log.")
        table = log.other.numbers(list(columns.values()), blanks=True)
        return _complete(log, list(columns), table, given)
    if isinstance(given, pd.DataFrame):
        frame, names = lined_up(given, log, "reward_model")
        return _complete(log, names, frame.numbers(names, blanks=True), "reward_model")
    if not isinstance(given, str) and not hasattr(given, "fit"):
        table, ids = from_array(log, given, "reward_model")
        return _complete(log, ids, table, "reward_model")
    features, folds = LogFeatures(log), training.folds(log, seed)
    if given in ("ridge", "action_means"):
        training = training.with_row_weights(log)
        return RidgeModel(features, folds, training, use_context=given == "ridge")
    from sklearn.utils.validation import has_fit_parameter

    estimator = named_model(given) if isinstance(given, str) else given
    if has_fit_parameter(estimator, "sample_weight"):
        training = training.with_row_weights(log)
    return ScikitLearnModel(estimator, features, folds, seed, training)


def named_model(name: str, **settings: Any) -> Any:
    """A scikit-learn estimator, by a short name of ours or by its full one."""
    if settings and (name in ("ridge", "action_means") or name.endswith("*")):
        raise InputError(f"reward_model={name} has no settings, so drop {listed(settings)}.")
    try:
        model = pkgutil.resolve_name(SCIKIT_LEARN_MODELS.get(name, name))
    except (ImportError, AttributeError, ValueError):
        model = None
    if not (isinstance(model, type) and hasattr(model, "fit")):
        known = ["ridge", "action_means", *SCIKIT_LEARN_MODELS]
        raise InputError(
            f"reward_model={name} is neither a known name nor the full name of a scikit-learn "
            f"class. {suggestion(name, known)}"
        )
    estimator = model(min_samples_leaf=10) if name == "forest" else model()
    for key in settings.keys() - (known := list(estimator.get_params())):
        raise InputError(f"reward_model.{key} is not a setting. {suggestion(key, known)}")
    return estimator.set_params(**settings)


def _complete(log: Log, ids: list[Any], table: Floats, source: str) -> GivenPredictions:
    numbers = log.match_actions(ids, headers=True)
    if len(missing := np.setdiff1d(np.arange(len(log.actions)), numbers)):
        raise InputError(f"{source} has no predictions for {listed(log.actions[missing])}.")
    return GivenPredictions(by_action(table, numbers, len(log.actions)))

"""Predictions of the reward for any action, from whatever the user gave as `reward_model`."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, listed, suggestion
from banditlab.estimators.chances import Chances
from banditlab.estimators.copies import ScikitLearnModel
from banditlab.estimators.folds import CROSS_FITTING, Training
from banditlab.estimators.ridge import RidgeModel
from banditlab.estimators.tables import by_action, from_array, lined_up
from banditlab.logs import Log
from banditlab.simulation.logged import LogFeatures

SCIKIT_LEARN_MODELS = {
    "boosting": "sklearn.ensemble.HistGradientBoostingRegressor",
    "forest": "sklearn.ensemble.RandomForestRegressor",
    "logistic": "sklearn.linear_model.LogisticRegression",
}
MOST_NEWTON_FEATURES = 200  # beyond which scikit-learn's solver is the quicker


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
    is_binary = log.reward_range is not None and log.declared_range is None
    is_plain = is_binary and training.with_row_weights(log).importance is None
    if given == "logistic" and is_plain and features.problem.features <= MOST_NEWTON_FEATURES:
        return ScikitLearnModel(None, features, folds, seed, training)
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

"""Fitting any scikit-learn model, and the policies that such a model makes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.core.parallel import stream
from banditlab.core.settings import Count, Natural
from banditlab.estimators.copies import seeded_copy
from banditlab.learning.base import Design, Learner, encoded
from banditlab.learning.linear_policies import RidgePolicy
from banditlab.learning.policy_learners import Lesson, PolicyLearner
from banditlab.serving.fixed import FixedPolicy

FEWEST_FIT_ROWS = 20  # of an action, below which it is given its mean score


def is_classifier(model: Any) -> bool:
    if isinstance(model, Learner) or not hasattr(model, "__sklearn_tags__"):
        return hasattr(model, "predict_proba")
    return bool(model.__sklearn_tags__().estimator_type == "classifier")


def fitted_copy(model: Any, inputs: Floats, y: Any, weights: Floats | None, seed: int) -> Any:
    """A model that takes no weights is fitted on rows drawn in proportion to them."""
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise InputError(f"{model!r:.60} is not a scikit-learn model.")
    try:
        copy: Any = replace(model) if isinstance(model, Learner) else seeded_copy(model, seed)
        if weights is None or np.ptp(weights) == 0:
            return copy.fit(inputs, y)
        from sklearn.utils.validation import has_fit_parameter

        name, last = copy.steps[-1] if hasattr(copy, "steps") else ("", copy)
        if has_fit_parameter(last, "sample_weight"):
            key = f"{name}__sample_weight" if name else "sample_weight"
            return copy.fit(inputs, y, **{key: weights / weights.mean()})
        rows = stream(seed).choice(len(y), len(y), p=weights / weights.sum())
        return copy.fit(inputs[rows], y[rows])
    except (TypeError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{type(model).__name__} could not be fitted: {reason}") from error


def fitted_mean(
    model: Any, inputs: Floats, y: Floats, weights: Floats | None = None, seed: int = 0
) -> Callable[[Floats], Floats]:
    """The expected y, by a regressor or by a classifier's probabilities."""
    return _Mean(fitted_copy(model, inputs, y, weights, seed))


@dataclass(frozen=True)
class _Mean:
    model: Any

    def __call__(self, inputs: Floats) -> Floats:
        if is_classifier(self.model):
            return np.asarray(self.model.predict_proba(inputs) @ self.model.classes_)
        return np.ravel(self.model.predict(inputs))


@dataclass(frozen=True, kw_only=True)
class ModelPolicy(FixedPolicy):
    """It holds scikit-learn models, so it is saved with joblib and not as plain data."""

    design: Design = field(repr=False)
    classifier: Any = None
    regressors: tuple[Any, ...] = field(default=(), repr=False)  # or a number, for a rare action

    def scores(self, table: pd.DataFrame) -> Floats:
        inputs, model = self.design.matrix(table), self.classifier
        if model is None:
            columns = [
                f(inputs) if callable(f) else np.full(len(table), f) for f in self.regressors
            ]
            return np.column_stack(columns)
        scores = np.zeros((len(table), len(self.actions)))
        if hasattr(model, "predict_proba"):
            scores[:, model.classes_] = model.predict_proba(inputs)
        else:
            scores[np.arange(len(table)), model.predict(inputs)] = 1.0
        return scores


@dataclass(eq=False)
class ScikitLearnPolicy(PolicyLearner):
    """A regressor predicts each action's score. A classifier sees each row once for each action,
    weighted by that action's lead over the row's worst, so that its likeliest class is the best.
    """

    model: Any
    seed: Natural = 0

    def policy_for(self, lesson: Lesson) -> ModelPolicy:
        design, inputs = encoded(lesson.table)
        policy = ModelPolicy(actions=lesson.actions, columns=design.kinds, design=design)
        if is_classifier(self.model):
            scores = lesson.scores
            if not lesson.eligible.all():  # or an action would rank low for being seldom on offer
                guesses = RidgePolicy().policy_for(lesson).scores(lesson.table)
                scores = np.where(lesson.eligible, scores, guesses)
            leads = (scores - scores.min(axis=1, keepdims=True)) * lesson.weights[:, None]
            rows, actions = np.nonzero(leads)
            if len(np.unique(actions)) < 2:  # one action is never behind, and there is no choice
                return replace(policy, regressors=tuple(leads.sum(axis=0).tolist()))
            model = fitted_copy(self.model, inputs[rows], actions, leads[rows, actions], self.seed)
            return replace(policy, classifier=model)
        regressors = [
            fitted_mean(self.model, inputs[rows], targets[rows], lesson.weights[rows], self.seed)
            if rows.sum() >= FEWEST_FIT_ROWS
            else float(targets[rows].mean() if rows.any() else targets.min())
            for targets, rows in zip(lesson.targets.T, lesson.eligible.T, strict=True)
        ]
        return replace(policy, regressors=tuple(regressors))


@dataclass(eq=False)
class BART(Learner):
    """Bayesian additive regression trees by stochtree, as a seeded regressor.

    It takes no weights, because stochtree 0.4.5 applies the inverse of those that it documents.
    """

    trees: Count = 100
    warm_start: Natural = 10  # sweeps that grow each tree from its root
    draws: Count = 100
    seed: Natural = 0

    def fit(self, inputs: Any, y: Any) -> Self:
        try:
            from stochtree import BARTModel
        except ImportError:
            raise InputError("BART needs stochtree: install banditlab's extra, [bart].") from None
        self.model_ = BARTModel()
        self.model_.sample(
            X_train=np.array(inputs, float, order="C"),
            y_train=np.array(y, float),
            num_gfr=self.warm_start,
            num_mcmc=self.draws,
            general_params={"random_seed": self.seed % 2**31, "num_threads": 1},
            mean_forest_params={"num_trees": self.trees},
        )
        return self

    def predict(self, inputs: Any) -> Floats:
        self._require_fit("model_")
        matrix = np.array(inputs, float, order="C")
        return np.ravel(self.model_.predict(matrix, type="mean", terms="y_hat"))

"""Conditional effects of a 0/1 treatment from any regression model.

S, T and X follow Künzel and others (2019), U and R Nie and Wager (2021), and DR Kennedy (2023).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.core.settings import Natural
from banditlab.learning import base
from banditlab.learning.base import FOLDS, Learner
from banditlab.learning.forests import RegressionForest
from banditlab.learning.models import fitted_mean
from banditlab.learning.summaries import overlapping

Predict = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Trial:
    """The checked inputs of a fit."""

    inputs: Floats
    y: Floats
    w: Floats
    propensity: Floats | None
    folds: Ints

    @property
    def arms(self) -> tuple[Bools, Bools]:
        return self.w == 0, self.w == 1


@dataclass(eq=False)
class MetaLearner(Learner, ABC):
    """`model` fits the effect, and also the outcome unless `outcome_model` is given.

    Each model is an honest forest by default, and sees the context as a standardised matrix.
    """

    model: Any = None
    outcome_model: Any = None
    propensity_model: Any = None
    seed: Natural = 0

    def fit(
        self,
        contexts: Any,
        y: Any,
        *,
        treatment: Any,
        propensity: Any = None,
        cluster: Any = None,
        folds: Any = None,
    ) -> Self:
        """`folds`, one label a row, replaces the five random ones used for cross-fitting."""
        base.same_order(
            contexts, y=y, treatment=treatment, propensity=propensity, cluster=cluster, folds=folds
        )
        self._design, inputs = base.encoded(contexts)
        rows = len(inputs)
        if folds is None:
            folds = base.deal(base.as_clusters(cluster, rows, FOLDS), FOLDS, self.seed)
        trial = Trial(
            inputs,
            base.as_numbers("y", y, rows),
            as_treatment(treatment, rows),
            None if propensity is None else base.as_propensities(propensity, rows),
            pd.factorize(base.as_numbers("folds", folds, rows))[0],
        )
        if propensity is None:
            base.warn_of_overlooked(self._design, contexts, trial.w)
        self._effect = self._fit(trial)
        return self

    def predict(self, contexts: Any) -> Floats:
        self._require_fit("_effect")
        return self._effect(self._design.matrix(contexts))

    @abstractmethod
    def _fit(self, trial: Trial) -> Predict: ...

    def _mean(self, model: Any, inputs: Floats, y: Floats, weights: Any = None) -> Predict:
        default = RegressionForest(n_estimators=100, seed=self.seed)
        return fitted_mean(default if model is None else model, inputs, y, weights, self.seed)

    @property
    def _for_outcomes(self) -> Any:
        return self.model if self.outcome_model is None else self.outcome_model

    def _outcomes(self, trial: Trial, rows: Bools, pooled: bool) -> tuple[Predict, Predict]:
        """The expected outcome without and with the treatment, as some of the rows show it."""
        model, inputs, y = self._for_outcomes, trial.inputs, trial.y
        if not pooled:
            control, treated = (
                self._mean(model, inputs[rows & a], y[rows & a]) for a in trial.arms
            )
            return control, treated
        both = self._mean(model, np.column_stack([inputs, trial.w])[rows], y[rows])
        return partial(_with_treatment, both, 0.0), partial(_with_treatment, both, 1.0)

    def _cross_fitted(self, model: Any, trial: Trial, values: Floats) -> Floats:
        predicted = np.empty(len(values))
        for held in _each_fold(trial):
            predict = self._mean(model, trial.inputs[~held], values[~held])
            predicted[held] = predict(trial.inputs[held])
        return predicted

    def _propensities(self, trial: Trial) -> Floats:
        if trial.propensity is not None:
            return trial.propensity
        return overlapping(self._cross_fitted(self.propensity_model, trial, trial.w))


def as_treatment(values: Any, rows: int) -> Floats:
    w = base.as_varying("treatment", values, rows)
    if len(bad := np.flatnonzero((w != 0) & (w != 1))):
        raise InputError(
            f"treatment is neither 0 nor 1 in {counted(len(bad), 'row')}, first at row "
            f"{bad[0] + 1}. CausalForest takes a continuous one."
        )
    return w


def _each_fold(trial: Trial) -> list[Bools]:
    return [trial.folds == fold for fold in range(trial.folds.max() + 1)]


def _with_treatment(predict: Predict, arm: float, inputs: Floats) -> Floats:
    return predict(np.column_stack([inputs, np.full(len(inputs), arm)]))


def _difference(control: Predict, treated: Predict, inputs: Floats) -> Floats:
    return treated(inputs) - control(inputs)


def _blend(control: Predict, treated: Predict, share: Predict | float, inputs: Floats) -> Floats:
    weight = np.clip(share(inputs) if callable(share) else share, 0, 1)
    return np.asarray(weight * control(inputs) + (1 - weight) * treated(inputs))


@dataclass(eq=False)
class SLearner(MetaLearner):
    """One model of the outcome, with the treatment as a feature."""

    def _fit(self, trial: Trial) -> Predict:
        return partial(_difference, *self._outcomes(trial, trial.w >= 0, pooled=True))


@dataclass(eq=False)
class TLearner(MetaLearner):
    """One model of the outcome for each arm."""

    def _fit(self, trial: Trial) -> Predict:
        return partial(_difference, *self._outcomes(trial, trial.w >= 0, pooled=False))


@dataclass(eq=False)
class XLearner(MetaLearner):
    """Each arm's effects are imputed from the other's model, fitted, and blended by propensity."""

    def _fit(self, trial: Trial) -> Predict:
        control, treated = self._outcomes(trial, trial.w >= 0, pooled=False)
        inputs, y, known = trial.inputs, trial.y, trial.propensity
        imputed = treated(inputs) - y, y - control(inputs)
        effects = [
            self._mean(self.model, inputs[arm], effect[arm])
            for arm, effect in zip(trial.arms, imputed, strict=True)
        ]
        if known is not None and np.ptp(known) == 0:
            return partial(_blend, effects[0], effects[1], float(known[0]))
        share = self._mean(self.propensity_model, inputs, trial.w)
        return partial(_blend, effects[0], effects[1], share)


@dataclass(eq=False)
class ULearner(MetaLearner):
    """It regresses the outcome's cross-fitted residual over the treatment's."""

    def _fit(self, trial: Trial) -> Predict:
        y = trial.y - self._cross_fitted(self._for_outcomes, trial, trial.y)
        w = trial.w - self._propensities(trial)
        return self._mean(self.model, trial.inputs, y / w, self._weights(w))

    def _weights(self, residuals: Floats) -> Floats | None:
        return None


@dataclass(eq=False)
class RLearner(ULearner):
    """The U-learner weighted by the treatment's squared residual, which tames its noise."""

    def _weights(self, residuals: Floats) -> Floats:
        return residuals**2


@dataclass(eq=False)
class DRLearner(MetaLearner):
    """It regresses cross-fitted doubly robust scores, which it keeps as `scores_`."""

    pooled: bool = False  # one outcome model for both arms, with the treatment as a feature

    def _fit(self, trial: Trial) -> Predict:
        expected = np.empty((2, len(trial.y)))
        for held in _each_fold(trial):
            models = self._outcomes(trial, ~held, self.pooled)
            expected[:, held] = [predict(trial.inputs[held]) for predict in models]
        chance, residual = self._propensities(trial), trial.y - np.where(trial.w, *expected[::-1])
        weight = (trial.w - chance) / (chance * (1 - chance))
        self.scores_ = expected[1] - expected[0] + weight * residual
        return self._mean(self.model, trial.inputs, self.scores_)

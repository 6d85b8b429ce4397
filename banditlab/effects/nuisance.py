"""Cross-fitted predictions: no row is predicted by a model that saw it, or saw its cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from banditlab.core.arrays import Bools, Floats, Ints, chunks
from banditlab.core.errors import InputError, suggestion
from banditlab.core.linear_models import Predictor, fit_linear, rows_of
from banditlab.core.parallel import Advance, spread_jobs, stream
from banditlab.core.regression import sums_by
from banditlab.effects.flexible import fit_flexible
from banditlab.effects.options import EffectOptions
from banditlab.effects.sample import Sample
from banditlab.estimators.copies import seeded_copy

MODELS = ("flexible", "linear")
MOST_FOLDS = 100
MOST_AVERAGED = 60_000  # rows x actions


def check_model(key: str, model: Any) -> None:
    if not (model in MODELS if isinstance(model, str) else hasattr(model, "fit")):
        raise InputError(
            f"{key} must be flexible, linear or a scikit-learn estimator, not {model!r}. "
            + suggestion(str(model), MODELS)
        )


class CrossFitter:
    share = 1.0  # of the usual rows, that a model learns from

    def __init__(self, sample: Sample, options: EffectOptions) -> None:
        self.sample, self.options = sample, options

    @cached_property
    def folds(self) -> Ints:
        """Each action's rows, or clusters, are dealt evenly among the folds."""
        sample, count = self.sample, self.options.folds
        if isinstance(count, str):
            if (folds := sample.codes("folds")).max() >= MOST_FOLDS:
                raise InputError(f"Column {count!r} has more than {MOST_FOLDS} folds.")
            return folds
        if count == 1:
            return np.zeros(len(sample), np.int8)
        units = np.arange(len(sample)) if sample.clusters is None else sample.clusters
        arm = np.zeros(units.max() + 1)
        arm[units] = sample.treatment if sample.arms else 0
        order = np.argsort(arm + stream(self.options.seed, 0).random(len(arm)))
        dealt = np.empty(len(arm), np.int8)
        dealt[order] = np.arange(len(arm)) % count
        return dealt[units]

    @cached_property
    def units(self) -> float:
        """The rows' worth as evidence, which is less if whole clusters share a treatment."""
        centred = self.sample.treatment - self.sample.treatment.mean()
        sums = sums_by(self.sample.clusters, centred)
        repeats = float(sums @ sums / (centred @ centred))
        return len(centred) / (repeats if repeats > 2 else 1)

    def predict(
        self, key: str, target: Floats, among: Bools | None = None, *, is_chance: bool = False
    ) -> Floats:
        """For every row, `target` as the option `key`'s model learns it from the rows `among`."""
        features, model, seed = self.sample.features, getattr(self.options, key), self.options.seed

        def fit(rows: Ints, fold: int) -> Predictor:
            if not features.shape[1] or np.ptp(target[rows]) == 0:
                return lambda inputs: np.full(len(inputs), target[rows].mean())
            if model == "flexible":
                return self._flexible(features, target, rows, fold)
            if model == "linear":
                inputs = features if len(rows) == len(features) else rows_of(features, rows)
                return fit_linear(inputs, target[rows], is_chance)
            return _fit_outside(key, seeded_copy(model, seed), features[rows], target[rows])

        return self._held_out(fit, among, np.zeros(len(target)))

    def predict_by_group(
        self, key: str, target: Floats, groups: Ints, *, is_chance: bool = False
    ) -> Floats:
        """Rows x groups: what `target` would be in each. The flexible model pools their rows."""
        features, count = self.sample.features, int(groups.max()) + 1
        if getattr(self.options, key) != "flexible" or not features.shape[1]:
            return np.column_stack(
                [self.predict(key, target, groups == g, is_chance=is_chance) for g in range(count)]
            )
        marks = 2 * np.eye(count)[:, 1:] - 2 * np.bincount(groups)[1:] / len(groups)
        marked = np.vstack([marks.T[:, groups], features.T]).T

        def fit(rows: Ints, fold: int) -> Predictor:
            if not np.bincount(groups[rows], minlength=count).all():
                raise _one_fold()
            model = self._flexible(marked, target, rows, fold)

            def predict(new: Floats) -> Floats:
                inputs, found = np.empty((len(new), marked.shape[1]), order="F"), []
                inputs[:, count - 1 :] = new
                for mark in marks:
                    inputs[:, : count - 1] = mark
                    found.append(model(inputs))
                return np.column_stack(found)

            return predict

        return self._held_out(fit, None, np.zeros((len(target), count)))

    def _flexible(self, features: Floats, target: Floats, rows: Ints, fold: int) -> Predictor:
        rng = stream(self.options.seed, 1, fold)
        return fit_flexible(features, target, rows, rng, self.units * self.share, self.share)

    def _held_out(
        self, fit: Callable[[Ints, int], Predictor], among: Bools | None, out: Floats
    ) -> Floats:
        features, folds = self.sample.features, self.folds
        count = int(folds.max()) + 1
        usable = np.ones(len(out), bool) if among is None else among

        def job(fold: int, advance: Advance) -> tuple[Ints, Floats]:
            taught, asked = self._split(fold, count)
            if not len(training := np.flatnonzero(usable & taught)):
                raise _one_fold()
            model, own = fit(training, fold), np.flatnonzero(asked)
            found = [
                model(features[part] if len(own) == len(out) else rows_of(features, own[part]))
                for part in chunks(len(own), features.shape[1])
            ]
            advance(1.0)
            return own, np.concatenate([out[:0], *found])

        times = np.zeros(len(out))
        for own, found in spread_jobs(job, count, self.options.n_jobs, None):
            out[own] += found
            times[own] += 1
        return np.asarray((out.T / times).T)

    def _split(self, fold: int, count: int) -> tuple[Bools, Bools]:
        """The rows that a fold's model learns from, and those that it predicts."""
        own = self.folds == fold
        return ~own if count > 1 else own, own


class EarlyFitter(CrossFitter):
    """The same models, earlier on their learning curve: each learns from one fold, and not four.

    A row gets the mean of several models, which keeps their bias and loses most of their noise.
    """

    share = 0.25

    def __init__(self, sample: Sample, options: EffectOptions) -> None:
        super().__init__(sample, replace(options, folds=5))

    def _split(self, fold: int, count: int) -> tuple[Bools, Bools]:
        own, predictions = self.folds == fold, len(self.folds) * max(len(self.sample.arms), 2)
        is_long = predictions > MOST_AVERAGED
        return own, self.folds == (fold + 1) % count if is_long else ~own


def _one_fold() -> InputError:
    return InputError(
        "One fold holds all the rows of a treatment, so there is nothing to fit a model on. "
        "Each treatment needs several rows, in several clusters."
    )


def _fit_outside(key: str, model: Any, inputs: Floats, target: Floats) -> Callable[[Floats], Any]:
    try:
        model.fit(inputs, target)
    except (TypeError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{key} {type(model).__name__} could not be fitted: {reason}") from error
    if not hasattr(model, "classes_"):
        return lambda rows: np.ravel(model.predict(rows))
    if not hasattr(model, "predict_proba"):
        raise InputError(f"{key} {type(model).__name__} is a classifier without predict_proba.")
    return lambda rows: model.predict_proba(rows) @ model.classes_

"""Honest forests: regression, causal, instrumental and local-linear."""

import math
import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, suggestion
from banditlab.core.parallel import Jobs
from banditlab.core.settings import Count, Level, Natural, Positive, Range, checked
from banditlab.estimators import Estimate
from banditlab.learning import base
from banditlab.learning.base import Learner
from banditlab.learning.forest_engine import Bins, Equations, Grove
from banditlab.learning.forest_kernels import Sample
from banditlab.learning.summaries import Scores, overlapping

FEWEST_ROWS = 20
FEWEST_CLUSTERS = 8
LEAF_SHARE = 0.001  # of the rows: the most that an effect's leaf must hold of each treatment
WEAK_FIRST_STAGE = 10  # an F statistic
LEAST_COMPLIANCE = 0.05  # as a share of the average
MOST_LINEAR_FEATURES = 12


@dataclass(eq=False)
class Forest(Learner):
    """`n_estimators` is rounded up to a multiple of four. Results do not depend on `n_jobs`."""

    n_estimators: Annotated[int, Range(8, 100_000)] = 400
    min_samples_leaf: Count | None = None  # by default it grows slowly with the rows
    max_features: Count | None = None  # tried at a split; by default 20 + sqrt(features)
    n_jobs: Jobs = None
    seed: Natural = 0

    def predict(self, contexts: Any = None) -> Floats:
        """With no contexts, each training row's prediction by the trees that never saw it."""
        return self._solve(contexts, spread=False)[0]

    def predict_interval(self, contexts: Any = None, level: float = 0.95) -> Floats:
        """Pointwise intervals, one row a context. They allow for noise, and not for smoothing."""
        tail = (1 + checked("level", level, Level)) / 2
        values, errors = self._solve(contexts, spread=True)
        reach = stdtrit(self._clusters.max(), tail) * errors
        return np.column_stack([values - reach, values + reach])

    @property
    def feature_importances_(self) -> "pd.Series[float]":
        """Each feature's share of the gain from splits, with large nodes counting for more."""
        self._require_fit("_grove")
        return pd.Series(self._grove.importance, self._design.encoder.names)

    def _take(self, contexts: Any, y: Any, cluster: Any) -> tuple[Floats, int]:
        self._design, self._matrix = base.encoded(contexts, FEWEST_ROWS)
        rows = len(self._matrix)
        self._clusters = base.as_clusters(cluster, rows, FEWEST_CLUSTERS)
        self._bins = Bins.fit(self._matrix)
        self._codes = self._bins.codes(self._matrix)
        self._offset = 0.0
        return base.as_numbers("y", y, rows), rows

    def _grow(self, y: Floats, w: Floats, z: Floats, is_effect: bool, role: int) -> Grove:
        """Role 0 is the forest itself, and the others are its smaller helpers."""
        features, rows = self._codes.shape
        leaf = max(5, round(math.sqrt(rows) / 13))
        if is_effect and not role:
            # On few rows, large leaves smooth an effect by more than its interval shows.
            leaf = min(leaf, max(1, int(LEAF_SHARE * rows)))
        return Grove.grow(
            Sample(self._codes, y, w, z, is_effect),
            self._clusters,
            trees=max(48, self.n_estimators // 4) if role else self.n_estimators,
            min_leaf=self.min_samples_leaf or leaf,
            tries=min(features, self.max_features or 20 + math.isqrt(features)),
            seed=8 * self.seed + role,
            n_jobs=self.n_jobs,
        )

    def _regression(self, y: Floats, weights: Floats, role: int) -> tuple[Grove, Equations]:
        ones = np.ones(len(y))
        return self._grow(y, ones, weights, False, role), Equations(
            weights[:, None], ones[:, None], y
        )

    def _effect(self, y: Floats, w: Floats, z: Floats, role: int) -> tuple[Grove, Equations]:
        instruments, regressors = (np.column_stack([np.ones(len(y)), v]) for v in (z, w))
        return self._grow(y, w, z, True, role), Equations(instruments, regressors, y)

    def _out_of_bag(self, grove: Grove, equations: Equations) -> Floats:
        contrasts = _last_of(equations, len(self._matrix))
        return grove.solve(equations, self._codes, contrasts, own=True, spread=False)[0]

    def _expected(self, values: Floats, role: int) -> Floats:
        """Each row's expected value given its context, from trees that never saw it."""
        mean = values.mean()
        fitted = self._regression(values - mean, np.ones(len(values)), role)
        return np.asarray(mean + self._out_of_bag(*fitted))

    def _fit_regression(self, y: Floats, weights: Floats) -> None:
        self._offset = float(y @ weights / len(y))
        self._grove, self._equations = self._regression(y - self._offset, weights, 0)

    def _contrasts(self, matrix: Floats) -> Floats:
        return _last_of(self._equations, len(matrix))

    def _solve(self, contexts: Any, *, spread: bool) -> tuple[Floats, Floats]:
        self._require_fit("_grove")
        own = contexts is None
        matrix = self._matrix if own else self._design.matrix(contexts)
        codes = self._codes if own else self._bins.codes(matrix)
        values, errors = self._grove.solve(
            self._equations, codes, self._contrasts(matrix), own=own, spread=spread
        )
        return values + self._offset, errors


def _last_of(equations: Equations, rows: int) -> Floats:
    return np.tile(np.eye(equations.regressors.shape[1])[-1], (rows, 1))


@dataclass(eq=False)
class RegressionForest(Forest):
    """The mean of y given the context. It is the meta-learners' default model."""

    def fit(self, contexts: Any, y: Any, sample_weight: Any = None, *, cluster: Any = None) -> Self:
        base.same_order(contexts, y=y, sample_weight=sample_weight, cluster=cluster)
        y, rows = self._take(contexts, y, cluster)
        self._fit_regression(y, base.as_weights(sample_weight, rows))
        return self


@dataclass(eq=False)
class EffectForest(Forest):
    """A forest on the outcome, treatment and instrument, each less its out-of-bag prediction."""

    def _fit_effect(
        self, contexts: Any, y: Floats, treatment: Any, instrument: Any, propensity: Any
    ) -> None:
        w = base.as_varying("treatment", treatment, len(y))
        z = w if instrument is None else base.as_varying("instrument", instrument, len(y))
        self._is_binary, self._is_known = base.is_binary(z), propensity is not None
        if self._is_known and not self._is_binary:
            raise InputError("propensity= needs a treatment, or an instrument, of 0s and 1s.")
        if not self._is_known:
            base.warn_of_overlooked(self._design, contexts, z)
        self.propensity_ = (
            base.as_propensities(propensity, len(y)) if self._is_known else self._expected(z, 1)
        )
        z = z - self.propensity_
        w = z if instrument is None else w - self._expected(w, 2)
        self._residuals = y - self._expected(y, 3), w, z
        self._grove, self._equations = self._effect(*self._residuals, 0)
        self._scores: Floats | None = None
        if self._is_binary and not self._is_known:
            self.propensity_ = overlapping(self.propensity_)

    def _first_stage(self) -> Floats:
        """The covariance of instrument and treatment, given each row's context."""
        _, w, z = self._residuals
        if not self._is_binary:
            return self._bounded(self._expected(w * z, 4))
        variance = self.propensity_ * (1 - self.propensity_)
        if w is z:
            return variance
        return variance * self._bounded(self._out_of_bag(*self._effect(w, z, z, 4)))

    def _bounded(self, strength: Floats) -> Floats:
        relative = strength / strength.mean()
        if (share := np.mean(relative < LEAST_COMPLIANCE)) > 0.01:
            warnings.warn(
                f"In {share:.0%} of rows the treatment hardly moves, or moves the other way. "
                "Effects there are guesses, and so is their part of the average.",
                stacklevel=2,
            )
        return np.asarray(strength.mean() * relative.clip(LEAST_COMPLIANCE))

    @property
    def scores_(self) -> Floats:
        """Each training row's doubly robust score: its effect, plus noise that averages zero."""
        self._require_fit("_residuals")
        if self._scores is None:
            (y, w, z), effects = self._residuals, self.predict()
            self._scores = effects + z / self._first_stage() * (y - effects * w)
        return self._scores

    def average_effect(self, subset: Any = None, level: float = 0.95) -> Estimate:
        """Over the training rows, or those in a mask, which must depend on the context alone."""
        scores = Scores(self.scores_, self._clusters, level)
        return (scores if subset is None else scores.where(subset)).mean()

    def linear_summary(self, contexts: Any, level: float = 0.95) -> pd.DataFrame:
        """The best linear account of the effect in some columns of the training rows."""
        return Scores(self.scores_, self._clusters, level).linear_summary(contexts)


@dataclass(eq=False)
class CausalForest(EffectForest):
    """The effect of a 0/1 treatment, or of one unit of a continuous one, given the context.

    The context must hold every confounder. Give `propensity` where it is known.
    """

    def fit(
        self, contexts: Any, y: Any, *, treatment: Any, propensity: Any = None, cluster: Any = None
    ) -> Self:
        base.same_order(contexts, y=y, treatment=treatment, propensity=propensity, cluster=cluster)
        self._fit_effect(contexts, self._take(contexts, y, cluster)[0], treatment, None, propensity)
        return self


@dataclass(eq=False)
class InstrumentalForest(EffectForest):
    """The effect on those whom the instrument moves. `propensity` is the instrument's."""

    def fit(
        self,
        contexts: Any,
        y: Any,
        *,
        treatment: Any,
        instrument: Any,
        propensity: Any = None,
        cluster: Any = None,
    ) -> Self:
        base.same_order(
            contexts,
            y=y,
            treatment=treatment,
            propensity=propensity,
            cluster=cluster,
            instrument=instrument,
        )
        self._fit_effect(
            contexts, self._take(contexts, y, cluster)[0], treatment, instrument, propensity
        )
        _, w, z = self._residuals
        strength = Scores(w * z, self._clusters).mean()
        self.first_stage_f_ = (strength.value / strength.std_error) ** 2
        if self.first_stage_f_ < WEAK_FIRST_STAGE:
            warnings.warn(
                f"The instrument is weak (F = {self.first_stage_f_:.1f}), so neither the effects "
                "nor their intervals can be trusted.",
                stacklevel=2,
            )
        return self


@dataclass(eq=False)
class LocalLinearForest(EffectForest):
    """A forest that fits a plane around each point, and so follows slopes out to the edges.

    With a treatment it estimates effects, and without one the mean of y.
    """

    linear_features: tuple[str | int, ...] | None = None  # by default the most used, up to five
    penalty: Positive = 0.02  # on the slopes of the standardised features

    def fit(
        self,
        contexts: Any,
        y: Any,
        *,
        treatment: Any = None,
        propensity: Any = None,
        cluster: Any = None,
    ) -> Self:
        base.same_order(contexts, y=y, treatment=treatment, propensity=propensity, cluster=cluster)
        y, rows = self._take(contexts, y, cluster)
        if treatment is None:
            self._fit_regression(y, np.ones(rows))
        else:
            self._fit_effect(contexts, y, treatment, None, propensity)
        self._linear = self._linear_columns()
        flat, plane = self._equations.regressors, self._plane(self._matrix)
        design = (flat[:, :, None] * plane[:, None, :]).reshape(rows, -1)
        on_slopes = self.penalty * (np.arange(plane.shape[1]) > 0)
        penalty = np.kron((flat**2).mean(axis=0), on_slopes)
        self._equations = Equations(design, design, self._equations.outcome, penalty)
        return self

    def _linear_columns(self) -> Ints:
        numbers = list(self._design.encoder.numbers)  # these come first in the matrix
        if self.linear_features is None:
            shares = self._grove.importance[: len(numbers)]
            best = np.argsort(-shares, kind="stable")[:5]
            return np.asarray(best[shares[best] >= shares.max(initial=0) / 10])
        by_place: dict[Any, str] = dict(enumerate(self._design.kinds))
        names = [by_place.get(feature, str(feature)) for feature in self.linear_features]
        for name in set(names) - set(numbers):
            raise InputError(f"{name!r} is no column of numbers. {suggestion(name, numbers)}")
        if len(names) > MOST_LINEAR_FEATURES:
            raise InputError(f"linear_features can name at most {MOST_LINEAR_FEATURES} columns.")
        return np.array([numbers.index(name) for name in names], int)

    def _plane(self, matrix: Floats) -> Floats:
        return np.column_stack([np.ones(len(matrix)), matrix[:, self._linear]])

    def _contrasts(self, matrix: Floats) -> Floats:
        plane = self._plane(matrix)
        return np.pad(plane, [(0, 0), (self._equations.regressors.shape[1] - plane.shape[1], 0)])

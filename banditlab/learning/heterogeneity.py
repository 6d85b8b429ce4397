"""For whom a treatment helps: choose an effect learner on some rows, and judge it on the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError
from banditlab.core.regression import ridge
from banditlab.core.settings import Level, Natural, checked
from banditlab.estimators import Estimate
from banditlab.learning import base
from banditlab.learning.forests import CausalForest, LocalLinearForest, RegressionForest
from banditlab.learning.meta_learners import DRLearner, as_treatment
from banditlab.learning.summaries import Scores
from banditlab.logs.rows import take_rows

GROUPS = 4
FEWEST_UNITS = 40  # rows, or clusters, on each side of the split
FEWEST_APART = 100  # rows of each arm; with fewer, one model of the outcome serves both
VALIDATION_FOLDS = 3
CONSTANT = "constant"
Predict = Callable[[Any], Floats]
Fit = Callable[[Ints], Predict]  # fits on some of the rows


@dataclass(frozen=True, repr=False)
class Heterogeneity:
    """What `for_whom` returns. But for `losses`, it all comes from held-out rows."""

    contrast: str  # what is compared with what
    rows: int
    level: float
    learner: str
    losses: pd.DataFrame  # each learner's causal loss, less that of a constant effect
    average: Estimate
    linear_summary: pd.DataFrame
    groups: pd.DataFrame  # by quarter of the predicted effect
    calibration: Estimate  # the slope of true on predicted effects
    qini: pd.DataFrame
    qini_area: Estimate
    predict: Predict = field(compare=False)  # the chosen learner's effects, for any contexts

    @property
    def varies(self) -> bool:
        """Whether the rows that were predicted to gain more did, beyond chance."""
        return self.calibration.interval[0] > 0

    def __repr__(self) -> str:
        return f"Effect of {self.contrast}, by the {self.learner} learner\n{self.groups!r}"


def for_whom(
    contexts: Any,
    y: Any,
    *,
    treatment: Any,
    learners: Mapping[str, Any] | None = None,
    propensity: Any = None,
    cluster: Any = None,
    groups: Any = None,
    level: float = 0.95,
    seed: int = 0,
) -> Heterogeneity:
    """Say how the effect of a 0/1 treatment varies. The context must hold every confounder.

    `learners` are effect learners by name. `groups`, one label a row, replaces the quarters.
    """
    base.same_order(
        contexts, y=y, treatment=treatment, propensity=propensity, cluster=cluster, groups=groups
    )
    table, seed = base.training_table(contexts), checked("seed", seed, Natural)
    rows, level = len(table), checked("level", level, Level)
    y, w = base.as_numbers("y", y, rows), as_treatment(treatment, rows)
    known = None if propensity is None else base.as_propensities(propensity, rows)
    clusters = base.as_clusters(cluster, rows)
    if clusters.max() + 1 < 2 * FEWEST_UNITS:
        raise InputError(f"for_whom needs at least {2 * FEWEST_UNITS} rows, or that many clusters.")
    if groups is not None and len(groups) != rows:
        raise InputError(f"groups has {len(groups):,} rows, but X has {rows:,}.")

    def fitted(learner: Any, own: Ints) -> Any:
        given = {"propensity": take_rows(known, own), "cluster": clusters[own]}
        return replace(learner).fit(table.iloc[own], y[own], treatment=w[own], **given)

    # Each half gets its scores from its own rows, so the held-out half owes the other nothing.
    is_held, scores = base.deal(clusters, 2, seed) == 1, np.empty(rows)
    forest, is_scarce = RegressionForest(48, seed=seed), min(w.sum(), rows - w.sum()) < FEWEST_APART
    scorer = DRLearner(Ridge(), forest, forest, pooled=bool(is_scarce))
    for half in (is_held, ~is_held):
        scores[half] = fitted(scorer, np.flatnonzero(half)).scores_
    if learners is None:
        fits = {"linear": on_scores(Ridge(), table, scores)}
        learners = {
            "causal_forest": CausalForest(200, seed=seed),
            "local_linear_forest": LocalLinearForest(200, seed=seed),
        }
    else:
        fits = {}
    for name, learner in learners.items():
        if not isinstance(learner, base.Learner):
            raise InputError(
                f"learners[{name!r}] is no effect learner. Wrap it, as in TLearner(it)."
            )
        fits[name] = lambda own, learner=learner: fitted(learner, own).predict  # type: ignore[misc]
    return judge(fits, table, Scores(scores, clusters, level), is_held, seed, groups)


@dataclass(eq=False)
class Ridge(base.Learner):
    """A ridge regression that picks its own penalty, without the cost of loading scikit-learn."""

    def fit(self, contexts: Any, y: Floats) -> "Ridge":
        self._design, matrix = base.encoded(contexts)
        self._coefficients = ridge(matrix, y[:, None], np.ones(len(y)))[:, 0]
        return self

    def predict(self, contexts: Any) -> Floats:
        intercept, slopes = self._coefficients[0], self._coefficients[1:]
        return np.asarray(intercept + self._design.matrix(contexts) @ slopes)


def on_scores(model: Any, table: pd.DataFrame, scores: Floats) -> Fit:
    """A DR-learner, given the scores."""
    return lambda rows: replace(model).fit(table.iloc[rows], scores[rows]).predict


def judge(
    fits: dict[str, Fit],
    table: pd.DataFrame,
    scores: Scores,
    is_held: Bools,
    seed: int,
    groups: Any = None,
) -> Heterogeneity:
    train, held_rows = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    losses = _losses(fits, table, scores.where(~is_held), train, seed)
    # A constant ranks nobody, so the best of the others is the one that is put to the test.
    name = str(losses["loss"].drop(CONSTANT).idxmin())
    predict, contexts, held = fits[name](train), table.iloc[held_rows], scores.where(is_held)
    predicted = predict(contexts)
    labels = _quarters(predicted) if groups is None else pd.Series(groups).iloc[held_rows]
    by_group = held.by_group(labels)
    codes = pd.factorize(pd.Series(labels), sort=True, use_na_sentinel=False)[0]
    by_group.insert(1, "predicted", np.bincount(codes, predicted) / np.bincount(codes))
    qini, area = held.targeting(predicted)
    return Heterogeneity(
        contrast="the treatment",
        rows=len(held_rows),
        level=scores.level,
        learner=name,
        losses=losses,
        average=held.mean(),
        linear_summary=held.linear_summary(contexts),
        groups=by_group,
        calibration=held.calibration(predicted),
        qini=qini,
        qini_area=area,
        predict=predict,
    )


def _losses(
    fits: dict[str, Fit], table: pd.DataFrame, scores: Scores, rows: Ints, seed: int
) -> pd.DataFrame:
    """Squared distance from the scores differs from that from the true effects by a constant."""
    if not fits or CONSTANT in fits:
        raise InputError(f"learners needs at least one learner, and none called {CONSTANT!r}.")
    folds = base.deal(scores.clusters, VALIDATION_FOLDS, seed)
    errors = {name: np.empty(len(rows)) for name in (CONSTANT, *fits)}
    for fold in range(VALIDATION_FOLDS):
        held = folds == fold
        errors[CONSTANT][held] = scores.values[held] - scores.values[~held].mean()
        for name, fit in fits.items():
            predicted = fit(rows[~held])(table.iloc[rows[held]])
            errors[name][held] = scores.values[held] - predicted
    excess = [replace(scores, values=e**2 - errors[CONSTANT] ** 2).mean() for e in errors.values()]
    return pd.DataFrame(
        [mean[:2] for mean in excess],
        pd.Index(list(errors), name="learner"),
        ["loss", "loss_std_error"],
    )


def _quarters(predicted: Floats) -> Any:
    """Rows with equal predictions stay together, so there may be fewer than four groups."""
    edges = np.quantile(predicted, np.arange(1, GROUPS) / GROUPS)
    used, places = np.unique(np.searchsorted(edges, predicted), return_inverse=True)
    names = [f"{place + 1}" for place in range(len(used))]
    names[-1], names[0] = f"{len(used)} (highest)", "1 (lowest)" if len(used) > 1 else "all"
    return np.array(names)[places]

"""Propensities for a log that has none: cross-fitted and calibrated."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from banditlab.core.arrays import Bools, Floats, Ints, allocate, chunks
from banditlab.core.bands import coarsener
from banditlab.core.errors import InputError, listed
from banditlab.core.features import MOST_LEVELS, Encoder
from banditlab.estimators.folds import FOLDS, assign_folds
from banditlab.logs import Log
from banditlab.simulation.logged import LogFeatures, spaced_rows

MOST_ACTIONS = 200
MOST_FIT_CELLS = 1_000_000  # rows x actions, which is what boosting's time grows with
MOST_TESTED_ACTIONS = 5
MOST_ROUNDS = 60
FORESEEN = 0.97  # of the logged actions, by a held-out model
# The mean of 1 / propensity, which is 1 for a fixed rule and 2 or more if the logger explores.
FEWEST_CHOICES = 1.25


def with_estimated_propensities(log: Log, seed: int) -> Log:
    """The log with a model of the logging policy in place of whatever it recorded.

    A row's probabilities blend a logistic regression with gradient boosting, neither of which saw
    it. The blend, which also calibrates, is fitted to the other folds' held-out predictions.
    """
    features, actions = LogFeatures(log), len(log.actions)
    if not log.context.shape[1]:
        raise InputError(
            "Estimating propensities needs everything that the logging policy looked at. "
            "Name those columns with context=[...]."
        )
    if actions > MOST_ACTIONS or len(log) < 10 * FOLDS:
        raise InputError(
            f"Propensities are estimated for at most {MOST_ACTIONS} actions and at least "
            f"{10 * FOLDS} rows; this log has {actions:,} and {len(log):,}."
        )
    folds, rows = assign_folds(log, FOLDS, seed), spaced_rows(len(log), MOST_FIT_CELLS // actions)
    contexts, taken, fold = features.contexts(rows), log.action.codes[rows], folds[rows]
    counts = np.ones(len(rows)) if log.row_weight is None else log.row_weight[rows]
    counts, trains = counts / counts.mean(), fold != np.arange(FOLDS)[:, None]
    if not trains.any(axis=1).all():
        raise InputError("Propensities cannot be estimated from the rows of a single user.")
    coarsen = coarsener(contexts)
    weights = None if log.row_weight is None else counts
    models = _fit([contexts, coarsen(contexts)], taken, weights, trains, seed)
    occurs = np.zeros(actions, bool)
    for chunk in chunks(len(log)):
        occurs[log.action.codes[chunk]] = True

    def evidence(numbers: Ints) -> tuple[Floats, Bools]:
        inputs, logs = features.contexts(numbers), np.zeros((len(numbers), actions, 2))
        views = inputs, coarsen(inputs)
        for held_out, pair in enumerate(models):
            if len(own := np.flatnonzero(folds[numbers] == held_out)):
                for index, (model, view) in enumerate(zip(pair, views, strict=True)):
                    logs[own[:, None], model.classes_, index] = model.predict_proba(view[own])
        on_offer = True if log.eligible is None else log.eligible[numbers].toarray()
        # An action that a fold never saw is still given the chance of about one row.
        return np.log(logs + 1 / len(rows)), np.broadcast_to(occurs & on_offer, logs.shape[:2])

    logs, allowed = evidence(rows)
    blends = np.array(
        [_best_blend(logs[own], allowed[own], taken[own], counts[own]) for own in trains]
    )
    fitted = _normalised(np.einsum("nkm,nm->nk", logs, blends[fold]), allowed)
    _refuse_no_exploration(fitted, taken)
    _refuse_overlooked(log.context.iloc[rows], np.eye(actions)[taken] - np.exp(fitted), log)
    is_whole = len(rows) == len(log)
    probabilities = np.exp(fitted) if is_whole else allocate((len(log), actions))
    for chunk in () if is_whole else chunks(len(log), 2 * actions + features.problem.features):
        logs, allowed = evidence(np.arange(chunk.start, chunk.stop))
        scores = np.einsum("nkm,nm->nk", logs, blends[folds[chunk]])
        probabilities[chunk] = np.exp(_normalised(scores, allowed))
    return log.replace(propensity=None, propensity_floor=None, logging_probabilities=probabilities)


def _refuse_no_exploration(logs: Floats, taken: Ints) -> None:
    """A model blurs a fixed rule's borders, and that would pass for exploration."""
    foreseen = np.mean(logs.argmax(axis=1) == taken)
    choices = np.exp(-logs[np.arange(len(taken)), taken]).mean()  # actions tried in a context
    if foreseen >= FORESEEN and choices < FEWEST_CHOICES:
        raise InputError(
            f"The context gives away the logged action on {foreseen:.1%} of rows, so the log has "
            "no exploration.\nIf a context column was recorded after the decision, leave it out; "
            "otherwise run an A/B test, or log a few percent of random actions."
        )


def _refuse_overlooked(contexts: pd.DataFrame, residuals: Floats, log: Log) -> None:
    # Only the commonest actions have rows enough for the test.
    common = np.argsort(-residuals.var(axis=0))[:MOST_TESTED_ACTIONS]
    if names := Encoder.fit(log.context).overlooked(contexts, residuals[:, common]):
        raise InputError(
            f"The action depends on {listed(names)}, which has too many values to estimate "
            f"propensities for. Group them into at most {MOST_LEVELS}, or use `banditlab effect`."
        )


def _fit(
    views: list[Floats], taken: Ints, weights: Floats | None, trains: Bools, seed: int
) -> list[list[Any]]:
    """For each fold, a logistic regression on the first view and boosting on the second."""
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    models, rounds = [], None
    for own in trains:
        boosting = HistGradientBoostingClassifier(
            max_iter=rounds or MOST_ROUNDS,
            learning_rate=0.15,
            max_leaf_nodes=int(np.clip(own.sum() // 500, 3, 31)),
            min_samples_leaf=40,
            l2_regularization=10.0,
            early_stopping=False,
            random_state=seed % 2**32,
        )
        is_trivial = len(np.unique(taken[own])) < 2 or not views[0].shape[1]
        pair = [DummyClassifier()] * 2 if is_trivial else [LogisticRegression(), boosting]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for model, view in zip(pair, views, strict=True):
                model.fit(view[own], taken[own], None if weights is None else weights[own])
        models.append(pair)
        if rounds is None and not is_trivial:
            counts = np.ones(len(taken)) if weights is None else weights
            rounds = _useful_rounds(boosting, views[1][~own], taken[~own], counts[~own])
    return models


def _useful_rounds(boosting: Any, inputs: Floats, taken: Ints, counts: Floats) -> int:
    """Rounds for the other folds: somewhat more than served this one's held-out rows best."""
    if not len(taken):
        return MOST_ROUNDS
    marks = (taken[:, None] == boosting.classes_) * counts[:, None]
    stages = boosting.staged_predict_proba(inputs)
    best = 1 + int(np.argmax([np.vdot(marks, np.log(stage + 1e-9)) for stage in stages]))
    return min(best + best // 2 + 3, MOST_ROUNDS)


def _normalised(scores: Floats, allowed: Bools) -> Floats:
    return np.asarray(log_softmax(np.where(allowed, scores, -np.inf), axis=1))


def _best_blend(logs: Floats, allowed: Bools, taken: Ints, counts: Floats) -> Floats:
    from scipy.optimize import minimize

    rows = np.arange(len(taken))

    def loss(blend: Floats) -> tuple[float, Floats]:
        fitted = _normalised(logs @ blend, allowed)
        slopes = np.einsum("nk,nkm->nm", np.exp(fitted), logs) - logs[rows, taken]
        return -float(counts @ fitted[rows, taken]) / len(rows), counts @ slopes / len(rows)

    return np.asarray(minimize(loss, [0.5, 0.5], jac=True, bounds=[(0, 3)] * 2).x)

"""A log as cross-fitted doubly robust scores: what each action would have earned on each row."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from banditlab.core.arrays import Bools, Floats, chunks
from banditlab.core.errors import InputError, suggestion
from banditlab.core.settings import checked
from banditlab.estimators.chances import Certain
from banditlab.estimators.reward_models import RewardModel, make_reward_model
from banditlab.estimators.ridge import RidgeModel
from banditlab.estimators.weighing import CERTAIN
from banditlab.learning.base import as_clusters
from banditlab.learning.policy_learners import Lesson
from banditlab.logs import Log
from banditlab.logs.spelling import id_text
from banditlab.serving.fixed import typed_columns


def net_of_costs(log: Log, costs: Mapping[Any, float]) -> Log:
    """The log with each action's cost taken from its reward."""
    prices, known = np.zeros(len(log.actions)), [id_text(action) for action in log.actions]
    for (name, cost), number in zip(costs.items(), log.match_actions(costs), strict=True):
        if number < 0:
            raise InputError(
                f"action_costs names no action {name!r}. {suggestion(str(name), known)}"
            )
        prices[number] = checked(f"The cost of {name}", cost, float)
    bounds = log.reward_range and (
        log.reward_range[0] - prices.max(),
        log.reward_range[1] - prices.min(),
    )
    return log.replace(reward=log.reward - prices[log.action.codes], reward_range=bounds)


def doubly_robust_scores(log: Log, reward_model: Any = "ridge", seed: int = 0) -> pd.DataFrame:
    """One column an action. NaN marks one that was not eligible, or that the logger never tries."""
    scores = Scoring(log, reward_model, seed)
    known = np.where(scores.eligible & scores.supported, scores.values(), np.nan)
    return pd.DataFrame(known, columns=log.actions)


def _every_action(model: RewardModel, rows: slice, actions: int) -> Floats:
    if isinstance(model, RidgeModel) and (table := model.table(rows)) is not None:
        return table
    expect, count = model.on(rows), rows.stop - rows.start
    played = (Certain(count, actions, np.full(count, action)) for action in range(actions))
    return np.column_stack(list(map(expect, played)))


class Scoring:
    def __init__(self, log: Log, reward_model: Any, seed: int) -> None:
        if log.propensity is None:
            raise InputError(
                "The log has no propensities. Name their column with propensity=, or estimate "
                "them with estimate_propensity=true."
            )
        self.log, self.propensity = log, log.propensity
        shape = len(log), len(log.actions)
        self.taken: Bools = log.action.codes[:, None] == np.arange(shape[1])
        self.eligible = np.ones(shape, bool) if log.eligible is None else log.eligible.toarray()
        given = log.logging_probabilities
        self.logging = given if given is None or isinstance(given, np.ndarray) else given.toarray()
        if self.logging is None:
            explores = (self.propensity < CERTAIN)[:, None]
            self.supported = self.taken | (explores & self.taken.any(axis=0))
        else:
            self.supported = self.logging > 0
        model, self.predicted = make_reward_model(reward_model, log, seed), np.empty(shape)
        for rows in chunks(len(log), model.width + shape[1]):
            self.predicted[rows] = _every_action(model, rows, shape[1])
        if not np.isfinite(self.predicted).all():
            raise InputError("reward_model predicts NaN or infinity.")
        self._logged = np.arange(len(log)), log.action.codes
        self.residual = log.reward - self.predicted[self._logged]

    def values(self, largest_weight: float = math.inf) -> Floats:
        values = self.predicted.copy()
        values[self._logged] += self.residual * np.minimum(1 / self.propensity, largest_weight)
        return values

    def lesson(self) -> Lesson:
        """Scores to learn from. They judge nothing, so they may trade some bias for less noise.

        Weights are capped, and an action that the logger could not take earns the least reward.
        """
        log, (rows, actions) = self.log, self.taken.shape
        scores = self.values(max(math.sqrt(rows), 2 * actions))
        scores[~self.supported] = log.reward.min()
        scores[~self.eligible] = 0.0
        strain: Any
        if self.logging is None:
            entries = self.propensity**-2.0, log.action.codes, np.arange(rows + 1)
            strain = csr_array(entries, shape=(rows, actions))
        else:
            strain = 1 / np.maximum(self.logging, 1 / rows)
        weights = np.ones(rows) if log.row_weight is None else log.row_weight
        return Lesson(
            typed_columns(log.context).copy(),  # as one block, whose rows are quick to take
            scores,
            tuple(map(id_text, log.actions)),
            self.eligible,
            weights / weights.mean(),
            as_clusters(log.user_id, rows, 1),
            strain=strain,
            noise=float(self.residual.var()),
        )

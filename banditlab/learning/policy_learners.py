"""Learners that turn a table of scores, one column an action, into a policy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.learning import base
from banditlab.learning.base import Learner
from banditlab.logs.spelling import id_text
from banditlab.serving.fixed import FixedPolicy, kinds_of


@dataclass(frozen=True)
class Lesson:
    """What a policy is learned from."""

    table: pd.DataFrame
    scores: Floats  # rows x actions; zero where an action is not eligible
    actions: tuple[str, ...]
    eligible: Bools
    weights: Floats
    clusters: Ints
    # Rows x actions: a policy's mean squared importance weight is its squares times these.
    # It may be sparse.
    strain: Any = field(default=None, kw_only=True)
    noise: float = field(default=0.0, kw_only=True)  # the variance of a reward about its model

    def take(self, rows: Ints) -> "Lesson":
        return replace(
            self,
            table=self.table.iloc[rows],
            scores=self.scores[rows],
            eligible=self.eligible[rows],
            weights=self.weights[rows],
            clusters=pd.factorize(self.clusters[rows])[0],
            strain=None if self.strain is None else self.strain[rows],
        )

    @property
    def advantages(self) -> Floats:
        """Each score less its row's mean over eligible actions, which changes no choice."""
        if self.eligible.all():
            return np.asarray(self.scores - base.row_means(self.scores))
        means = self.scores.sum(axis=1) / self.eligible.sum(axis=1)
        return np.asarray((self.scores - means[:, None]) * self.eligible)

    @property
    def targets(self) -> Floats:
        """What to regress on. A row's mean is no fair baseline where the offers differ."""
        baseline = base.row_means(self.scores).T if self.eligible.all() else 0.0
        # Stored action by action, as work across a few actions is slow.
        return np.asarray(np.subtract(self.scores.T, baseline, order="C")).T

    def earnings(self, policy: FixedPolicy) -> Floats:
        """Each row's weighted score under a policy."""
        chances = policy.probabilities(self.table, None if self.eligible.all() else self.eligible)
        return np.asarray(np.einsum("ij,ij->i", chances, self.scores) * self.weights)


@dataclass(eq=False)
class PolicyLearner(Learner, ABC):
    @abstractmethod
    def policy_for(self, lesson: Lesson) -> FixedPolicy: ...

    def fit(
        self,
        contexts: Any,
        scores: Any,
        *,
        eligible: Any = None,
        sample_weight: Any = None,
        cluster: Any = None,
    ) -> Self:
        """Actions are the column numbers of `scores`, or a DataFrame's column names."""
        base.same_order(
            contexts, scores=scores, eligible=eligible, sample_weight=sample_weight, cluster=cluster
        )
        table = base.training_table(contexts)
        values, allowed = _checked_scores(scores, eligible, len(table))
        is_named = isinstance(scores, pd.DataFrame)
        self.actions_ = np.asarray(scores.columns) if is_named else np.arange(values.shape[1])
        weights = base.as_weights(sample_weight, len(table))
        clusters = base.as_clusters(cluster, len(table))
        actions = tuple(map(id_text, self.actions_))
        self._kinds = kinds_of(table)
        self.policy_ = self.policy_for(Lesson(table, values, actions, allowed, weights, clusters))
        return self

    def predict_proba(self, contexts: Any, eligible: Any = None) -> Floats:
        self._require_fit("policy_")
        return self.policy_.probabilities(base.same_columns(contexts, self._kinds), eligible)

    def predict(self, contexts: Any, eligible: Any = None) -> Any:
        choices = self.predict_proba(contexts, eligible).argmax(axis=1)
        return self.actions_[choices]

    @property
    def classes_(self) -> Any:
        return self.actions_

    def __str__(self) -> str:
        return str(self.policy_) if "policy_" in vars(self) else repr(self)


def _checked_scores(scores: Any, eligible: Any, rows: int) -> tuple[Floats, Bools]:
    try:
        values = np.asarray(scores, float, order="C")
    except (TypeError, ValueError):
        raise InputError("scores must be a table of numbers, one column an action.") from None
    if values.ndim != 2 or len(values) != rows or values.shape[1] < 2:
        raise InputError(
            f"scores needs {counted(rows, 'row')} and a column for each of two or more actions, "
            f"but its shape is {values.shape}."
        )
    allowed = np.ones(values.shape, bool) if eligible is None else np.asarray(eligible, bool)
    if eligible is not None:
        if allowed.shape != values.shape or not allowed.any(axis=1).all():
            raise InputError("eligible must be a mask like scores, with an action in every row.")
        values = np.where(allowed, values, 0.0)
    if not np.isfinite(values).all():
        bad = np.flatnonzero(~np.isfinite(values).all(axis=1))
        raise InputError(
            f"scores is blank or infinite in {counted(len(bad), 'row')}, first at row {bad[0] + 1}."
        )
    return values, allowed

"""Exact policy trees, after Athey and Wager (2021)."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.parallel import Jobs
from banditlab.core.settings import Count, Natural, NonNegative, Range
from banditlab.learning.base import FOLDS, deal
from banditlab.learning.policy_learners import Lesson, PolicyLearner
from banditlab.learning.tree_search import Effort, Search
from banditlab.serving.fixed import kinds_of
from banditlab.serving.trees import Node, TreePolicy, leaves
from banditlab.simulation.logged import spaced_rows

# In units of the gain that a split finds by chance: the spread of the scores over root n.
TRIED_PENALTIES = np.array([8, 4, 3, 2, 1.5, 1, 0.5, 0])
CAPS = (16_383, 1_023, 255, 63)
THOROUGH = Effort(CAPS, 3e10)
PRUNED = Effort(CAPS, 3e9)  # a tree that is to be pruned gains little from the last split point
TRIAL_STEPS = 1e8
TRIAL_SPLITS = 63
TRIAL_ROWS = 100_000


@dataclass(eq=False)
class PolicyTree(PolicyLearner):
    """The tree with the largest mean score: exact to depth 2, and deeper by looking two ahead.

    A split must add `split_penalty` to the mean score; "cv" picks that by cross-validation.
    `is_exact_` says whether every split point was tried.
    """

    max_depth: Annotated[int, Range(0, 8)] = 2
    min_samples_leaf: Count = 1
    max_splits: Count | None = None  # of a column; by default as many as is affordable
    split_penalty: NonNegative | Literal["cv"] = 0.0
    n_jobs: Jobs = None
    seed: Natural = 0

    def policy_for(self, lesson: Lesson) -> TreePolicy:
        effort, penalty = THOROUGH, self.split_penalty
        if penalty == "cv":
            effort, penalty = PRUNED, self._validated(lesson)
        if self.max_splits:
            effort = Effort((self.max_splits,), math.inf, self.max_splits)
        search, order = self._search(lesson, effort)
        root = search.tree(self.max_depth, penalty * len(lesson.table))
        self.is_exact_ = search.is_exact
        return _policy(root, order, lesson)

    def _search(self, lesson: Lesson, effort: Effort) -> tuple[Search, Ints]:
        """An action that is not eligible earns what the fallback would earn in its place."""
        offers = np.einsum("i,ij->j", lesson.weights, lesson.eligible).clip(1e-300)
        order = np.argsort(-(lesson.weights @ lesson.advantages) / offers, kind="stable")
        scores = lesson.scores
        if not lesson.eligible.all():
            fallback = order[lesson.eligible[:, order].argmax(axis=1)]
            instead = np.take_along_axis(scores, fallback[:, None], axis=1)
            scores = np.where(lesson.eligible, scores, instead)
        if np.ptp(lesson.weights):
            scores = scores * lesson.weights[:, None]
        settings = self.min_samples_leaf, effort, self.n_jobs
        return Search(lesson.table, scores, lesson.actions, *settings), order

    def _validated(self, lesson: Lesson) -> float:
        """The largest penalty whose held-out score is within a standard error of the best."""
        spread = (lesson.advantages * lesson.weights[:, None]).std()
        penalties = TRIED_PENALTIES * spread / np.sqrt(len(lesson.table))
        lesson = lesson.take(spaced_rows(len(lesson.table), TRIAL_ROWS))
        rows = len(lesson.table)
        if lesson.clusters.max() + 1 < FOLDS:
            return float(penalties[0])
        folds = deal(lesson.clusters, FOLDS, self.seed)
        earned: Floats = np.empty((len(penalties), rows))
        cap = min(self.max_splits or TRIAL_SPLITS, TRIAL_SPLITS)
        for fold in range(FOLDS):
            train, test = (lesson.take(np.flatnonzero(m)) for m in (folds != fold, folds == fold))
            search, order = self._search(train, Effort((cap,), TRIAL_STEPS, cap))
            scale = spread * np.sqrt(len(train.table))
            roots = [search.tree(self.max_depth, penalty * scale) for penalty in TRIED_PENALTIES]
            tested = {root: test.earnings(_policy(root, order, train)) for root in set(roots)}
            earned[:, folds == fold] = [tested[root] for root in roots]
        behind = earned[earned.mean(axis=1).argmax()] - earned
        return float(
            penalties[(behind.mean(axis=1) <= behind.std(axis=1) / np.sqrt(rows)).argmax()]
        )


def _policy(root: Node, order: Ints, lesson: Lesson) -> TreePolicy:
    asked = {question.column for path, _ in leaves(root) for question, _ in path}
    return TreePolicy(
        actions=lesson.actions,
        columns={name: kind for name, kind in kinds_of(lesson.table).items() if name in asked},
        root=root,
        fallback=tuple(lesson.actions[action] for action in order),
    )

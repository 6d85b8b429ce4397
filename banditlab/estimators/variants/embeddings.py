"""Many actions: weigh by the kind of action that was taken, not by the action."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, listed, suggestion
from banditlab.core.features import Encoder
from banditlab.core.settings import Count
from banditlab.estimators.base import Estimator
from banditlab.estimators.candidates import Candidate, uniform
from banditlab.estimators.chances import Chances, Dense, Sparse
from banditlab.estimators.classic import DR, IPS, SNIPS
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed
from banditlab.logs import Log

# For some rows, a policy's chance of giving the embedding that the row shows.
Likelihood = Callable[[slice, Chances], Floats]
MOST_TABLE_CELLS = 20_000_000
ROUNDING = 0.005


@dataclass(frozen=True)
class _Marginal(Estimator):
    """`embedding` names columns of the action features (by default, all) or of the log.

    With `clusters`, the actions are grouped by k-means on those features.
    """

    embedding: tuple[str, ...] = ()
    clusters: Count | None = None

    def terms_of(self, weighed: Weighed) -> Terms:
        log, weight = weighed.log, allocate(len(weighed.log))
        likelihood, width = self._likelihood(weighed)
        policies = weighed.candidate, self._logger(weighed)
        for rows in chunks(len(log), max(width, *(p.cells for p in policies))):
            target, logger = (likelihood(rows, policy.chances(rows)) for policy in policies)
            weight[rows] = target / logger
        return replace(weighed.terms, weight=weight)

    def _likelihood(self, weighed: Weighed) -> tuple[Likelihood, int]:
        """With the cells a row of working memory that it needs."""
        log = weighed.log
        features = pd.DataFrame() if log.action_features is None else log.action_features
        names = list(self.embedding or features.columns)
        if not names:
            raise InputError(
                f"{self.name} needs to know which actions are alike. Give action_features=FILE, or "
                f"name a column of the log with estimators.{self.name}.embedding=COLUMN."
            )
        if all(name in features for name in names):
            chosen = features[names] if self.embedding else features
            groups = self._groups(chosen, weighed.weigher.seed)
            codes = log.action.codes
            return lambda rows, policy: policy.on_groups(groups, groups.take(codes[rows])), 1
        for name in names:
            if self.clusters or log.other.find(name) is None:
                known = [*features.columns, *([] if self.clusters else log.other.names)]
                raise InputError(
                    f"{self.name}: the embedding must be all action features or, without clusters, "
                    f"all columns of the log, and {name!r} does not fit. {suggestion(name, known)}"
                )
        if len(weighed.never_logged):
            raise InputError(
                f"{self.name} cannot learn the embedding of an action that was never logged "
                f"({listed(log.actions[weighed.never_logged])}). Give action_features=FILE."
            )
        parts = [_frequencies(log, name) for name in names]

        def likelihood(rows: slice, policy: Chances) -> Floats:
            return policy.expect(reduce(np.multiply, [table[own[rows]] for table, own in parts]))

        return likelihood, len(log.actions)

    def _groups(self, features: pd.DataFrame, seed: int) -> Ints:
        by_value = np.zeros(len(features), np.intp)
        for _, column in features.items():
            codes, levels = pd.factorize(np.asarray(column), use_na_sentinel=False)
            by_value, kinds = pd.factorize(by_value * len(levels) + codes)
        if self.clusters and self.clusters < len(kinds):
            from sklearn.cluster import KMeans

            points = Encoder.fit(features).transform(features)
            return np.asarray(KMeans(self.clusters, random_state=seed % 2**32).fit_predict(points))
        if len(kinds) == len(features) and not self.clusters:
            raise InputError(
                f"{self.name}: no two actions have the same features. Choose some with "
                f"estimators.{self.name}.embedding=[...], or group the actions with .clusters=10."
            )
        return by_value

    def _logger(self, weighed: Weighed) -> Candidate:
        log, actions = weighed.log, len(weighed.log.actions)
        if (matrix := log.logging_probabilities) is None:
            offered = actions if log.eligible is None else np.diff(log.eligible.indptr)
            if np.abs(weighed.terms.propensity * offered - 1).max() <= ROUNDING:
                return uniform(log, actions)
            raise InputError(
                f"{self.name} needs the logger's probability of every action, unless it was "
                "uniform. Add logging_<action> columns, or use estimate_propensity=true."
            )

        def chances(rows: slice) -> Chances:
            if isinstance(part := matrix[rows], np.ndarray):
                return Dense(len(part), actions, part)
            cells = part.tocoo()
            return Sparse(part.shape[0], actions, (cells.row.astype(int), cells.col, cells.data))

        return Candidate(chances, matrix.size // len(log))


def _frequencies(log: Log, name: str) -> tuple[Floats, Ints]:
    """How often each action gave each of a column's values, values x actions; and the column."""
    cells, actions = log.other.text(name), len(log.actions)
    size = len(cells.categories) + 1  # the last is for blanks
    if size * actions > MOST_TABLE_CELLS:
        raise InputError(f"The embedding {name!r} has {size - 1:,} values. Use a coarser column.")
    codes = cells.codes.astype(np.intp) % size
    counts = np.bincount(codes * actions + log.action.codes, log.row_weight, size * actions)
    table = counts.reshape(size, actions)
    return table / table.sum(axis=0).clip(1e-300), codes


@dataclass(frozen=True)
class MarginalIPS(_Marginal, IPS):
    """Unbiased if an action moves the reward only through its embedding."""


@dataclass(frozen=True)
class MarginalSNIPS(_Marginal, SNIPS):
    """`MarginalIPS` over the mean weight."""


@dataclass(frozen=True)
class OffCEM(_Marginal, DR):
    """Weights between groups, and the reward model within them.

    Unbiased if the model has the differences between the actions of a group right.
    """

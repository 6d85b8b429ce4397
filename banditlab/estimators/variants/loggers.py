"""Logs that several policies wrote, told apart by `logger_id`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats
from banditlab.core.errors import InputError, listed
from banditlab.estimators.base import Estimator
from banditlab.estimators.classic import DR, IPS
from banditlab.estimators.folds import FOLDS, assign_folds
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed
from banditlab.logs import Log
from banditlab.logs.rows import pick

AGREEMENT = 0.01  # relative, between two statements of one propensity


def _loggers(log: Log, name: str) -> pd.Categorical:
    if log.logger_id is None:
        raise InputError(
            f"{name} is for logs that several policies wrote. Name the column that says which "
            "with logger_id=, or in a study give logger=[NAME,NAME]."
        )
    return log.logger_id


@dataclass(frozen=True)
class _Balanced(Estimator):
    """Each row is weighed against the mixture of all the loggers.

    It reads each logger's probability of the logged action from `propensity_<logger>`, or their
    mixture from the column `mixture`.
    """

    mixture: str | None = None

    def terms_of(self, weighed: Weighed) -> Terms:
        log, terms = weighed.log, weighed.terms
        if self.mixture is None:
            mixed = self._mixed(log, terms)
        else:
            mixed = log.other.numbers([self.mixture])[:, 0]
            log.other.refuse(
                lambda rows: (mixed[rows] <= 0) | (mixed[rows] > 1),
                f"Column {self.mixture!r} is not a propensity",
                show=mixed.item,
            )
        weight = terms.chance
        weight /= mixed
        return replace(terms, weight=weight, propensity=mixed)

    def _mixed(self, log: Log, terms: Terms) -> Floats:
        loggers = _loggers(log, self.name)
        names = [f"propensity_{logger}" for logger in loggers.categories]
        if missing := [name for name in names if log.other.find(name) is None]:
            raise InputError(
                f"{self.name} needs every logger's probability of each logged action, and there "
                f"is no column {listed(missing)}. Without them, use variance_weighted_dr."
            )
        table, codes = log.other.numbers(names), loggers.codes

        def differs(rows: slice) -> Bools:
            own = pick(table.T, codes[rows].astype(np.intp), np.arange(rows.start, rows.stop))
            return np.asarray(np.abs(own / terms.propensity[rows] - 1) > AGREEMENT)

        if table.min() < 0 or table.max() > 1:
            log.other.refuse(
                lambda rows: np.abs(table[rows] - 0.5).max(axis=1) > 0.5,
                "A propensity_<logger> column is not a probability",
            )
        log.other.refuse(
            differs,
            "The propensity differs from the propensity_<logger> column of the row's own logger",
            "Each such column holds that logger's probability of the logged action.",
        )
        weights = log.row_weight
        sizes = [
            np.count_nonzero(codes == code) if weights is None else weights @ (codes == code)
            for code in range(len(names))
        ]
        return np.asarray(table @ np.divide(sizes, terms.events))


@dataclass(frozen=True)
class _VarianceWeighted(Estimator):
    """Each logger's rows count in inverse proportion to the variance of their scores.

    A row's variance comes from the other folds. Taken from its own, a logger that happened to
    miss its heavy rows would look precise, and pull the estimate down.
    """

    def terms_of(self, weighed: Weighed) -> Terms:
        terms, loggers = weighed.terms, _loggers(weighed.log, self.name)
        folds = assign_folds(weighed.log, FOLDS, weighed.weigher.seed)
        count = len(loggers.categories)
        (scores,) = self.columns(terms)
        cells, centred = folds.astype(np.intp) * count + loggers.codes, scores - scores.mean()
        own = np.array(
            [np.bincount(cells, power, FOLDS * count) for power in (None, centred, centred**2)]
        ).reshape(3, FOLDS, count)
        rows, sums, squares = own.sum(axis=1, keepdims=True) - own
        spreads = (squares - sums**2 / rows.clip(1)).clip(0)
        if (expected := weighed.expected_squares()) is not None:
            # The propensities foretell the noise of heavy rows that have not come yet.
            size = np.mean((terms.residual if self.uses_model else terms.reward) ** 2)
            excess = np.bincount(loggers.codes, expected - 1, count) / own[0].sum(axis=0).clip(1)
            spreads = np.maximum(spreads, rows * size * excess)
        # One row's worth of the pooled variance keeps a logger with constant scores finite.
        pooled = spreads.sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True).clip(1)
        precision = (rows + 1) / (spreads + np.where(pooled > 0, pooled, 1.0))
        totals = (precision * own[0]).sum(axis=1, keepdims=True)
        shares = precision * own[0].sum(axis=1, keepdims=True) / totals.clip(1e-300)
        return replace(terms, row_weight=terms.weighted(shares.ravel()[cells]))


@dataclass(frozen=True)
class BalancedIPS(_Balanced, IPS):
    """Weights against all loggers' mixture. Unbiased if some logger can take each action."""


@dataclass(frozen=True)
class BalancedDR(_Balanced, DR):
    """DR with the weights of `BalancedIPS`."""


@dataclass(frozen=True)
class VarianceWeightedIPS(_VarianceWeighted, IPS):
    """Unbiased if every logger can take the target's actions, and all meet the same contexts."""


@dataclass(frozen=True)
class VarianceWeightedDR(_VarianceWeighted, DR):
    """DR with the loggers weighed as in `VarianceWeightedIPS`."""

"""Logs that several policies wrote, told apart by `logger_id`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.compiled import cached_kernel
from banditlab.core.errors import InputError, listed
from banditlab.estimators.base import Estimator
from banditlab.estimators.chances import for_reading
from banditlab.estimators.classic import DR, IPS
from banditlab.estimators.folds import FOLDS, assign_folds
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed
from banditlab.logs import Log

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
        table, codes, weights = log.other.numbers(names), loggers.codes, log.row_weight
        sizes = [
            np.count_nonzero(codes == code) if weights is None else weights @ (codes == code)
            for code in range(len(names))
        ]
        mixed, faults = np.zeros(len(log)), np.zeros((2, len(log)), bool)
        columns, shares = for_reading(table.T), np.divide(sizes, terms.events)
        _mix(columns, shares, codes, for_reading(terms.propensity), mixed, faults)
        log.other.refuse(faults[0].__getitem__, "A propensity_<logger> column is not a probability")
        log.other.refuse(
            faults[1].__getitem__,
            "The propensity differs from the propensity_<logger> column of the row's own logger",
            "Each such column holds that logger's probability of the logged action.",
        )
        return mixed


@cached_kernel
def _mix(
    columns: Floats, shares: Floats, codes: Ints, propensity: Floats, mixed: Floats, faults: Bools
) -> None:
    """Add up the loggers' columns. Mark rows that are no probability, and those that disagree."""
    for logger in range(len(columns)):
        share = shares[logger]
        for row in range(len(mixed)):
            chance, stated = columns[logger, row], propensity[row]
            mixed[row] += share * chance
            faults[0, row] |= (chance < 0) | (chance > 1)
            faults[1, row] |= (codes[row] == logger) & (abs(chance - stated) > AGREEMENT * stated)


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

"""Logs whose policy was still learning. After Hadad et al. (2021) and Zhan et al. (2021)."""

from dataclasses import dataclass, replace

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.estimators.classic import DR
from banditlab.estimators.folds import Training, block_ends, time_order
from banditlab.estimators.reward_models import GivenPredictions
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed

WINDOW_SHARE, SHORTEST_WINDOW = 0.1, 10  # of the rows so far, from which a variance is forecast


@dataclass(frozen=True)
class AdaptiveDR(DR):
    """DR in which a row's prediction, and how much the row counts, depend only on earlier rows.

    With `stabilise`, rows count less while the logger neglects the target's actions, which keeps
    the estimate near normal. Without, all count the same, and it is exactly unbiased.
    """

    stabilise: bool = True

    def terms_of(self, weighed: Weighed) -> Terms:
        order = time_order(weighed.log)
        terms = weighed.refitted(Training(past_only=True)).take(order)
        counts = _stabilisers(weighed, order) if self.stabilise else np.ones(len(terms))
        if len(terms) > 1 and not isinstance(weighed.weigher.model, GivenPredictions):
            # The first block has no model, so it is given the mean reward so far.
            first = block_ends(len(terms))[0]
            so_far = terms.reward[: first - 1].cumsum() / np.arange(1, first)
            terms.predicted[1:first] = terms.direct[1:first] = so_far
            counts[0] = 0.0
        return replace(terms, row_weight=terms.weighted(counts))


def _stabilisers(weighed: Weighed, order: Ints) -> Floats:
    """One over the root of each row's mean squared weight, as forecast from the rows before."""
    log, weight = weighed.log, weighed.terms.weight[order]
    now = np.arange(len(log))
    length = np.minimum(now, np.maximum(SHORTEST_WINDOW, (WINDOW_SHARE * now).astype(int)))

    def recent(values: Floats) -> Floats:
        totals = np.r_[0, values.cumsum()]
        return np.asarray((totals[now] - totals[now - length]) / length.clip(1))

    if (expected := weighed.expected_squares()) is None:
        # Weight that a window lacks belongs to actions that come less than once in it.
        squares = np.maximum(recent(weight**2), (1 - recent(weight)).clip(0) ** 2 * length)
    else:
        squares = recent(expected[order])
    squares[0] = len(log.actions)  # as under a logger that starts out uniform
    return np.asarray(squares.clip(1) ** -0.5)

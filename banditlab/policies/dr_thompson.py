"""Doubly robust Thompson sampling, which learns about every action in every round."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel, kernel
from banditlab.core.linalg import aligned_zeros, dot
from banditlab.core.settings import Positive, Probability
from banditlab.policies import choice
from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.design import design, group_of, write_rows
from banditlab.policies.model import learn, predict
from banditlab.policies.quadrature import NODES, chances_of_being_largest
from banditlab.policies.shared_ridge import SharedRidge, shared_ridge


class Imputing(NamedTuple):
    """The four arrays after the imputer have a row for each of its design's groups."""

    imputer: SharedRidge  # on the actions taken
    gram: Floats  # X'X over every eligible action of every round; the upper triangle
    moments: Floats  # X'y, where y is the imputed reward
    factor: Floats  # U, where U'U = X'X + penalty * sqrt(rounds) * I
    whitened_moments: Floats  # U'^-1 X'y
    whitened_row: Floats
    scratch: Floats  # 2 x actions
    ratios: Floats
    rounds: Floats
    alpha: float
    threshold: float
    penalty: float

    @kernel
    def probabilities(self, offer: Offer, out: Floats) -> None:
        means, deviations, row = self.scratch[0], self.scratch[1], self.whitened_row
        write_rows(self.imputer.design, offer, 0, len(out))
        for action in range(len(out)):
            deviations[action] = math.nan
            if offer.eligible[action]:
                group = group_of(self.imputer.design, action)
                _whiten(self.factor[group], self.imputer.design.rows[action], row)
                means[action] = dot(row, self.whitened_moments[group])
                deviations[action] = self.alpha * math.sqrt(dot(row, row))
        chances_of_being_largest(means, deviations, self.ratios, out)
        least = self.threshold / (choice.count_eligible(offer.eligible) + 1)
        for action in range(len(out)):
            out[action] *= out[action] > least
        choice.normalise(out)

    @kernel
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        predict(self.imputer, offer)
        for other in range(len(offer.eligible)):
            if offer.eligible[other]:
                imputed = self.imputer.means[other]
                if other == action:
                    imputed += (reward - imputed) / propensity
                row, group = self.imputer.design.rows[other], group_of(self.imputer.design, other)
                _add_row(self.gram[group], self.moments[group], row, imputed)
        learn(self.imputer, offer, action, reward, 1.0)
        self.rounds[0] += 1
        # The penalty changes every round, which rules out rank-one updates of an inverse.
        penalty = self.penalty * math.sqrt(self.rounds[0])
        for group in range(len(self.gram)):
            _factorise(self.gram[group], penalty, self.factor[group])
            _whiten(self.factor[group], self.moments[group], self.whitened_moments[group])


# These three skip zeros, which indicators and padding make common.


@cached_kernel
def _add_row(gram: Floats, moments: Floats, x: Floats, y: float) -> None:
    for i in range(len(x)):
        if x[i]:
            moments[i] += x[i] * y
            _add_multiple(gram[i, i:], x[i:], x[i])


@cached_kernel
def _factorise(gram: Floats, penalty: float, factor: Floats) -> None:
    for i in range(len(gram)):
        row, source = factor[i, i:], gram[i, i:]
        for j in range(len(row)):
            row[j] = source[j]
        row[0] += penalty
        for above in range(i):
            if factor[above, i]:
                _add_multiple(row, factor[above, i:], -factor[above, i])
        scale = 1 / math.sqrt(row[0])
        for j in range(len(row)):
            row[j] *= scale


@cached_kernel
def _whiten(factor: Floats, x: Floats, out: Floats) -> None:
    for i in range(len(x)):
        out[i] = x[i]
    for i in range(len(x)):
        if out[i]:
            out[i] /= factor[i, i]
            _add_multiple(out[i + 1 :], factor[i, i + 1 :], -out[i])


@kernel
def _add_multiple(target: Floats, source: Floats, factor: float) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@dataclass(frozen=True)
class DRThompson(Policy):
    """Kim, Kim and Paik's (2021) policy: Thompson sampling on doubly robust rewards of all actions.

    It draws again until the winner is one whose chance exceeds threshold / (K + 1), which bounds
    the inverse propensities.
    """

    alpha: Positive = 1.0
    threshold: Probability = 1.0
    penalty: Positive = 1.0
    intercept: bool = True
    interactions: bool = True

    needs_propensities = True

    def start(self, problem: Problem) -> Learner:
        rows = design(problem, self.intercept, self.interactions)
        groups, size = rows.groups, rows.rows.shape[1]
        return Imputing(
            shared_ridge(rows, self.penalty),
            gram=aligned_zeros(groups, size, size),
            moments=aligned_zeros(groups, size),
            factor=np.tile(math.sqrt(self.penalty) * np.eye(size), (groups, 1, 1)),
            whitened_moments=aligned_zeros(groups, size),
            whitened_row=aligned_zeros(size),
            scratch=aligned_zeros(2, problem.actions),
            ratios=aligned_zeros(problem.actions, NODES),
            rounds=aligned_zeros(1),
            alpha=self.alpha,
            threshold=self.threshold,
            penalty=self.penalty,
        )

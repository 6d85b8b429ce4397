"""One ridge regression for all actions, over their features."""

import math
from typing import NamedTuple

from banditlab.core import linalg
from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.policies.base import Offer, Problem
from banditlab.policies.design import Design, write_rows
from banditlab.policies.model import learn, predict
from banditlab.policies.ridge import MARGIN, Ridge, ridge


class SharedRidge(NamedTuple):
    design: Design
    fit: Ridge  # of a single action, whose context is a row of the design
    coefficients: Floats  # a contiguous copy of the fit's
    steep: Floats  # likewise
    means: Floats
    bounds: Floats

    @kernel
    def predict(self, offer: Offer) -> None:
        write_rows(self.design, offer, 0, len(self.design.rows))
        for action in range(len(self.design.rows)):
            self.means[action] = linalg.dot(self.design.rows[action], self.coefficients)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        variance = linalg.quadratic_form(self.fit.inverses[0], self.design.rows[action])
        return math.sqrt(max(variance, 0.0))

    @kernel
    def predict_with_bounds(self, offer: Offer) -> None:
        predict(self, offer)
        for action in range(len(self.design.rows)):
            row = self.design.rows[action]
            variance = linalg.dot(row, self.steep) ** 2 + self.fit.flat[0] * linalg.dot(row, row)
            self.bounds[action] = MARGIN * math.sqrt(variance)

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        write_rows(self.design, offer, action, action + 1)
        row = Offer(self.design.rows[action], offer.action_features, offer.eligible, offer.round)
        learn(self.fit, row, 0, reward, weight)
        for i in range(self.design.size):
            self.coefficients[i] = self.fit.coefficients[0, i, 0]
            self.steep[i] = self.fit.steep[0, i, 0]


def shared_ridge(design: Design, penalty: float, logistic: bool = False) -> SharedRidge:
    actions, columns = design.rows.shape
    fit = ridge(Problem(1, design.size), penalty, intercept=False, logistic=logistic)
    means, bounds = linalg.per_action(2, actions)
    coefficients, steep = linalg.aligned_zeros(2, columns)
    return SharedRidge(design, fit, coefficients, steep, means, bounds)

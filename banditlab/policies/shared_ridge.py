"""One ridge regression for all actions, over their features."""

import math
from typing import NamedTuple

from banditlab.core import linalg
from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.policies.base import Offer, Problem
from banditlab.policies.design import Design, write_rows
from banditlab.policies.model import learn
from banditlab.policies.ridge import ARE_USED, MARGIN, Ridge, ridge


class SharedRidge(NamedTuple):
    design: Design
    fit: Ridge  # of a single action, whose context is a row of the design
    coefficients: Floats  # a contiguous copy of the fit's
    means: Floats

    @kernel
    def predict(self, offer: Offer) -> None:
        write_rows(self.design, offer, 0, len(self.means))
        for action in range(len(self.means)):
            self.means[action] = linalg.dot(self.design.rows[action], self.coefficients)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        variance = linalg.quadratic_form(self.fit.inverses[0], self.design.rows[action])
        return math.sqrt(max(variance, 0.0))

    @kernel
    def width_bound(self, offer: Offer, action: int) -> float:
        row = self.design.rows[action]
        fit, steep = self.fit, 0.0
        fit.status[ARE_USED] = True
        for i in range(len(fit.steep)):
            steep += fit.steep[i, 0] * row[i]
        return MARGIN * math.sqrt(steep * steep + fit.flat[0] * linalg.dot(row, row))

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        write_rows(self.design, offer, action, action + 1)
        row = Offer(self.design.rows[action], offer.action_features, offer.eligible, offer.round)
        learn(self.fit, row, 0, reward, weight)
        for i in range(self.design.size):
            self.coefficients[i] = self.fit.coefficients[i, 0]


def shared_ridge(design: Design, penalty: float, logistic: bool = False) -> SharedRidge:
    actions, columns = design.rows.shape
    fit = ridge(Problem(1, design.size), penalty, intercept=False, logistic=logistic)
    return SharedRidge(design, fit, linalg.aligned_zeros(columns), linalg.aligned_zeros(actions))

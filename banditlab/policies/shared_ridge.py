"""One ridge regression for all actions, over their features."""

import math
from typing import NamedTuple

from banditlab.core import linalg
from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.core.steps import steps
from banditlab.policies.base import Offer, Problem
from banditlab.policies.design import Design, group_of, write_rows
from banditlab.policies.model import learn, predict
from banditlab.policies.ridge import MARGIN, Ridge, ridge


class SharedRidge(NamedTuple):
    design: Design
    fit: Ridge  # its actions are the design's groups, and its context is a row of the design
    means: Floats
    bounds: Floats

    @kernel
    def predict(self, offer: Offer) -> None:
        write_rows(self.design, offer, 0, len(self.design.rows))
        for action in steps(0, len(self.design.rows), 1):
            row, group = self.design.rows[action], group_of(self.design, action)
            self.means[action] = linalg.dot_one(self.fit.coefficients, group, row)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        inverse = self.fit.inverses[group_of(self.design, action)]
        return math.sqrt(max(linalg.quadratic_form(inverse, self.design.rows[action]), 0.0))

    @kernel
    def predict_with_bounds(self, offer: Offer) -> None:
        predict(self, offer)
        for action in steps(0, len(self.design.rows), 1):
            row, group = self.design.rows[action], group_of(self.design, action)
            steep, flat = linalg.dot_one(self.fit.steep, group, row), self.fit.flat[group]
            self.bounds[action] = MARGIN * math.sqrt(steep * steep + flat * linalg.dot(row, row))

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        write_rows(self.design, offer, action, action + 1)
        row = Offer(self.design.rows[action], offer.action_features, offer.eligible, offer.round)
        learn(self.fit, row, group_of(self.design, action), reward, weight)


def shared_ridge(design: Design, penalty: float, logistic: bool = False) -> SharedRidge:
    fit = ridge(Problem(design.groups, design.size), penalty, intercept=False, logistic=logistic)
    means, bounds = linalg.per_action(2, len(design.rows))
    return SharedRidge(design, fit, means, bounds)

"""One ridge regression for all actions, over their features."""

import math
from typing import NamedTuple

from banditlab.core import linalg
from banditlab.core.arrays import Floats
from banditlab.core.compiled import kernel
from banditlab.core.lanes import LANES
from banditlab.core.steps import steps
from banditlab.policies.base import Offer, Problem
from banditlab.policies.design import Design, group_of, write_rows
from banditlab.policies.model import learn, predict
from banditlab.policies.ridge import MARGIN, Ridge, ridge


class SharedRidge(NamedTuple):
    design: Design
    fit: Ridge  # its actions are the design's groups, and its context is a row of the design
    coefficients: Floats  # the fit's, with a row a group
    steep: Floats  # likewise
    means: Floats
    bounds: Floats

    @kernel
    def predict(self, offer: Offer) -> None:
        write_rows(self.design, offer, 0, len(self.design.rows))
        for action in steps(0, len(self.design.rows), 1):
            coefficients = self.coefficients[group_of(self.design, action)]
            self.means[action] = linalg.dot(self.design.rows[action], coefficients)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        inverse = self.fit.inverses[group_of(self.design, action)]
        return math.sqrt(max(linalg.quadratic_form(inverse, self.design.rows[action]), 0.0))

    @kernel
    def predict_with_bounds(self, offer: Offer) -> None:
        predict(self, offer)
        for action in steps(0, len(self.design.rows), 1):
            row, group = self.design.rows[action], group_of(self.design, action)
            steep, flat = linalg.dot(row, self.steep[group]), self.fit.flat[group]
            self.bounds[action] = MARGIN * math.sqrt(steep * steep + flat * linalg.dot(row, row))

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        write_rows(self.design, offer, action, action + 1)
        row = Offer(self.design.rows[action], offer.action_features, offer.eligible, offer.round)
        group = group_of(self.design, action)
        learn(self.fit, row, group, reward, weight)
        for i in steps(0, self.design.size, 1):
            place = group // LANES, i, group % LANES
            self.coefficients[group, i] = self.fit.coefficients[place]
            self.steep[group, i] = self.fit.steep[place]


def shared_ridge(design: Design, penalty: float, logistic: bool = False) -> SharedRidge:
    actions, columns = design.rows.shape
    fit = ridge(Problem(design.groups, design.size), penalty, intercept=False, logistic=logistic)
    coefficients, steep = linalg.aligned_zeros(2, design.groups, columns)
    means, bounds = linalg.per_action(2, actions)
    return SharedRidge(design, fit, coefficients, steep, means, bounds)

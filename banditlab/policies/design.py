"""One row of regressors for each action, for models whose coefficients all actions share."""

from typing import NamedTuple

from banditlab.core.arrays import Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.linalg import aligned_zeros, padded
from banditlab.policies.base import Offer, Problem
from banditlab.policies.ridge import check_room


class Design(NamedTuple):
    """An action's row holds the products of (1, its features) with (1, the context).

    Actions without features are told apart by an indicator each.
    """

    rows: Floats  # padded with zeros
    size: int
    constant: int  # 1 if the action's features are led by a 1
    crossed: int  # how many context features are used


@inlined
def _write_term(design: Design, offer: Offer, action: int, term: int, value: float) -> None:
    start = term * (1 + design.crossed)
    design.rows[action, start] = value
    for i in range(design.crossed):
        design.rows[action, start + 1 + i] = value * offer.context[i]


@kernel
def write_rows(design: Design, offer: Offer, start: int, stop: int) -> None:
    """Bring the rows of the actions from `start` to `stop` up to date."""
    features = offer.action_features
    for action in range(start, stop):
        if design.constant or not features.shape[1]:
            _write_term(design, offer, action, 0 if design.constant else action, 1.0)
        for i in range(features.shape[1]):
            _write_term(design, offer, action, design.constant + i, features[action, i])


def design(problem: Problem, intercept: bool, interactions: bool) -> Design:
    constant = int(intercept and problem.action_features > 0)
    crossed = problem.features * interactions
    size = (constant + (problem.action_features or problem.actions)) * (1 + crossed)
    check_room(size * (3 * size + problem.actions), "Use fewer features, or interactions=false.")
    return Design(aligned_zeros(problem.actions, padded(size)), size, constant, crossed)

"""One row of regressors for each action, for models whose coefficients all actions share."""

from typing import NamedTuple

from banditlab.core.arrays import Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.linalg import aligned_zeros, padded
from banditlab.core.steps import steps
from banditlab.policies.base import Offer, Problem
from banditlab.policies.ridge import check_room


class Design(NamedTuple):
    """An action's row holds the products of (1, its features) with (1, the context).

    Actions without features share nothing: each is a group of its own, with its own coefficients.
    """

    rows: Floats  # padded with zeros
    size: int
    groups: int  # one, or one an action
    constant: int  # 1 if the action's features are led by a 1
    crossed: int  # how many context features are used


@inlined
def group_of(design: Design, action: int) -> int:
    return action if design.groups > 1 else 0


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
    for action in steps(start, stop, 1):
        if design.constant:
            _write_term(design, offer, action, 0, 1.0)
        for i in steps(0, features.shape[1], 1):
            _write_term(design, offer, action, design.constant + i, features[action, i])


def design(problem: Problem, intercept: bool, interactions: bool) -> Design:
    groups = 1 if problem.action_features else problem.actions
    constant = int(intercept or not problem.action_features)
    crossed = problem.features * interactions
    size = (constant + problem.action_features) * (1 + crossed)
    cells = size * (3 * groups * size + problem.actions)
    check_room(cells, "Use fewer features, or interactions=false.")
    return Design(aligned_zeros(problem.actions, padded(size)), size, groups, constant, crossed)

"""Signs that an outside target was fitted on the rows that it is scored on."""

from typing import NamedTuple

import numpy as np

from banditlab.core.errors import counted
from banditlab.estimators.base import Estimate
from banditlab.estimators.candidates import Candidate
from banditlab.estimators.classic import DR
from banditlab.estimators.terms import Terms

SURPRISE = 3  # standard errors
MEMORISED = 0.98  # of the rewarded rows, on which the target picks the logged action
MEND = "Score only later rows with trained_until=, or say fitted_elsewhere=true if it was."


class Leak(NamedTuple):
    message: str
    is_plain: bool  # enough to block a verdict


def find_leak(
    candidate: Candidate, terms: Terms, lift: Estimate, *, has_context: bool
) -> Leak | None:
    rewarded = sum(int(np.count_nonzero(chunk.reward > 0)) for chunk in terms.chunks())
    if (fitted_on := candidate.training_rows) and fitted_on in (len(terms), rewarded):
        return Leak(
            f"The model was fitted on {counted(fitted_on, 'row')}, just as many as this log has "
            f"(or has with a reward), so it seems to have seen them. {MEND}",
            is_plain=True,
        )
    if not (has_context and lift.interval[0] > 0 and _beats_the_model(terms, lift)):
        return None
    (agreeing,) = terms.means(lambda t: (t.chance * (t.reward > 0),))
    return Leak(
        "The target does far better on the logged rows than a model of the other rows expects. "
        f"If it was fitted on this log, the lift is not real. {MEND}",
        # A perfect classifier also matches every rewarded row, but it then earns nearly always.
        is_plain=agreeing * len(terms) >= MEMORISED * rewarded > 0
        and terms.means(lambda t: (t.weight * (t.reward > 0),))[0] < 0.5,
    )


def _beats_the_model(terms: Terms, lift: Estimate) -> bool:
    """Memorised rewards show on their own rows, and not in what the other rows predict."""
    direct, predicted = terms.means(lambda t: (t.direct, t.predicted))
    if direct - predicted >= lift.value / 2:
        return False
    robust = DR().estimate(terms)
    return robust.value - direct > SURPRISE * robust.std_error

"""Signs that an outside target was fitted on the rows that it is scored on."""

from typing import NamedTuple

from banditlab.core.arrays import Floats
from banditlab.core.errors import counted
from banditlab.estimators.base import Estimate
from banditlab.estimators.candidates import Candidate
from banditlab.estimators.classic import DR
from banditlab.estimators.terms import Terms
from banditlab.logs import Log
from banditlab.logs.rows import flagged

SURPRISE = 3  # standard errors
MEMORISED = 0.98  # of the rewarded rows, on which the target picks the logged action
MEND = (
    "Score only later rows with trained_until=, or give fitted_elsewhere=true if it never saw them."
)


class Leak(NamedTuple):
    message: str
    is_plain: bool  # enough to block a verdict


SEEN = Leak(
    "The policy was learned from rows of this log, which flatter it. Use the verdict that learn "
    "gave, or score later rows, with trained_until= or another log.",
    is_plain=True,
)


def find_leak(candidate: Candidate, terms: Terms, lift: Estimate, whole: Log) -> Leak | None:
    """`whole` is the log before any rows were set aside to train another candidate."""
    low, high = terms.extremes(lambda t: t.reward)
    nothing = low if high <= 0 else 0.0  # with costs, to be rewarded is to escape the worst
    rewarded, _ = flagged(len(whole), lambda rows: whole.reward[rows] > nothing)
    if (fitted_on := candidate.training_rows) and fitted_on in (len(whole), rewarded):
        return Leak(
            f"The model was fitted on {counted(fitted_on, 'row')}, just as many as this log has "
            f"(or has with a reward), so it seems to have seen them. {MEND}",
            is_plain=True,
        )
    if lift.interval[0] <= 0:
        return None

    def on_rewarded_rows(t: Terms) -> tuple[Floats, ...]:
        paid = (t.reward > nothing).astype(float)
        return paid, paid * t.chance, paid * t.weight

    logged, agreeing, earning = terms.means(on_rewarded_rows)
    # A perfect classifier also matches every rewarded row, but it then earns nearly always.
    is_memorised = agreeing >= MEMORISED * logged > 0 and earning < 0.5
    if whole.context.shape[1] and _beats_the_model(terms, lift):
        return Leak(
            "The target does far better on the logged rows than a model of the other rows expects. "
            f"If it was fitted on this log, the lift is not real. {MEND}",
            is_plain=is_memorised,
        )
    if is_memorised and not whole.context.shape[1]:
        return Leak(
            f"The target picks the logged action on {agreeing / logged:.0%} of the rewarded rows. "
            f"If it was fitted on this log, the lift is not real. {MEND}",
            is_plain=False,
        )
    return None


def _beats_the_model(terms: Terms, lift: Estimate) -> bool:
    """Memorised rewards show on their own rows, and not in what the other rows predict."""
    direct, predicted = terms.means(lambda t: (t.direct, t.predicted))
    if direct - predicted >= lift.value / 2:
        return False
    robust = DR().estimate(terms)
    return robust.value - direct > SURPRISE * robust.std_error

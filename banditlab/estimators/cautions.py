"""What blocks a verdict, and the warnings that matter."""

from collections.abc import Iterator

import numpy as np

from banditlab.core.arrays import chunks
from banditlab.core.errors import counted, listed
from banditlab.estimators.base import Estimate
from banditlab.estimators.classic import IPS
from banditlab.estimators.diagnostics import Diagnostics
from banditlab.estimators.headline import Inference
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed
from banditlab.logs import Log

MISFIT_LIMIT = 10.83  # a false alarm once in a thousand logs
ROUNDING = 0.005  # a mean weight this near one is explained by rounded propensities
FEW_USERS = 30
FEW_EFFECTIVE_ROWS = 30
DOMINANT_SHARE = 0.25  # of all the weight, in one row
NOTABLE_SHARE = 0.001  # of the target's probability


def about_log(log: Log, inference: Inference, *, estimated: bool) -> Iterator[str]:
    terms = inference.terms
    yield from log.warnings
    if estimated:
        yield (
            "The propensities are estimated, not logged. The answer holds only if the context "
            "has everything that the logging policy looked at."
        )
    low, high = terms.extremes(lambda t: t.reward)
    if low == high:
        yield (
            f"Every reward is {low + 0.0:g}: there is too little data, or the rewards were not "
            "joined to the log."
        )
    if terms.users is not None and terms.units < min(FEW_USERS, len(terms)):
        yield (
            f"The {counted(len(terms), 'row')} come from only {counted(terms.units, 'user')} "
            f"({log.roles.get('user_id', 'user_id')}). Errors are by user, and so are large."
        )


def unsound_weights(inference: Inference) -> str | None:
    """A reason to give no verdict."""
    mean = inference.mean_weight
    if abs(mean - 1) <= ROUNDING or inference.weight_misfit() <= MISFIT_LIMIT:
        return None
    return (
        f"The weights average {mean:.3g}, not 1. The propensities are wrong, rows are missing, "
        "the target picks actions that the logger could not, or it was fitted on these rows."
    )


def about_target(
    log: Log, weighed: Weighed, diagnostics: Diagnostics, inference: Inference, value: Estimate
) -> Iterator[str]:
    terms = weighed.terms
    yield from _about_support(log, weighed, diagnostics)
    total = diagnostics.mean_weight * terms.events
    effective = f"the effective sample size is about {diagnostics.effective_rows:.3g}"
    if diagnostics.effective_rows < FEW_EFFECTIVE_ROWS:
        if diagnostics.largest_weight > max(DOMINANT_SHARE * total, 10):
            yield (
                f"One row decides much of the answer: {log.where(_heaviest_row(terms))} has weight "
                f"{diagnostics.largest_weight:,.6g}, and {effective}."
            )
        else:
            yield f"The sample is small: {effective}."
    elif value.interval[1] - value.interval[0] > _scale(inference, value) > 0:
        yield "The interval is wider than the reward itself, so the value means little."
    if log.reward_range is not None and diagnostics.largest_weight > 10:
        plain = IPS().value(terms)
        low, high = log.reward_range
        if not low - 0.1 * (high - low) <= plain <= high + 0.1 * (high - low):
            yield f"The IPS estimate, {plain:.4g}, is outside the reward range [{low:g}, {high:g}]."


def _scale(inference: Inference, value: Estimate) -> float:
    """How far the rewards are from their floor (or, for costs, their ceiling)."""
    low, high = inference.corners.reward_range
    if low < 0 < high:
        return np.inf
    base = low if low >= 0 else high
    return max(abs(inference.logged_value - base), abs(value.value - base))


def _heaviest_row(terms: Terms) -> int:
    rows = [part.start + int(terms.weight[part].argmax()) for part in chunks(len(terms))]
    return int(rows[terms.weight[rows].argmax()])


def _about_support(log: Log, weighed: Weighed, diagnostics: Diagnostics) -> Iterator[str]:
    terms, never = weighed.terms, weighed.never_logged
    names, verb = listed(log.actions[never], 5), "was" if len(never) == 1 else "were"
    if diagnostics.unsupported >= NOTABLE_SHARE:
        rows = sum(np.count_nonzero(t.whole_weight > t.weight) for t in terms.chunks())
        which = f"{names} {verb} never logged. " if len(never) else ""
        span = "any reward" if log.reward_range else "any reward in the range seen"
        yield (
            f"{which}On {rows:,} of {counted(len(terms), 'row')} ({rows / len(terms):.1%}) the "
            f"target can pick an action that the logger could not: {diagnostics.unsupported:.1%} "
            f"of its choices. The intervals allow {span} there, and more rows will not help."
        )
    elif (
        log.logging_probabilities is None
        and (share := weighed.target_shares[never].sum()) >= NOTABLE_SHARE
    ):
        yield (
            f"{names} {verb} never logged, yet get {share:.1%} of the target's choices. The "
            "weights suggest chance; but if the logger could not pick them, the value is wrong."
        )

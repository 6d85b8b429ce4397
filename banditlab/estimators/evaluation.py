"""From a log and candidates to verdicts."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from banditlab.core.errors import InputError
from banditlab.core.parallel import Progress
from banditlab.estimators import cautions
from banditlab.estimators.base import Estimate, Estimator
from banditlab.estimators.catalogue import STANDARD, Estimators, as_estimators
from banditlab.estimators.confounding import confounded_interval
from banditlab.estimators.diagnostics import diagnose
from banditlab.estimators.headline import Headline, Inference
from banditlab.estimators.leakage import SEEN, find_leak
from banditlab.estimators.preparation import EvaluateOptions, Prepared, prepare
from banditlab.estimators.results import Evaluation, TargetResult, verdict_of
from banditlab.estimators.segments import Segments
from banditlab.estimators.uncertainty.distribution import reward_distribution
from banditlab.estimators.uncertainty.intervals import labels, settle, table_of, tuned_settings
from banditlab.estimators.uncertainty.sequences import confidence_sequence
from banditlab.estimators.weighing import Weighed
from banditlab.logs import Log

POWER = 0.8


def estimate(
    log: Log, target: Any = None, *, estimators: Estimators = STANDARD, **keywords: Any
) -> "pd.Series[float]":
    """Each estimator's value for one target, with no errors, intervals or warnings."""
    options, chosen = EvaluateOptions.from_keywords(keywords), as_estimators(estimators)
    prepared = prepare(log, target, options, use_model=any(e.uses_model for e in chosen))
    if len(prepared.candidates) > 1:
        raise InputError("estimate takes one target; evaluate compares several.")
    _, weighed = next(prepared.weighed())
    values = np.array([e.value(e.terms_of(weighed)) for e in chosen])
    return pd.Series(values, labels(e.name for e in chosen), name="value", copy=False)


def evaluate(
    log: Log,
    target: Any = None,
    *,
    estimators: Estimators = STANDARD,
    progress: Progress | None = None,
    **keywords: Any,
) -> Evaluation:
    """Say whether `target` would have done better than the policy that wrote `log`.

    `target` is probabilities, actions, a fitted model, a policy, or a dict of several by name;
    with none, the log's target columns are used. `keywords` are those of `EvaluateOptions`.
    """
    options, chosen = EvaluateOptions.from_keywords(keywords), as_estimators(estimators)
    prepared = prepare(log, target, options, use_model=True)
    scored, results = prepared.log, {}
    segments = Segments.of(scored, options.segments) if options.segments else None
    for name, weighed in prepared.weighed(progress):
        inference = Inference(weighed.terms)
        results[name] = _judge(name, prepared, weighed, inference, chosen, segments, options)
    estimated = options.estimate_propensity
    return Evaluation(
        targets=results,
        logged_value=inference.logged_value,
        level=options.level,
        rows=len(scored),
        rows_read=log.rows_read,
        context=list(log.context.columns),
        left_out=list(log.left_out),
        segment_column=options.segments,
        estimated_propensities=estimated,
        reward_is_cost=log.reward_is_cost,
        notes=[*log.notes, *prepared.notes],
        log_warnings=list(cautions.about_log(scored, inference, estimated=estimated)),
    )


def _judge(
    name: str,
    prepared: Prepared,
    weighed: Weighed,
    inference: Inference,
    estimators: tuple[Estimator, ...],
    segments: Segments | None,
    options: EvaluateOptions,
) -> TargetResult:
    terms, candidate = weighed.terms, prepared.candidates[name]
    level = 1 - (1 - options.level) / len(prepared.candidates)  # Bonferroni, against the luckiest
    value, lift = inference.value(level), inference.lift(level)
    diagnostics = diagnose(prepared.weigher, weighed)

    leak = None
    if candidate.is_outside and options.trained_until is None and not options.fitted_elsewhere:
        leak = find_leak(candidate, terms, lift, prepared.whole)
    if candidate.saw_rows and not options.fitted_elsewhere:
        leak = SEEN
    unsound = cautions.unsound_weights(inference)
    blocked_by = leak.message if leak and leak.is_plain else unsound
    warnings = [text for text in (leak and leak.message, unsound) if text]
    warnings += cautions.about_target(prepared.log, weighed, diagnostics, inference, value)
    table = None
    if segments:
        table = segments.table(terms, level, blocked=blocked_by is not None)
        warnings += [] if unsound else segments.unsound(table)
        warnings += segments.reversals(table, terms, lift.value)

    low, high = inference.corners.reward_range
    sought = options.worthwhile_lift or abs(lift.value)
    lasting = diagnostics.unsupported * (high - low) / 2
    detectable, rows_needed = _outlook(lift, lasting, sought, level, len(terms))
    estimates = {"headline": value}
    tuned: dict[str, dict[str, float]] = {}
    for estimator in (e for e in estimators if e != Headline()):
        own = estimator.terms_of(weighed)
        estimates[estimator.name] = settle(estimator, own, level, options.intervals, options.seed)
        tuned |= tuned_settings(estimator, estimator.tuned(own))
    quantiles = distribution = None
    if options.quantiles:
        quantiles, distribution = reward_distribution(terms, options.quantiles, level)
    odds = options.confounder_odds
    return TargetResult(
        name=name,
        value=value.value,
        interval=value.interval,
        lift=lift.value,
        lift_interval=lift.interval,
        verdict="cannot_tell" if blocked_by else verdict_of(lift.interval),
        blocked_by=blocked_by,
        detectable_lift=detectable,
        sought_lift=sought,
        rows_needed=None if blocked_by else rows_needed,
        warnings=warnings,
        estimates=table_of(estimates, with_intervals=options.intervals is not None),
        segments=table,
        diagnostics=diagnostics,
        tuned=tuned,
        quantiles=quantiles,
        distribution=distribution,
        sequence=confidence_sequence(prepared.log, terms, level) if options.sequence else None,
        confounded_interval=confounded_interval(terms, value.interval, odds) if odds else None,
    )


def _outlook(
    lift: Estimate, lasting: float, sought: float, level: float, rows: int
) -> tuple[float, int | None]:
    """The lift that these rows could reveal, and the rows that would reveal `sought`.

    `lasting` is the part of the interval's half-width that missing support keeps open for good.
    """
    half_width = (lift.interval[1] - lift.interval[0]) / 2
    shrinking = max(half_width - lasting, 0.0) * float(1 + ndtri(POWER) / ndtri((1 + level) / 2))
    if sought <= lasting + 1e-6 * shrinking or not math.isfinite(shrinking):
        return lasting + shrinking, None
    needed = max(rows * (shrinking / (sought - lasting)) ** 2, 1)
    return lasting + shrinking, math.ceil(float(f"{needed:.2g}"))

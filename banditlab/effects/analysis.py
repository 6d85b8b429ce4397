"""From a table and a question to an effect, with its checks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError, counted
from banditlab.core.parallel import Progress, one_blas_thread
from banditlab.effects import diagnostics, refuting
from banditlab.effects.adjustment import Naive
from banditlab.effects.base import ADJUSTMENT, EXPERIMENT, Design, EffectEstimator
from banditlab.effects.catalogue import as_estimators, default_estimator, design_of
from banditlab.effects.comparison import Comparison, Problem
from banditlab.effects.graph import with_graph
from banditlab.effects.nuisance import check_model
from banditlab.effects.options import EffectOptions
from banditlab.effects.prior import Prior
from banditlab.effects.randomised import sample_ratio
from banditlab.effects.reading import read_sample
from banditlab.effects.results import Check, Contrast, Effect, Estimate
from banditlab.effects.sample import Sample
from banditlab.effects.stretching import allow_for_few_events, usual_value
from banditlab.logs import read_table

LEAST_ROWS = 2  # of each action
FEW_EVENTS = 5
FEW_ROWS = 30


def effect(
    data: Any,
    *,
    estimators: Sequence[EffectEstimator | str] | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Effect:
    """Say what a treatment did to an outcome.

    `data` is a path, a glob or a DataFrame, and `keywords` are those of `EffectOptions`. The first
    of `estimators` gives the answer; with none, the roles that were named choose one.
    """
    options, chosen = EffectOptions.from_keywords(keywords), as_estimators(estimators)
    for key in ("outcome_model", "treatment_model"):
        check_model(key, getattr(options, key))
    prior = None if options.past_experiments is None else Prior.read(options.past_experiments)
    table, notes = read_table(data, **options.spelling), list[str]()
    if options.graph is not None:
        options, notes = with_graph(table, options)
        if options.instruments and any(e.design is ADJUSTMENT for e in chosen[:1]):
            raise InputError(
                f"By the graph the effect is not identified by adjustment, which "
                f"{chosen[0].name} needs. {notes[0]} Use estimators=[two_stage]."
            )
    design = design_of(chosen, options)
    if design is EXPERIMENT and not options.randomised:
        options = replace(options, randomised=True)
    sample = read_sample(table, options, design)
    if not chosen:
        chosen = [default_estimator(design, sample, options)]
        design = design if design is EXPERIMENT else chosen[0].design
    shown = _with_baseline(chosen, design)
    lead = next((e for e in chosen if not isinstance(e, Naive)), chosen[0])
    sample = lead.prepared(sample, options)

    compares = design in (ADJUSTMENT, EXPERIMENT)
    arms = range(1, len(sample.arms)) if compares and sample.arms else range(1, 2)
    # Bonferroni, against the luckiest action.
    problem = Problem(sample, options, 1 - (1 - options.level) / len(arms))
    contrasts = {}
    with one_blas_thread():
        for arm in arms:
            contrast = _contrast(Comparison(problem, arm), design, shown, lead, prior)
            contrasts[contrast.name] = contrast
            if progress:
                progress(arm / len(arms))
    used = {*sample.roles.values(), *sample.covariates, *sample.instruments}
    estimates = [e for contrast in contrasts.values() for e in contrast.by_estimator.values()]
    return Effect(
        contrasts=contrasts,
        design=design.name,
        assumptions=list(design.assumptions),
        roles=sample.roles,
        control=sample.arms[0] if sample.arms else None,
        covariates=list(sample.covariates.columns),
        instruments=list(sample.instruments.columns),
        left_out=[name for name in table.names if name not in used],
        rows=len(sample),
        rows_read=len(table),
        level=options.level,
        arms=_arms(sample) if compares and sample.arms else None,
        notes=[*sample.notes, *notes, *dict.fromkeys(n for e in estimates for n in e.notes)],
        table_warnings=[*sample.warnings, *_cautions(sample, options, design, lead)],
    )


def _with_baseline(chosen: list[EffectEstimator], design: Design) -> list[EffectEstimator]:
    has_one = any(estimator.name == Naive().name for estimator in chosen)
    return chosen if has_one or not design.has_baseline else [*chosen, Naive()]


def _run(estimator: EffectEstimator, comparison: Comparison, design: Design) -> Estimate:
    sample = comparison.sample
    if not sample.arms and not estimator.takes_amounts:
        raise InputError(
            f"{estimator.name} compares actions, but {sample.roles['treatment']!r} is read as an "
            "amount. Use estimators=[partially_linear], or give treatment_kind=actions."
        )
    if sample.arms and design.treatment == "actions":
        if (count := int(sample.counts.min())) < LEAST_ROWS:
            raise InputError(
                f"{sample.roles['treatment']} = {sample.arms[sample.counts.argmin()]} has "
                f"{counted(count, 'row')}; a comparison needs at least {LEAST_ROWS}."
            )
        return allow_for_few_events(estimator.estimate(comparison), comparison)
    return estimator.estimate(comparison)


def _contrast(
    comparison: Comparison,
    design: Design,
    estimators: list[EffectEstimator],
    lead: EffectEstimator,
    prior: Prior | None,
) -> Contrast:
    sample, options, level = comparison.sample, comparison.options, comparison.level
    estimates = {}
    for estimator in estimators:
        try:
            estimates[estimator.name] = _run(estimator, comparison, design)
        except InputError:
            if estimator is lead or not isinstance(estimator, Naive):
                raise  # whereas a baseline that has no error, as with one treated unit, is left out
    if (answer := estimates[lead.name]).std_error == 0:
        warning = "The rows that decide the answer show no noise, so the interval means nothing."
        answer = estimates[lead.name] = replace(answer, warnings=(*answer.warnings, warning))

    def rerun(altered: Sample, options: EffectOptions = options) -> Estimate:
        return _run(lead, Comparison(Problem(altered, options, level, is_check=True)), design)

    checks = [check for estimate in estimates.values() for check in estimate.checks]
    exhibits = [exhibit for estimate in estimates.values() for exhibit in estimate.exhibits]
    found, sensitivity = [], None
    if design is EXPERIMENT and sample.arms:
        checks.append(sample_ratio(sample, options.shares))
    if design in (ADJUSTMENT, EXPERIMENT) and sample.arms and sample.features.shape[1]:
        try:
            found += [diagnostics.overlap(comparison)] if design is ADJUSTMENT else []
            found.append(diagnostics.balance(comparison))
        except InputError as error:  # the estimators asked for needed no overlap
            checks.append(Check("overlap", False, str(error).splitlines()[0]))
    if design is ADJUSTMENT and answer.bias_scale > 0:
        check, exhibit, sensitivity = diagnostics.sensitivity(comparison, answer)
        found.append((check, exhibit))
    elif options.confounder_strength:
        raise InputError(
            "confounder_strength= needs data that were not randomised, and one of aipw, "
            "partially_linear, regression or double_selection first among the estimators."
        )
    if "segments" in sample.groups:
        found.append(refuting.by_segment(comparison, partial(_run, lead, design=design)))
    checks += [check for check, _ in found]
    pair = sample.pair(comparison.arm) if design.treatment == "actions" else sample
    checks += refuting.negative_controls(pair, rerun)
    if options.refute and design in (ADJUSTMENT, EXPERIMENT):
        # Two folds take a quarter of the time of five, and these refits need no precision.
        quick = (
            options
            if options.folds in (1, sample.roles.get("folds"))
            else replace(options, folds=2)
        )
        checks += refuting.refutations(pair, partial(rerun, options=quick), options.seed)
    if prior:
        checks.append(prior.check(answer.value, answer.std_error))
    tables = {e.name: e.table for e in reversed([*exhibits, *(exhibit for _, exhibit in found)])}
    is_action = sample.arms and design.treatment != "items"
    return Contrast(
        name=sample.arms[comparison.arm] if is_action else sample.roles.get("treatment", "treated"),
        subject=lead.subject(comparison),
        by_estimator=estimates,
        lead=lead.name,
        checks=list(dict.fromkeys(checks)),
        tables=dict(reversed(tables.items())),
        sensitivity=sensitivity,
        posterior=prior.posterior(answer.value, answer.std_error, level) if prior else None,
    )


def _arms(sample: Sample) -> pd.DataFrame:
    """Raw means, with errors that take rows as independent."""
    outcomes = (sample.outcome.compress(sample.treatment == at) for at in range(len(sample.arms)))
    means, spreads = np.array([(own.mean(), own.std(ddof=1)) for own in outcomes]).T
    table = {"rows": sample.counts, "mean": means, "std_error": spreads / np.sqrt(sample.counts)}
    return pd.DataFrame(table, pd.Index(sample.arms, name="action"))


def _few_events(sample: Sample) -> Iterator[str]:
    if (usual := usual_value(sample.outcome)) is None:
        return
    arms = sample.treatment.compress(sample.outcome != usual).astype(int)
    if (events := np.bincount(arms, minlength=len(sample.arms))).min() < FEW_EVENTS:
        yield (
            f"{sample.roles['outcome']} is other than {usual:g} in only "
            f"{counted(int(events.min()), 'row')} with {sample.roles['treatment']} = "
            f"{sample.arms[int(events.argmin())]}: too few for the interval to be trusted."
        )


def _cautions(
    sample: Sample, options: EffectOptions, design: Design, lead: EffectEstimator
) -> list[str]:
    cautions = []
    is_unadjusted = isinstance(lead, Naive) or not sample.covariates.shape[1]
    if design is ADJUSTMENT and is_unadjusted and options.graph is None:
        cautions.append(
            "Nothing is adjusted for, so this is an effect only if the treatment was randomised. "
            "If it was, give randomised=true; if not, name covariates=[...]."
        )
    if design.treatment == "actions" and sample.arms:
        cautions += _few_events(sample)
        fewest = int(sample.counts.min())
        if design is ADJUSTMENT and not is_unadjusted and fewest < FEW_ROWS:
            cautions.append(
                f"One action has only {fewest} rows, from which a model learns little. Bias may "
                "remain that the interval does not show."
            )
    return cautions

"""Estimate again on altered data, where the right answer is known."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError
from banditlab.core.parallel import stream
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, p_value
from banditlab.effects.results import ALARM, Check, Estimate, Exhibit
from banditlab.effects.sample import Sample

Rerun = Callable[[Sample], Estimate]
MOST_ROWS = 20_000  # that a refutation refits on


def _attempt(name: str, test: Callable[[], tuple[float, str]], meaning: str) -> Check:
    try:
        p, finding = test()
    except InputError as error:
        return Check(name, None, f"Could not be run: {str(error).splitlines()[0]}")
    if p < ALARM:
        return Check(name, False, f"Failed the {name.replace('_', ' ')} check. {finding} {meaning}")
    return Check(name, True, finding)


def _should_be_zero(estimate: Estimate, what: str) -> tuple[float, str]:
    p = p_value(estimate.value, Spread(estimate.std_error, estimate.dof))
    return p, f"{what} gives {estimate.value:.3g}, where 0 is right (p = {p:.2g})."


def _units(sample: Sample) -> Ints:
    return np.arange(len(sample)) if sample.clusters is None else sample.clusters


def _unit_treatments(sample: Sample) -> Floats | None:
    """Each unit's treatment, unless it varies within some."""
    units = _units(sample)
    of_unit = np.zeros(units.max() + 1)
    of_unit[units] = sample.treatment
    return of_unit if np.array_equal(of_unit[units], sample.treatment) else None


def refutations(sample: Sample, rerun: Rerun, seed: int) -> Iterator[Check]:
    """Tests of the estimator and its interval. None of them can reveal a hidden confounder."""
    rng, whole = stream(seed, 3), len(sample)
    if whole > MOST_ROWS:
        units = _units(sample)
        count = max(int((units.max() + 1) * MOST_ROWS / whole), 50)
        sample = sample.take(np.flatnonzero(rng.permutation(units.max() + 1)[units] < count))

    def placebo() -> tuple[float, str]:
        of_unit = _unit_treatments(sample)
        shuffled = rng.permutation(sample.treatment if of_unit is None else of_unit)
        treatment = shuffled if of_unit is None else shuffled[_units(sample)]
        return _should_be_zero(rerun(replace(sample, treatment=treatment)), "A shuffled treatment")

    def common_cause() -> tuple[float, str]:
        before = rerun(sample)
        noise = rng.integers(4, size=len(sample)) * 1.0
        after = rerun(replace(sample, covariates=sample.covariates.assign(**{"(noise)": noise})))
        spread = Spread(math.sqrt(2) * before.std_error, before.dof)
        finding = (
            f"A random covariate moves the estimate from {before.value:.3g} to {after.value:.3g}."
        )
        return p_value(after.value - before.value, spread), finding

    def subsets() -> tuple[float, str]:
        units, of_unit = _units(sample), _unit_treatments(sample)
        arms = np.zeros(units.max() + 1) if of_unit is None or not sample.arms else of_unit
        early = pd.Series(np.arange(len(arms))).groupby(arms).rank(pct=True).to_numpy() <= 0.5
        first, last = (rerun(sample.take(np.flatnonzero(h[units]))) for h in (early, ~early))
        spread = Spread(math.hypot(first.std_error, last.std_error), min(first.dof, last.dof))
        p = p_value(first.value - last.value, spread)
        return (
            p,
            f"The table's two halves give {first.value:.3g} and {last.value:.3g} (p = {p:.2g}).",
        )

    yield _attempt("placebo_treatment", placebo, "The estimator finds effects that are not there.")
    if sample.covariates.shape[1]:
        yield _attempt("random_common_cause", common_cause, "The estimator is unstable.")
    meaning = (
        "The effect drifts, nearby rows are dependent (give cluster=), or the table is sorted."
    )
    yield _attempt("subsets", subsets, meaning)


def negative_controls(sample: Sample, rerun: Rerun) -> Iterator[Check]:
    """Columns that the user knows to have no causal link. These can reveal a confounder."""
    meaning = "Something that was not adjusted for is at work."

    def outcome() -> tuple[float, str]:
        found = rerun(replace(sample, outcome=sample.numbers["placebo_outcome"]))
        return _should_be_zero(found, f"The outcome {sample.roles['placebo_outcome']}")

    def treatment() -> tuple[float, str]:
        values, name = sample.numbers["placebo_treatment"], sample.roles["placebo_treatment"]
        if sample.arms and not np.isin(values, (0, 1)).all():
            raise InputError(f"{name!r} must hold 0 and 1.")
        # The real treatment is held fixed, or the placebo would borrow its effect.
        real = pd.Categorical(sample.treatment) if sample.arms else sample.treatment
        covariates = sample.covariates.assign(**{sample.roles["treatment"]: real})
        arms = ["0", "1"] if sample.arms else []
        found = rerun(replace(sample, treatment=values, arms=arms, covariates=covariates))
        return _should_be_zero(found, f"The treatment {name}")

    if "placebo_outcome" in sample.numbers:
        yield _attempt("placebo_outcome", outcome, meaning)
    if "placebo_treatment" in sample.numbers:
        yield _attempt("named_placebo_treatment", treatment, meaning)


def by_segment(
    comparison: Comparison, run: Callable[[Comparison], Estimate]
) -> tuple[Check, Exhibit]:
    """The effect in each segment, and whether they differ."""
    column, level = comparison.sample.roles["segments"], comparison.level
    rows: list[tuple[object, ...]] = []
    for name, problem in comparison.problem.segments.items():
        size = len(problem.sample)
        try:
            found = run(Comparison(problem, comparison.arm))
            rows.append((name, size, found.value, found.std_error, *found.interval, ""))
        except InputError as error:
            rows.append((name, size, *[math.nan] * 4, str(error).splitlines()[0]))
    names = ["segment", "rows", "value", "std_error", "value_low", "value_high", "problem"]
    table = pd.DataFrame(rows, columns=names)
    known = table[table["std_error"] > 0]
    finding = f"Too few segments of {column} could be estimated to compare them."
    if len(known) > 1:
        precision = known["std_error"] ** -2
        gaps = known["value"] - np.average(known["value"], weights=precision)
        p = float(chdtrc(len(known) - 1, gaps**2 @ precision))
        verdict = "differs" if p < 1 - level else "is not shown to differ"
        finding = f"The effect {verdict} among {len(known)} segments of {column} (p = {p:.2g})."
    return Check("segments", None, finding), Exhibit("segments", table)

"""The estimators by name, and which one a question gets if it names none."""

from collections.abc import Sequence

import numpy as np

from banditlab.core.errors import InputError, listed
from banditlab.core.settings import looked_up, refuse_repeated_names
from banditlab.effects.adjustment import AIPW, Naive, PartiallyLinear, Regression, Weighting
from banditlab.effects.base import ADJUSTMENT, EXPERIMENT, Design, EffectEstimator
from banditlab.effects.choice import MultinomialLogit, NestedLogit
from banditlab.effects.group_time import DiD
from banditlab.effects.instruments import LATE, LassoIV, TwoStage
from banditlab.effects.matching import Matching
from banditlab.effects.options import EffectOptions
from banditlab.effects.panels import FixedEffects, first_periods, from_start
from banditlab.effects.randomised import CUPED, MLAdjusted
from banditlab.effects.sample import Sample
from banditlab.effects.selection import DoubleSelection, ResidualBalancing
from banditlab.effects.split_door import SplitDoor
from banditlab.effects.strata import Exact, Stratification
from banditlab.effects.synthetic import SyntheticControl
from banditlab.effects.thresholds import Discontinuity, TieBreaker
from banditlab.effects.time_series import LEAST_PERIODS, StructuralTimeSeries

ESTIMATORS = {
    estimator.name: estimator
    for estimator in (
        *(Naive(), Exact(), Regression(), Matching(), Stratification(), Weighting(), AIPW()),
        *(PartiallyLinear(), DoubleSelection(), ResidualBalancing(), CUPED(), MLAdjusted()),
        *(TwoStage(), LATE(), LassoIV(), Discontinuity(), TieBreaker(), DiD(), FixedEffects()),
        *(SyntheticControl(), StructuralTimeSeries(), SplitDoor()),
        *(MultinomialLogit(), NestedLogit()),
    )
}
# The first of these options that is given chooses the design, by way of its usual estimator.
SIGNS = {
    "instruments": "two_stage",
    "running": "discontinuity",
    "cutoff": "discontinuity",
    "direct": "split_door",
    "nests": "nested_logit",
    "price": "multinomial_logit",
    "remove": "multinomial_logit",
    "randomised": "ml_adjusted",
    "shares": "ml_adjusted",
    "time": "did",
    "start": "did",
}


def as_estimators(given: Sequence[EffectEstimator | str] | None) -> list[EffectEstimator]:
    chosen = looked_up(given or (), ESTIMATORS, EffectEstimator, "an estimator of effects")
    if chosen:
        refuse_repeated_names(chosen, "estimators")
    return chosen


def _is_given(options: EffectOptions, key: str) -> bool:
    value, default = getattr(options, key), getattr(EffectOptions, key)
    return value is not None if default is None else value != default


def _usual(options: EffectOptions) -> EffectEstimator:
    name = next((name for key, name in SIGNS.items() if _is_given(options, key)), "aipw")
    is_one_series = name == "did" and not options.unit and not (options.treatment and options.start)
    return ESTIMATORS["structural_time_series" if is_one_series else name]


def design_of(chosen: list[EffectEstimator], options: EffectOptions) -> Design:
    """The one design that the estimators and options belong to."""
    usual = _usual(options).design
    designs = {e.design: e.name for e in chosen if not isinstance(e, Naive)} or {usual: ""}
    if ADJUSTMENT in designs and EXPERIMENT in (*designs, usual):  # what adjusts serves both
        designs[EXPERIMENT] = designs.pop(ADJUSTMENT)
    if len(designs) > 1:
        raise InputError(
            f"{listed(designs.values())} rest on different assumptions. Run them one at a time."
        )
    (design,) = designs
    own = (*design.needs, *design.may_have, *design.options)
    for estimator in ESTIMATORS.values():
        other = estimator.design
        for key in {*other.needs, *other.may_have, *other.options} - {*own, "unit"}:
            if _is_given(options, key) and getattr(options, key) != ():
                raise InputError(
                    f"{key}= has no part in the {design.name} design. Leave it out, or choose an "
                    f"estimator that uses it, such as {SIGNS.get(key, estimator.name)}."
                )
    return design


def default_estimator(design: Design, sample: Sample, options: EffectOptions) -> EffectEstimator:
    if design in (ADJUSTMENT, EXPERIMENT):
        if not sample.features.shape[1]:
            return Naive()
        if not sample.arms:
            return PartiallyLinear()
    if (
        "time" in design.needs
        and "direct" not in sample.roles
        and {"unit", "treatment"} <= {*sample.roles}
    ):
        marked = from_start(sample, options)
        first, lasts = first_periods(marked, sample.codes("unit"))
        if not sample.arms:
            return FixedEffects()
        is_alone = np.sum(first < len(sample.groups["time"].categories)) == 1
        if is_alone and lasts and len(first) > 3 and first.min() >= LEAST_PERIODS:
            return DiD() if sample.covariates.shape[1] else SyntheticControl()
        return DiD()
    return _usual(options)

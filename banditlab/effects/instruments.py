"""Instruments: something as good as random moved the treatment, and nothing else."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.special import chdtrc

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, listed
from banditlab.core.features import Encoder
from banditlab.core.regression import Moments, independent
from banditlab.effects.base import NO_SPILLOVER, Design, EffectEstimator
from banditlab.effects.comparison import Comparison, Problem
from banditlab.effects.inference import Spread, joint_p_value, spread_of
from banditlab.effects.least_squares import Errors, LeastSquares, is_explained, residual_of, span
from banditlab.effects.pictures import band_means
from banditlab.effects.ratios import EVERYTHING, ratio_interval, strength_checks
from banditlab.effects.results import ALARM, Check, Estimate, Exhibit
from banditlab.effects.selection import plug_in_lasso

INSTRUMENTS = Design(
    "instruments",
    (
        "The instruments are as good as random, given the covariates.",
        "They reach the outcome only through the treatment.",
        "They push no unit's treatment the opposite way to the others'.",
        NO_SPILLOVER,
    ),
    options=("instruments", "covariates", "trim", "clip"),
)
COPY = 0.99  # of the treatment's variance
MOST_INSTRUMENTS = 500


def _estimand(comparison: Comparison) -> str:
    return f"the average {comparison.subject}, among those whose treatment the instruments change"


def _instruments(comparison: Comparison) -> tuple[Floats, list[str]]:
    table = comparison.sample.instruments
    if not table.shape[1]:
        raise InputError("Name what moved the treatment with instruments=[...].")
    encoder = Encoder.fit(table)
    return encoder.transform(table), encoder.names


def _copies(push: Floats, dose: Floats) -> tuple[str, ...]:
    """A warning if `push`, the part of `dose` that the instruments explain, is nearly all of it."""
    (pushed, shared), (_, whole) = Moments.of(push, dose).gram
    if shared**2 < COPY * pushed * whole:
        return ()
    return (
        "The instruments all but copy the treatment, so this is the plain regression and removes "
        "no confounding. It is an effect only if the treatment itself was as good as random.",
    )


def _first_stage(push: Floats, dose: Floats, outcome: Floats) -> Exhibit:
    """Mean treatment and outcome, in bands of what the instruments predict."""
    means = band_means(push, {"treatment": dose, "outcome": outcome}, tie=1e-9 * push.std())
    return Exhibit("first_stage", pd.DataFrame(means))


def _two_stage(
    comparison: Comparison, instruments: Floats, controls: Floats, errors: Errors | None
) -> Estimate:
    sample, clusters = comparison.sample, comparison.clusters
    dose, outcome, basis = sample.treatment, sample.outcome, span(controls)
    partial = residual_of(instruments, basis)
    own = np.flatnonzero(
        [not is_explained(*pair) for pair in zip(partial.T, instruments.T, strict=True)]
    )
    instruments = instruments[:, own[independent(partial[:, own])]]
    if not (count := instruments.shape[1]):
        raise InputError(
            f"The instruments ({listed(sample.instruments)}) are constant, or exact combinations "
            "of the covariates, so they move nothing. Take them out of covariates=."
        )
    if is_explained(surprise := residual_of(dose, basis), dose):
        raise InputError("The treatment is an exact combination of the covariates.")
    if count > MOST_INSTRUMENTS:
        raise InputError(
            f"two_stage takes at most {MOST_INSTRUMENTS} instruments, not {count:,}. Use lasso_iv."
        )
    first = LeastSquares(
        instruments, controls, clusters, errors or ("HC2" if count == 1 else "HC3")
    )
    (on_outcome, left), (on_dose, unmoved) = first.fit(outcome), first.fit(dose)
    if is_explained(push := first.partial @ on_dose, dose):
        checks = list(strength_checks(0.0, EVERYTHING, "the instruments"))
        return Estimate(math.nan, math.nan, EVERYTHING, _estimand(comparison), checks=tuple(checks))
    value = float(push @ outcome / (push @ push))
    residual = residual_of(outcome - value * dose, basis)
    spread = LeastSquares(push, controls, clusters, errors or "HC1").spread(residual)

    covariance, dof = first.covariance(left, unmoved), min(map(first.dof, range(min(count, 20))))
    effects = np.append(on_outcome, on_dose)
    interval = ratio_interval(effects, covariance, dof, comparison.level, value, spread.std_error)
    if count > 1:  # the test is centred on another estimator, which may lie to one side
        interval = min(interval[0], value), max(interval[1], value)
    strength = math.inf
    if not is_explained(unmoved, dose):
        strength = float(on_dose @ np.linalg.pinv(covariance[count:, count:]) @ on_dose / count)
    checks = list(strength_checks(strength, interval, "the instruments"))
    found = comparison.conclude(value, spread, _estimand(comparison))
    details: dict[str, Any] = {"first_stage_f": strength, "wald_interval": found.interval}
    if count > 1 and math.isfinite(strength) and not is_explained(residual, outcome):
        check, more = _overidentification(first, residual, surprise, value, dof)
        checks.append(check)
        details |= more
    adjusted = surprise + dose.mean(), residual + value * surprise + outcome.mean()
    exhibits = (_first_stage(push, *adjusted),)
    return replace(
        found,
        interval=interval,
        details=details,
        checks=tuple(checks),
        exhibits=exhibits,
        warnings=_copies(push, surprise),
    )


def _overidentification(
    first: LeastSquares, residual: Floats, surprise: Floats, value: float, dof: float
) -> tuple[Check, dict[str, float]]:
    """Whether the instruments agree: Hansen's J, at the LIML estimate, which weakness spares."""
    both, count = np.array([residual, surprise]).T, first.partial.shape[1]
    slopes, left = first.fit(both)
    roots, vectors = eigh(both.T @ both, left.T @ left)
    shift = -vectors[1, 0] / vectors[0, 0]
    gaps, unexplained = slopes @ (1, -shift), left @ (1, -shift)
    others = np.linalg.svd(slopes.T[1:])[2][1:]  # what no effect could explain
    covariance = others @ first.covariance(unexplained) @ others.T
    p = joint_p_value(others @ gaps, covariance, dof)
    sargan = len(residual) * (1 - left[:, 0] @ left[:, 0] / (residual @ residual))
    finding = f"The instruments agree with one another (p = {p:.2g})."
    if p < ALARM:
        finding = (
            f"The instruments disagree (p = {p:.2g}): one reaches the outcome some other way, or "
            "the effect differs among those whom each moves."
        )
    details = {
        "overidentification_p": p,
        "sargan": float(sargan),
        "sargan_p": float(chdtrc(count - 1, sargan)),
        "liml": float(value + shift),
        "liml_kappa": float(roots[0]),
    }
    return Check("overidentification", None if math.isnan(p) else p >= ALARM, finding), details


@dataclass(frozen=True)
class TwoStage(EffectEstimator):
    """Two-stage least squares, which for one 0/1 instrument is Wald's ratio.

    By default the standard error is HC1, and the interval holds under weak instruments.
    """

    design: ClassVar[Design] = INSTRUMENTS
    takes_amounts: ClassVar[bool] = True
    errors: Errors | None = None

    def estimate(self, comparison: Comparison) -> Estimate:
        instruments, _ = _instruments(comparison)
        return _two_stage(comparison, instruments, comparison.sample.features, self.errors)


@dataclass(frozen=True)
class LATE(EffectEstimator):
    """The ratio of a two-valued instrument's AIPW effects on the outcome and on the treatment."""

    design: ClassVar[Design] = INSTRUMENTS
    takes_amounts: ClassVar[bool] = True

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, (instruments, _) = comparison.sample, _instruments(comparison)
        if sample.instruments.shape[1] != 1 or sample.instruments.iloc[:, 0].nunique() != 2:
            raise InputError("late needs one instrument with two values. Use two_stage.")
        offered = (instruments[:, -1] == instruments[:, -1].max()) * 1
        roles = sample.roles | {"treatment": str(sample.instruments.columns[0])}
        offer = replace(sample, treatment=offered * 1.0, arms=["0", "1"], roles=roles)
        of_offer = Comparison(Problem(offer, comparison.options, comparison.level))
        weights, share = of_offer.weights, of_offer.kept / of_offer.kept.sum()
        scores = []
        for key, values in (
            ("outcome_model", sample.outcome),
            ("treatment_model", sample.treatment),
        ):
            is_chance = key == "treatment_model" and bool(sample.arms)
            predicted = of_offer.problem.fitter.predict_by_group(
                key, values, offered, is_chance=is_chance
            )
            residual = values - np.where(offered, predicted[:, 1], predicted[:, 0])
            scores.append(share * (predicted[:, 1] - predicted[:, 0]) + weights * residual)
        effects = np.sum(scores, axis=1)
        on_outcome, on_dose = scores - np.outer(effects, share)

        def spread(influence: Floats) -> Spread:
            return spread_of(influence, weights, sample.clusters)

        if effects[1] == 0:
            raise InputError("The instrument does not move the treatment at all.")
        value, errors = effects[0] / effects[1], (spread(on_outcome), spread(on_dose))
        variances = [error.std_error**2 for error in errors]
        cross = (spread(on_outcome + on_dose).std_error ** 2 - sum(variances)) / 2
        covariance = np.array([[variances[0], cross], [cross, variances[1]]])
        found = comparison.conclude(
            value, spread((on_outcome - value * on_dose) / effects[1]), _estimand(comparison)
        )
        interval = ratio_interval(effects, covariance, found.dof, comparison.level, value, 1)
        strength = float(effects[1] ** 2 / variances[1]) if variances[1] else math.inf
        trimmed = int((~of_offer.kept).sum())
        warning = (
            f"late trimmed {trimmed:,} rows in which the covariates all but fix the instrument."
        )
        return replace(
            found,
            interval=interval,
            estimand=found.estimand + f", less {trimmed:,} trimmed rows" * (trimmed > 0),
            details={"first_stage": float(effects[1]), "first_stage_f": strength},
            checks=tuple(strength_checks(strength, interval, "the instrument")),
            exhibits=(_first_stage(offered * 1.0, sample.treatment, sample.outcome),),
            warnings=(warning,) * (trimmed > 0) + _copies(offered * 1.0, sample.treatment),
        )


@dataclass(frozen=True)
class LassoIV(EffectEstimator):
    """One instrument made by a lasso from many (Chernozhukov, Hansen and Spindler 2015).

    Its interval needs a few of them to be strong.
    """

    design: ClassVar[Design] = INSTRUMENTS
    takes_amounts: ClassVar[bool] = True
    select_covariates: bool = True  # false keeps them all
    errors: Errors = "HC1"

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, (instruments, names) = comparison.sample, _instruments(comparison)
        dose, outcome, controls = sample.treatment, sample.outcome, sample.features
        chosen, unmoved = plug_in_lasso(np.hstack([instruments, controls]), dose)
        if not (selected := [names[at] for at in chosen if at < len(names)]):
            raise InputError(
                f"The lasso finds none of the {len(names):,} instruments strong enough to use. "
                "two_stage gives an interval that holds when they are weak."
            )
        push = dose - unmoved
        if self.select_covariates:
            _, own = plug_in_lasso(controls, push)
            dose, push = dose - (push - own), own
            outcome, controls = plug_in_lasso(controls, outcome)[1], controls[:, :0]
        first = LeastSquares(push, controls, comparison.clusters, self.errors)
        ((on_outcome,), left), ((on_dose,), unmoved) = first.fit(outcome), first.fit(dose)
        value = on_outcome / on_dose
        spread = first.spread((left - value * unmoved) / on_dose)
        found = comparison.conclude(value, spread, _estimand(comparison))
        noise = first.spread(unmoved).std_error
        strength = float(on_dose / noise) ** 2 / len(selected) if noise else math.inf
        push = first.partial[:, 0]
        return replace(
            found,
            details={"selected": selected, "first_stage_f": strength},
            checks=tuple(strength_checks(strength, found.interval, "the instruments")),
            exhibits=(_first_stage(push, on_dose * push + unmoved, on_outcome * push + left),),
            warnings=_copies(push, on_dose * push + unmoved),
        )

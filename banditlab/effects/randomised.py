"""A/B tests: less variance from covariates, and a check that the split is as planned."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import chdtrc

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, listed
from banditlab.effects.adjustment import Naive, coefficient, difference, with_interactions
from banditlab.effects.base import EXPERIMENT, Design, EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.least_squares import residual_of, span
from banditlab.effects.results import ALARM, Check, Estimate
from banditlab.effects.sample import Sample

ROWS_A_COLUMN = 20


def _with_saving(estimate: Estimate, comparison: Comparison) -> Estimate:
    plain = Naive().estimate(comparison).std_error
    saved = 1 - (estimate.std_error / plain) ** 2 if plain else 0.0
    return replace(estimate, details={"variance_saved": saved})


def _features(name: str, comparison: Comparison) -> Floats:
    if not comparison.sample.features.shape[1]:
        raise InputError(f"{name} needs covariates=[...]: columns measured before the experiment.")
    return comparison.sample.features[comparison.rows]


@dataclass(frozen=True)
class CUPED(EffectEstimator):
    """The difference in what the covariates do not predict linearly (Deng et al. 2013)."""

    design: ClassVar[Design] = EXPERIMENT

    def estimate(self, comparison: Comparison) -> Estimate:
        features, estimand = _features(self.name, comparison), f"the average {comparison.subject}"
        outcome, basis = comparison.sample.outcome[comparison.rows], span(features)
        clusters = comparison.clusters
        units = len(outcome) if clusters is None else len(np.unique(clusters))
        if units < 5 * ROWS_A_COLUMN * basis.shape[1]:
            # Slopes fitted without the treatment absorb part of its effect when units are few.
            found = coefficient(comparison, outcome, features, "HC2", estimand)
        else:
            found = difference(comparison, residual_of(outcome, basis), "HC2", estimand)
        return _with_saving(found, comparison)


@dataclass(frozen=True)
class MLAdjusted(EffectEstimator):
    """Regression adjustment for a cross-fitted prediction of the outcome (Guo et al. 2021).

    However poor the model, the estimate stays consistent and no noisier than the plain difference.
    """

    design: ClassVar[Design] = EXPERIMENT

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, rows = comparison.sample, comparison.rows
        _features(self.name, comparison)
        fitter, pair = comparison.problem.fitter, comparison.treated | comparison.untreated
        predicted = fitter.predict("outcome_model", sample.outcome, pair)[rows, None]
        controls = with_interactions(comparison, predicted, predicted.mean(axis=0), np.arange(1))
        estimand = f"the average {comparison.subject}"
        found = coefficient(comparison, sample.outcome[rows], controls, "HC2", estimand)
        return _with_saving(found, comparison)


def sample_ratio(sample: Sample, shares: tuple[float, ...] | None) -> Check:
    """Whether the actions got as many units as planned. If not, some were lost selectively."""
    count, seen, noun = len(sample.arms), sample.counts, "rows"
    if shares is not None and len(shares) != count:
        raise InputError(f"shares= needs one number for each of {listed(sample.arms)}, in order.")
    if sample.clusters is not None:
        arms, of_cluster = sample.treatment.astype(int), np.zeros(sample.clusters.max() + 1, int)
        of_cluster[sample.clusters] = arms
        if np.array_equal(of_cluster[sample.clusters], arms):
            seen, noun = np.bincount(of_cluster, minlength=count), "clusters"
    planned = np.array(shares or [1.0] * count) / np.sum(shares or count)
    expected = planned * seen.sum()
    p = float(chdtrc(count - 1, np.sum((seen - expected) ** 2 / expected)))
    split = (
        f"{listed(sample.arms)} got {' : '.join(f'{size:,}' for size in seen)} {noun}, against "
        f"{' : '.join(f'{share:.3g}' for share in planned)} {'planned' if shares else 'assumed'} "
        f"(p = {p:.2g})."
    )
    if p >= ALARM:
        return Check("sample_ratio", True, split)
    advice = "Units were lost or assigned unevenly, which can bias the effect."
    return Check(
        "sample_ratio",
        False,
        f"Sample-ratio mismatch: {split} {advice}"
        + ("" if shares else " If the split was meant to be unequal, give shares=[...]."),
    )

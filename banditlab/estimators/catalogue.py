"""The estimators by name."""

from collections.abc import Sequence

from banditlab.core.errors import InputError, listed
from banditlab.core.settings import looked_up, refuse_repeated_names
from banditlab.estimators.base import Estimator
from banditlab.estimators.classic import DM, DR, IPS, SNIPS
from banditlab.estimators.headline import Headline
from banditlab.estimators.structured import kernels, slates
from banditlab.estimators.variants import (
    adaptive,
    baselines,
    embeddings,
    loggers,
    refitted,
    shrinking,
)

Estimators = Sequence[Estimator | str]

STANDARD = (IPS(), SNIPS(), DM(), DR())
# Those that need nothing but an ordinary log, and take about as long as DR.
GENERAL = (
    Headline(),
    *STANDARD,
    baselines.SNDR(),
    baselines.OptimalBaselineIPS(),
    shrinking.ClippedIPS(),
    shrinking.ClippedDR(),
    shrinking.SwitchDR(),
    shrinking.ShrinkageDR(),
    shrinking.SubgaussianIPS(),
    shrinking.SubgaussianDR(),
    refitted.MRDR(),
)
CATALOGUE: dict[str, Estimator] = {
    estimator.name: estimator
    for estimator in (
        *GENERAL,
        refitted.ClassifierIPS(),
        baselines.PlainAverage(),
        adaptive.AdaptiveDR(),
        adaptive.AdaptiveDR(stabilise=False, label="past_only_dr"),
        embeddings.MarginalIPS(),
        embeddings.MarginalSNIPS(),
        embeddings.OffCEM(),
        loggers.BalancedIPS(),
        loggers.BalancedDR(),
        loggers.VarianceWeightedIPS(),
        loggers.VarianceWeightedDR(),
        slates.StandardIPS(),
        slates.RewardInteractionIPS(),
        slates.IndependentIPS(),
        slates.PseudoInverse(),
        slates.CascadeDR(),
        kernels.KernelIPS(),
        kernels.KernelSNIPS(),
        kernels.KernelDR(),
    )
}
SETTINGS = {
    "actions": "one discrete action a row (`banditlab evaluate`)",
    "slates": "slates (`banditlab slates`)",
    "continuous": "continuous actions (`banditlab continuous`)",
}
FITTING = {own: {n: e for n, e in CATALOGUE.items() if e.setting == own} for own in SETTINGS}


def as_estimators(given: Estimators, setting: str = "actions") -> tuple[Estimator, ...]:
    """Estimators for one setting. Ours may be given by name."""
    fitting = FITTING[setting]
    chosen = looked_up(given, fitting | CATALOGUE, Estimator, "an estimator")
    for estimator in chosen:
        if estimator.setting != setting:
            raise InputError(
                f"{estimator.name} is for {SETTINGS[estimator.setting]}. "
                f"Here, choose from: {listed(fitting)}."
            )
    refuse_repeated_names(chosen, "estimators")
    return tuple(chosen)

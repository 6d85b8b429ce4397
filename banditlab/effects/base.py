"""What an effect estimator is, and the designs that say why its answer is causal."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from banditlab.core.settings import Named
from banditlab.effects.comparison import Comparison
from banditlab.effects.options import EffectOptions
from banditlab.effects.results import Estimate
from banditlab.effects.sample import Sample

NO_SPILLOVER = "One unit's treatment does not change another's outcome."


@dataclass(frozen=True)
class Design:
    name: str
    assumptions: tuple[str, ...]
    needs: tuple[str, ...] = ("treatment",)  # roles, besides the outcome
    may_have: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # of those that only some designs use
    treatment: Literal["actions", "amount", "items"] = "amount"  # how to read many values
    has_baseline: bool = True  # whether the naive difference is shown


_COMPARING = (
    "covariates",
    "estimand",
    "trim",
    "clip",
    "placebo_treatment",
    "past_experiments",
    "confounder_strength",
)
ADJUSTMENT = Design(
    "adjustment",
    (
        "The covariates hold everything that affects both the treatment and the outcome.",
        "The covariates were fixed before the treatment.",
        "Rows of every kind had some chance of each treatment.",
        NO_SPILLOVER,
    ),
    options=_COMPARING,
    treatment="actions",
)
EXPERIMENT = Design(
    "experiment",
    (
        "The treatment was assigned at random, with the same chances for every unit.",
        "Any covariates were fixed before the treatment.",
        NO_SPILLOVER,
    ),
    options=(*_COMPARING, "randomised", "shares"),
    treatment="actions",
)


@dataclass(frozen=True)
class EffectEstimator(Named, ABC):
    """Subclass this as a frozen dataclass of settings, and write `estimate`."""

    design: ClassVar[Design] = ADJUSTMENT
    takes_amounts: ClassVar[bool] = False  # as well as actions

    def prepared(self, sample: Sample, options: EffectOptions) -> Sample:
        """The sample with its treatment filled in, for designs that can work it out."""
        return sample

    def subject(self, comparison: Comparison) -> str:
        """What the value is, in a few words for a title."""
        return comparison.subject

    @abstractmethod
    def estimate(self, comparison: Comparison) -> Estimate: ...

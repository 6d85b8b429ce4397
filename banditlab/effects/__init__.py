"""What an action did, from an experiment or from data with no logged propensities."""

from banditlab.effects import simulators
from banditlab.effects.adjustment import AIPW, Naive, PartiallyLinear, Regression, Weighting
from banditlab.effects.analysis import effect
from banditlab.effects.base import EffectEstimator
from banditlab.effects.choice import MultinomialLogit, NestedLogit
from banditlab.effects.comparison import Comparison
from banditlab.effects.graph import backdoor_sets, identify
from banditlab.effects.group_time import DiD
from banditlab.effects.instruments import LATE, LassoIV, TwoStage
from banditlab.effects.logit import ChoiceModel
from banditlab.effects.matching import Matching
from banditlab.effects.options import EffectOptions
from banditlab.effects.panels import FixedEffects
from banditlab.effects.pricing import Pricing
from banditlab.effects.prior import Prior
from banditlab.effects.randomised import CUPED, MLAdjusted
from banditlab.effects.results import Check, Contrast, Effect, Estimate
from banditlab.effects.selection import DoubleSelection, ResidualBalancing
from banditlab.effects.split_door import SplitDoor
from banditlab.effects.strata import Exact, Stratification
from banditlab.effects.synthetic import SyntheticControl
from banditlab.effects.thresholds import Discontinuity, TieBreaker
from banditlab.effects.time_series import StructuralTimeSeries

__all__ = [
    "AIPW",
    "CUPED",
    "LATE",
    "Check",
    "ChoiceModel",
    "Comparison",
    "Contrast",
    "DiD",
    "Discontinuity",
    "DoubleSelection",
    "Effect",
    "EffectEstimator",
    "EffectOptions",
    "Estimate",
    "Exact",
    "FixedEffects",
    "LassoIV",
    "MLAdjusted",
    "Matching",
    "MultinomialLogit",
    "Naive",
    "NestedLogit",
    "PartiallyLinear",
    "Pricing",
    "Prior",
    "Regression",
    "ResidualBalancing",
    "SplitDoor",
    "Stratification",
    "StructuralTimeSeries",
    "SyntheticControl",
    "TieBreaker",
    "TwoStage",
    "Weighting",
    "backdoor_sets",
    "effect",
    "identify",
    "simulators",
]

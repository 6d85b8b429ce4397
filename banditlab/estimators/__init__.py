"""A policy's value from a log: reward models, estimators, intervals and diagnostics."""

from banditlab.estimators.base import Estimate, Estimator, Ratio
from banditlab.estimators.classic import DM, DR, IPS, SNIPS
from banditlab.estimators.evaluation import estimate, evaluate
from banditlab.estimators.headline import Headline
from banditlab.estimators.preparation import EvaluateOptions
from banditlab.estimators.results import Evaluation, TargetResult
from banditlab.estimators.structured.appraisal import Appraisal, AppraisalOptions
from banditlab.estimators.structured.continuous_logs import evaluate_continuous
from banditlab.estimators.structured.kernels import KernelDR, KernelIPS, KernelSNIPS
from banditlab.estimators.structured.slate_logs import SlateOptions, evaluate_slates
from banditlab.estimators.structured.slates import (
    CascadeDR,
    IndependentIPS,
    PseudoInverse,
    RewardInteractionIPS,
    StandardIPS,
)
from banditlab.estimators.targets import TargetColumn, TargetFile, TargetModel
from banditlab.estimators.terms import Terms
from banditlab.estimators.variants.adaptive import AdaptiveDR
from banditlab.estimators.variants.baselines import SNDR, OptimalBaselineIPS, PlainAverage
from banditlab.estimators.variants.embeddings import MarginalIPS, MarginalSNIPS, OffCEM
from banditlab.estimators.variants.loggers import (
    BalancedDR,
    BalancedIPS,
    VarianceWeightedDR,
    VarianceWeightedIPS,
)
from banditlab.estimators.variants.refitted import MRDR, ClassifierIPS
from banditlab.estimators.variants.shrinking import (
    ClippedDR,
    ClippedIPS,
    ShrinkageDR,
    SubgaussianDR,
    SubgaussianIPS,
    SwitchDR,
)

__all__ = [
    "DM",
    "DR",
    "IPS",
    "MRDR",
    "SNDR",
    "SNIPS",
    "AdaptiveDR",
    "Appraisal",
    "AppraisalOptions",
    "BalancedDR",
    "BalancedIPS",
    "CascadeDR",
    "ClassifierIPS",
    "ClippedDR",
    "ClippedIPS",
    "Estimate",
    "Estimator",
    "EvaluateOptions",
    "Evaluation",
    "Headline",
    "IndependentIPS",
    "KernelDR",
    "KernelIPS",
    "KernelSNIPS",
    "MarginalIPS",
    "MarginalSNIPS",
    "OffCEM",
    "OptimalBaselineIPS",
    "PlainAverage",
    "PseudoInverse",
    "Ratio",
    "RewardInteractionIPS",
    "ShrinkageDR",
    "SlateOptions",
    "StandardIPS",
    "SubgaussianDR",
    "SubgaussianIPS",
    "SwitchDR",
    "TargetColumn",
    "TargetFile",
    "TargetModel",
    "TargetResult",
    "Terms",
    "VarianceWeightedDR",
    "VarianceWeightedIPS",
    "estimate",
    "evaluate",
    "evaluate_continuous",
    "evaluate_slates",
]

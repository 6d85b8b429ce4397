"""A policy's value from a log: reward models, estimators, intervals and diagnostics."""

from banditlab.estimators.base import Estimate, Estimator, Ratio
from banditlab.estimators.classic import DM, DR, IPS, SNIPS
from banditlab.estimators.evaluation import estimate, evaluate
from banditlab.estimators.headline import Headline
from banditlab.estimators.preparation import EvaluateOptions
from banditlab.estimators.results import Evaluation, TargetResult
from banditlab.estimators.targets import TargetColumn, TargetFile, TargetModel
from banditlab.estimators.terms import Terms

__all__ = [
    "DM",
    "DR",
    "IPS",
    "SNIPS",
    "Estimate",
    "Estimator",
    "EvaluateOptions",
    "Evaluation",
    "Headline",
    "Ratio",
    "TargetColumn",
    "TargetFile",
    "TargetModel",
    "TargetResult",
    "Terms",
    "estimate",
    "evaluate",
]

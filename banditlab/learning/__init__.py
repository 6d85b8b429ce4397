"""Policies and conditional effects, learned from logs."""

from banditlab.learning.forests import (
    CausalForest,
    InstrumentalForest,
    LocalLinearForest,
    RegressionForest,
)
from banditlab.learning.from_logs import Learning, LearnOptions, learn
from banditlab.learning.heterogeneity import Heterogeneity, for_whom
from banditlab.learning.linear_policies import RidgePolicy, SoftmaxPolicy
from banditlab.learning.meta_learners import (
    DRLearner,
    RLearner,
    SLearner,
    TLearner,
    ULearner,
    XLearner,
)
from banditlab.learning.models import BART, ScikitLearnPolicy
from banditlab.learning.policy_tree import PolicyTree
from banditlab.learning.scoring import doubly_robust_scores

__all__ = [
    "BART",
    "CausalForest",
    "DRLearner",
    "Heterogeneity",
    "InstrumentalForest",
    "LearnOptions",
    "Learning",
    "LocalLinearForest",
    "PolicyTree",
    "RLearner",
    "RegressionForest",
    "RidgePolicy",
    "SLearner",
    "ScikitLearnPolicy",
    "SoftmaxPolicy",
    "TLearner",
    "ULearner",
    "XLearner",
    "doubly_robust_scores",
    "for_whom",
    "learn",
]

"""Policies, and the interface for adding one."""

from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.bootstrap import BootstrapThompson
from banditlab.policies.context_free import EXP3, UCB1, BetaThompson
from banditlab.policies.dr_thompson import DRThompson
from banditlab.policies.kernel_ucb import KernelUCB
from banditlab.policies.linear import (
    BalancedLinUCB,
    BalancedThompson,
    EpsilonGreedy,
    Greedy,
    LinUCB,
    LogisticThompson,
    LogisticUCB,
    Softmax,
    SquareCB,
    Thompson,
)
from banditlab.policies.sparse import DRLasso, LassoBandit
from banditlab.policies.uniform import Uniform

__all__ = [
    "EXP3",
    "UCB1",
    "BalancedLinUCB",
    "BalancedThompson",
    "BetaThompson",
    "BootstrapThompson",
    "DRLasso",
    "DRThompson",
    "EpsilonGreedy",
    "Greedy",
    "KernelUCB",
    "LassoBandit",
    "Learner",
    "LinUCB",
    "LogisticThompson",
    "LogisticUCB",
    "Offer",
    "Policy",
    "Problem",
    "Softmax",
    "SquareCB",
    "Thompson",
    "Uniform",
]

"""Policies, and the interface for adding one."""

from banditlab.policies.base import Learner, Offer, Policy, Problem
from banditlab.policies.linear import BalancedThompson, EpsilonGreedy, LinUCB, Thompson
from banditlab.policies.uniform import Uniform

__all__ = [
    "BalancedThompson",
    "EpsilonGreedy",
    "Learner",
    "LinUCB",
    "Offer",
    "Policy",
    "Problem",
    "Thompson",
    "Uniform",
]

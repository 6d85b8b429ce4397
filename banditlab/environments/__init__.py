"""Worlds with known truth."""

from banditlab.environments.base import Block, Environment
from banditlab.environments.classification import Classification
from banditlab.environments.linear import (
    ActionFeatures,
    Confounded,
    Drifting,
    Linear,
    Logistic,
    Revenue,
)
from banditlab.environments.nonlinear import Nonlinear, Quadratic, Wheel

__all__ = [
    "ActionFeatures",
    "Block",
    "Classification",
    "Confounded",
    "Drifting",
    "Environment",
    "Linear",
    "Logistic",
    "Nonlinear",
    "Quadratic",
    "Revenue",
    "Wheel",
]

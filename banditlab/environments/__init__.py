"""Worlds with known truth."""

from banditlab.environments.base import Block, Environment
from banditlab.environments.classification import Classification
from banditlab.environments.clustered import Clustered
from banditlab.environments.linear import (
    ActionFeatures,
    Confounded,
    Drifting,
    Linear,
    Logistic,
    Revenue,
)
from banditlab.environments.nonlinear import Nonlinear, Quadratic, Wheel
from banditlab.environments.scenarios import ContinuousPrices, Scenario, Slates

__all__ = [
    "ActionFeatures",
    "Block",
    "Classification",
    "Clustered",
    "Confounded",
    "ContinuousPrices",
    "Drifting",
    "Environment",
    "Linear",
    "Logistic",
    "Nonlinear",
    "Quadratic",
    "Revenue",
    "Scenario",
    "Slates",
    "Wheel",
]

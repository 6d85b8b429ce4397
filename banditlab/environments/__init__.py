"""Worlds with known truth."""

from banditlab.environments.base import Block, Environment
from banditlab.environments.classification import Classification
from banditlab.environments.linear import Linear, Logistic

__all__ = ["Block", "Classification", "Environment", "Linear", "Logistic"]

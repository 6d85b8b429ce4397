"""Saved policies, and the recorder that serves one and logs what it did."""

from banditlab.serving.fixed import FixedPolicy
from banditlab.serving.linear import LinearPolicy
from banditlab.serving.recorder import Decision, Recorder, randomise
from banditlab.serving.stored import load_policy, save_policy
from banditlab.serving.trees import TreePolicy

__all__ = [
    "Decision",
    "FixedPolicy",
    "LinearPolicy",
    "Recorder",
    "TreePolicy",
    "load_policy",
    "randomise",
    "save_policy",
]

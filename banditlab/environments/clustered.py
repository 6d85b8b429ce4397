"""A world of many actions that fall into a few kinds."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from banditlab.core.normals import normals
from banditlab.core.products import RightFactor
from banditlab.core.settings import Count, NonNegative, SettingError
from banditlab.environments.base import Actions, Block, Features
from banditlab.environments.synthetic import Noisy, Scorer


@dataclass(frozen=True)
class Clustered(Noisy):
    """An action scores as its cluster does, plus a part of its own with deviation `own_effect`.

    The actions' features mark their clusters.
    """

    actions: Actions = 200
    clusters: Count = 5
    features: Features = 3
    own_effect: NonNegative = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clusters > self.actions:
            raise SettingError(f"clusters must be at most the {self.actions:,} actions.")

    def scorer(self, truth: Generator, rng: Generator) -> Scorer:
        marks = np.eye(self.clusters)[np.arange(self.actions) % self.clusters]
        common, own = (
            truth.normal(0, self.features**-0.5, (self.features, columns))
            for columns in (self.clusters, self.actions)
        )
        factor = RightFactor(common @ marks.T + self.own_effect * own)

        def score(rounds: range) -> Block:
            contexts = normals(rng, len(rounds), self.features)
            return Block(contexts, factor.after(contexts), action_features=marks)

        return score

"""Random evaluation problems with exact true values, on which estimators are ranked.

Published rankings rest on these draws: a change here makes them stale.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit, softmax

from banditlab.core.arrays import Floats
from banditlab.core.parallel import stream
from banditlab.environments.scenarios import draw_from
from banditlab.logs import Log

CONTEXTS = 200
PROBLEM, LOGS = range(2)  # the random streams


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _policy(rng: Generator, truth: Floats, other: Floats, skill: float, epsilon: float) -> Floats:
    """Greedy or softmax on scores whose correlation with the truth is `skill`."""
    scores = skill * truth + math.sqrt(1 - skill**2) * other
    sharpness = 1e6 if rng.random() < 0.5 else _log_uniform(rng, 0.5, 5)
    return np.asarray(
        (1 - epsilon) * softmax(sharpness * scores, axis=1) + epsilon / truth.shape[1]
    )


@dataclass(frozen=True)
class RandomProblem:
    """A world, a logger and a target. The arrays have one row a kind of context."""

    key: tuple[int, int]  # the seed and the problem's number
    rows: int
    kind: str  # of reward: clicks, normal or revenue
    noise: float
    curvature: float  # the share of the scores' variance that is not linear in the context
    knows_logger: bool  # whether the log has all the logger's probabilities, or only one a row
    contexts: Floats
    means: Floats
    logger: Floats
    target: Floats

    @classmethod
    def draw(cls, seed: int, number: int, sizes: list[int]) -> Self:
        rng = stream(seed, PROBLEM, number)
        actions, features = round(_log_uniform(rng, 2, 50)), int(rng.integers(2, 9))
        contexts = rng.normal(size=(CONTEXTS, features))
        scores = contexts @ rng.normal(size=(5, features, actions)) / math.sqrt(features)
        levels = rng.normal(0, 0.5, actions)
        curvature = 0.0 if rng.random() < 0.25 else rng.random()
        bent = np.sin(3 * scores[1]) + (scores[2] ** 2 - 1) / 2
        truth = math.sqrt(1 - curvature) * scores[0] + math.sqrt(curvature) * bent + levels
        logger = _policy(rng, truth, scores[3], rng.uniform(-0.5, 0.9), _log_uniform(rng, 0.03, 1))
        exploration = 0.0 if rng.random() < 0.5 else rng.uniform(0, 0.5)
        target = _policy(rng, truth, scores[4], rng.uniform(0, 1), exploration)
        kind = ["clicks", "clicks", "normal", "revenue"][rng.integers(4)]
        signal, rate = _log_uniform(rng, 0.3, 2), _log_uniform(rng, 0.02, 0.5)
        means = truth + 2 if kind == "normal" else expit(logit(rate) + signal * truth)
        noise, knows_logger = _log_uniform(rng, 0.2, 2), rng.random() < 0.5
        rows = sizes[int(rng.random() * len(sizes))]
        facts = (seed, number), rows, kind, noise, curvature, knows_logger
        return cls(*facts, contexts, means, logger, target)

    @property
    def true_value(self) -> float:
        return float((self.target * self.means).sum(axis=1).mean())

    @property
    def facts(self) -> dict[str, object]:
        """What kind of problem this is."""
        weights = self.target / self.logger
        return {
            "actions": self.means.shape[1],
            "reward": self.kind,
            "curvature": self.curvature,
            "effective_rows": float(self.rows / (self.target * weights).sum(axis=1).mean()),
            "true_value": self.true_value,
        }

    def log(self, replication: int) -> tuple[Log, Floats]:
        """A log, and the target's probabilities on its rows."""
        rng = stream(self.key[0], LOGS, self.key[1], replication)
        kinds = rng.integers(CONTEXTS, size=self.rows)
        actions = draw_from(rng, self.logger, kinds)
        means = self.means[kinds, actions]
        if self.kind == "normal":
            rewards = means + rng.normal(0, self.noise, self.rows)
        else:
            rewards = (rng.random(self.rows) < means).astype(float)
        if self.kind == "revenue":
            rewards *= rng.lognormal(-0.5, 1, self.rows)
        log = Log(
            action=actions,
            actions=self.means.shape[1],
            reward=rewards,
            propensity=self.logger[kinds, actions],
            context=self.contexts[kinds],
            logging_probabilities=self.logger[kinds] if self.knows_logger else None,
        )
        return log, self.target[kinds]

"""Forgetting: a least-squares model that holds only its latest rounds."""

from typing import NamedTuple

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.compiled import kernel
from banditlab.policies.base import Offer, Problem
from banditlab.policies.model import UncertainModel, learn, predict, predict_with_bounds, width
from banditlab.policies.ridge import check_room


class Window(NamedTuple):
    """A ring of rounds. One that falls out is learned again with the opposite weight."""

    model: UncertainModel
    means: Floats  # the model's own array
    bounds: Floats  # likewise
    seen: Ints
    contexts: Floats
    features: Floats  # of the action taken
    actions: Ints
    rewards: Floats
    weights: Floats  # zero while a slot is empty
    old_features: Floats  # actions x action features; scratch

    @kernel
    def predict(self, offer: Offer) -> None:
        predict(self.model, offer)

    @kernel
    def width(self, offer: Offer, action: int) -> float:
        return float(width(self.model, offer, action))

    @kernel
    def predict_with_bounds(self, offer: Offer) -> None:
        predict_with_bounds(self.model, offer)

    @kernel
    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        learn(self.model, offer, action, reward, weight)
        slot = self.seen[0] % len(self.actions)
        self.seen[0] += 1
        for i in range(self.features.shape[1]):
            self.old_features[self.actions[slot], i] = self.features[slot, i]
            self.features[slot, i] = offer.action_features[action, i]
        if self.weights[slot]:
            old = Offer(self.contexts[slot], self.old_features, offer.eligible, offer.round)
            learn(self.model, old, self.actions[slot], self.rewards[slot], -self.weights[slot])
        for i in range(len(offer.context)):
            self.contexts[slot, i] = offer.context[i]
        self.actions[slot], self.rewards[slot], self.weights[slot] = action, reward, weight


def window(model: UncertainModel, problem: Problem, rounds: int) -> Window:
    check_room(rounds * (problem.features + problem.action_features + 3), "Use a shorter window.")
    return Window(
        model,
        model.means,
        model.bounds,
        seen=np.zeros(1, np.int64),
        contexts=np.zeros((rounds, problem.features)),
        features=np.zeros((rounds, problem.action_features)),
        actions=np.zeros(rounds, np.int64),
        rewards=np.zeros(rounds),
        weights=np.zeros(rounds),
        old_features=np.zeros((problem.actions, problem.action_features)),
    )

"""Any scikit-learn estimator as a reward model, fitted afresh from time to time."""

from typing import Any

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.policies.base import Offer, Problem

FEWEST_ROWS = 10  # with fewer, the prediction is their mean
GROWTH = 1.1  # fits grow this far apart, so that their total cost is a multiple of the last one's
LOOK_AHEAD = 1024  # rounds that are predicted in one call


class Refitted:
    """One copy of `estimator` for each action, or with `shared` one for all.

    Its columns are the context and the action's features. A shared copy tells actions without
    features apart by an indicator each.
    """

    def __init__(self, estimator: Any, problem: Problem, refit: int, shared: bool) -> None:
        self.means = np.zeros(problem.actions)
        self._estimator, self._problem = estimator, problem
        self._refit, self._shared = refit, shared
        self._rounds: list[tuple[Floats, int, float]] = []
        self._due = self._fitted = 0  # rounds that the fits should hold, and do hold
        self._fits: list[Any] = [0.0] * (1 if shared else problem.actions)
        self.preview(np.empty((0, problem.features)), np.empty((0, 0, 0)))

    def preview(self, contexts: Floats, action_features: Floats) -> None:
        """Note the coming offers: scikit-learn predicts a thousand rows as fast as a few."""
        features = np.broadcast_to(action_features, (len(contexts), *action_features.shape[1:]))
        self._coming = contexts, features
        self._places = {
            hash(_key(*offer)): row
            for row, offer in enumerate(zip(contexts, features, strict=True))
        }
        self._known: dict[bytes, Floats] = {}

    def predict(self, offer: Offer) -> None:
        if self._fitted != self._due:
            self._fit()
        if (key := _key(offer.context, offer.action_features)) not in self._known:
            row = self._places.get(hash(key), len(self._coming[0]))
            contexts, features = [offer.context], [offer.action_features]
            contexts.extend(self._coming[0][row + 1 : row + LOOK_AHEAD])
            features.extend(self._coming[1][row + 1 : row + LOOK_AHEAD])
            means = self._predict_many(np.array(contexts), np.array(features))
            self._known.update(zip(map(_key, contexts, features), means, strict=True))
        self.means[:] = self._known[key]

    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None:
        columns = self._columns(offer.context[None], offer.action_features[None], action)[0]
        self._rounds.append((columns, 0 if self._shared else action, reward))
        if len(self._rounds) >= max(self._due + self._refit, GROWTH * self._due):
            self._due = len(self._rounds)

    def _columns(self, contexts: Floats, features: Floats, action: int) -> Floats:
        own = features[:, action]
        if not own.shape[1] and (self._shared or not contexts.shape[1]):
            own = np.tile(np.arange(self._problem.actions) == action, (len(contexts), 1))
        return np.hstack([contexts, own])

    def _fit(self) -> None:
        columns, owners, rewards = map(np.array, zip(*self._rounds[: self._due], strict=True))
        for owner in np.unique(owners[self._fitted :]):
            self._fits[owner] = self._fit_one(columns[owners == owner], rewards[owners == owner])
        self._fitted, self._known = self._due, {}

    def _fit_one(self, columns: Floats, rewards: Floats) -> Any:
        from sklearn.base import clone, is_classifier

        if len(rewards) < FEWEST_ROWS or rewards.min() == rewards.max():
            return float(rewards.mean())
        estimator = clone(self._estimator)
        if is_classifier(estimator) and not np.isin(rewards, (0, 1)).all():
            raise InputError(
                f"{type(estimator).__name__} is a classifier, which needs rewards of 0 or 1. "
                "Use a regressor."
            )
        settings = estimator.get_params()
        unseeded = [
            key for key in settings if key.endswith("random_state") and settings[key] is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self._problem.seed))
        return estimator.fit(columns, rewards)

    def _predict_many(self, contexts: Floats, features: Floats) -> Floats:
        means = np.empty((len(contexts), self._problem.actions))
        for action in range(self._problem.actions):
            fit = self._fits[0 if self._shared else action]
            if isinstance(fit, float):
                means[:, action] = fit
            elif hasattr(fit, "predict_proba"):
                means[:, action] = fit.predict_proba(self._columns(contexts, features, action))[
                    :, 1
                ]
            else:
                means[:, action] = fit.predict(self._columns(contexts, features, action))
        return means


def _key(context: Floats, action_features: Floats) -> bytes:
    return context.tobytes() + action_features.tobytes()

"""The default reward model: a ridge regression that all actions share, plus one for each.

The shared part has the context, the actions' features and their products. Each action's own part
is fitted to what remains. Penalties maximise the marginal likelihood within each training set, so
the model falls back to a constant on noise and is nearly unpenalised on a strong signal.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.estimators.chances import Certain, Chances, pick
from banditlab.estimators.folds import CROSS_FITTING, Training
from banditlab.estimators.penalised import Sample
from banditlab.simulation.logged import LogFeatures, spaced_rows

MOST_FIT_ROWS = 1_000_000
MOST_FIT_CELLS = 20_000_000
MOST_PRODUCTS = 200


class RidgeModel:
    """Cross-fitted. It is linear in the action's terms, so it never visits every action."""

    is_linear: ClassVar[bool] = True

    def __init__(
        self,
        features: LogFeatures,
        folds: Ints,
        training: Training = CROSS_FITTING,
        *,
        use_context: bool = True,
    ) -> None:
        self._features, self._folds = features, folds
        log, problem = features.log, features.problem
        self._context_width = problem.features if use_context else 0
        self._product_width = min(
            self._context_width, MOST_PRODUCTS // max(problem.action_features, 1)
        )
        self.width = 1 + self._context_width + (1 + self._product_width) * problem.action_features
        # With very many actions, only the leading columns get a slope for each of them.
        affordable = min((1e9 / problem.actions) ** (1 / 3), (4e6 / problem.actions) ** (1 / 2))
        self._slopes = int(max(0, min(self._context_width, affordable - 1)))

        rows = spaced_rows(len(log), min(MOST_FIT_ROWS, MOST_FIT_CELLS // self.width))
        is_whole, actions = len(rows) == len(log), log.action.codes[rows].astype(np.intp)
        contexts = self._contexts(slice(0, len(log)) if is_whole else rows)
        self._kept = contexts if is_whole else None
        inputs = [
            contexts,
            self._of_action(rows, contexts, Certain(len(rows), problem.actions, actions)),
        ]
        sample = Sample(inputs, log.reward[rows], folds[rows], training, rows, actions)
        shared = sample.fit_shared()
        self._own = sample.fit_own(self._slopes, problem.actions)
        self._own += shared[:, None, : 1 + self._slopes]
        self._shared = shared[:, 1 + self._slopes :]

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        numbers, fold = np.arange(rows.start, rows.stop), self._folds[rows].astype(np.intp)
        contexts = self._contexts(rows) if self._kept is None else self._kept[rows]
        leading, others = np.hsplit(contexts, [self._slopes])
        of_others, of_action = np.hsplit(self._shared, [others.shape[1]])

        def by_fold(inputs: Floats, slopes: Floats) -> Floats | float:
            return pick(inputs @ slopes.T, np.arange(len(fold)), fold) if slopes.size else 0.0

        base = by_fold(others, of_others)

        def expect(chances: Chances) -> Floats:
            own = chances.mix(self._own, fold)
            shared = base + by_fold(self._of_action(numbers, contexts, chances), of_action)
            return np.asarray(own[:, 0] + np.einsum("ij,ij->i", leading, own[:, 1:]) + shared)

        return expect

    def table(self, rows: slice) -> Floats | None:
        """Rows x actions, by one product a fold; None if the actions have features."""
        if self._features.problem.action_features:
            return None
        contexts, fold = self._contexts(rows), self._folds[rows]
        table = np.empty((len(fold), self._own.shape[1]))
        for held_out, (own, shared) in enumerate(zip(self._own, self._shared, strict=True)):
            among = np.flatnonzero(fold == held_out)
            leading, others = np.hsplit(contexts[among], [self._slopes])
            table[among] = leading @ own[:, 1:].T + own[:, 0] + (others @ shared)[:, None]
        return table

    def _contexts(self, rows: slice | Ints) -> Floats:
        if not self._context_width:
            return np.empty((rows.stop - rows.start if isinstance(rows, slice) else len(rows), 0))
        return self._features.contexts(rows)

    def _of_action(self, rows: Ints, contexts: Floats, chances: Chances) -> Floats:
        """The action's features, and their products with the context."""
        if not self._features.problem.action_features:
            return np.empty((len(rows), 0))
        expected = expected_features(self._features, rows, chances)
        products = contexts[:, : self._product_width, None] * expected[:, None, :]
        return np.column_stack([expected, products.reshape(len(rows), -1)])


def expected_features(features: LogFeatures, rows: Ints, chances: Chances) -> Floats:
    """For each row, the features of the policy's action, on average."""
    fixed = chances.mix(features.fixed[None], np.zeros(len(rows), np.intp))
    owners, actions, changing = features.changing(rows)
    if not changing.size:
        return fixed
    own_rows, own_actions, probabilities = chances.entries
    keys, wanted = owners * chances.actions + actions, own_rows * chances.actions + own_actions
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    shares = np.bincount(places, probabilities * (keys[places] == wanted), len(keys))
    starts = np.searchsorted(owners, np.arange(len(rows)))
    return np.column_stack([fixed, np.add.reduceat(changing * shares[:, None], starts)])

"""The default reward model: a ridge regression that all actions share, plus one for each.

The shared part has the context, the actions' features and their products. Each action's own part
is fitted to what remains. Penalties maximise the marginal likelihood within each training set, so
the model falls back to a constant on noise and is nearly unpenalised on a strong signal.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.estimators.chances import Certain, Chances
from banditlab.estimators.folds import CROSS_FITTING, FOLDS, Training
from banditlab.estimators.penalised import Inputs, Sample, by_fold
from banditlab.logs.rows import pick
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
        self._context_width = columns = problem.features if use_context else 0
        self._product_width = min(columns, MOST_PRODUCTS // max(problem.action_features, 1))
        of_action = (1 + self._product_width) * problem.action_features
        # Indicators of texts are looked up, not multiplied, unless they are part of a product.
        self._dense = dense = columns if of_action else min(features.numbers, columns)
        # With very many actions, only the leading columns get a slope for each of them.
        affordable = min((1e9 / problem.actions) ** (1 / 3), (4e6 / problem.actions) ** (1 / 2))
        slopes = int(max(0, min(columns, affordable - 1)))

        width = columns + of_action
        rows = spaced_rows(len(log), min(MOST_FIT_ROWS, MOST_FIT_CELLS // (1 + width)))
        is_whole, actions = len(rows) == len(log), log.action.codes[rows].astype(np.intp)
        numbers, marks = self._contexts(slice(0, len(log)) if is_whole else rows)
        self._kept = (numbers, marks) if is_whole else None
        self.width = 1 + dense + of_action + len(marks)
        taken = self._of_action(rows, numbers, Certain(len(rows), problem.actions, actions))
        inputs = Inputs([numbers, taken], marks, width)
        sample = Sample(inputs, log.reward[rows], folds[rows], training, rows, actions)
        shared = sample.fit_shared()
        own = sample.fit_own(slopes, problem.actions)

        self._leading = leading = min(slopes, dense)
        self._own = own[..., : 1 + leading] + shared[:, None, : 1 + leading]
        self._of_others = shared[:, 1 + leading : 1 + dense]
        self._of_features = shared[:, 1 + columns :]
        # These have a row for each indicator and fold. The last, for rows without one, is zero.
        self._shared_marks = _and_zeros(shared[:, 1 + dense : 1 + columns].T)
        self._own_marks = _and_zeros(own[..., 1 + leading :].transpose(2, 0, 1))

    def on(self, rows: slice) -> Callable[[Chances], Floats]:
        places, fold = np.arange(rows.start, rows.stop), self._folds[rows].astype(np.intp)
        numbers, base, own_marks = self._read(rows, fold)

        def expect(chances: Chances) -> Floats:
            own = chances.mix(self._own, fold)
            values = np.einsum("ij,ij->i", numbers[:, : self._leading], own[:, 1:])
            values += base + own[:, 0]
            for which in own_marks:
                values += chances.select(self._own_marks.reshape(-1, chances.actions), which)
            features = self._of_action(places, numbers, chances)
            return np.asarray(values + by_fold(features, self._of_features, fold))

        return expect

    def table(self, rows: slice) -> Floats | None:
        """Rows x actions, by one product a fold; None if the actions have features."""
        if self._features.problem.action_features:
            return None
        fold = self._folds[rows].astype(np.intp)
        numbers, base, own_marks = self._read(rows, fold)
        table = np.empty((len(fold), self._own.shape[1]))
        for held_out, own in enumerate(self._own):
            among = np.flatnonzero(fold == held_out)
            leading = numbers[among, : self._leading]
            table[among] = leading @ own[:, 1:].T + own[:, 0] + base[among, None]
        for which in own_marks:
            table += self._own_marks.reshape(-1, table.shape[1])[which]
        return table

    def _read(self, rows: slice, fold: Ints) -> tuple[Floats, Floats, list[Ints]]:
        """The rows' numbers, the part that no action changes, and their rows of `_own_marks`."""
        if self._kept is None:
            numbers, marks = self._contexts(rows)
        else:
            numbers, marks = self._kept[0][rows], [column[rows] for column in self._kept[1]]
        base, own_marks = by_fold(numbers[:, self._leading :], self._of_others, fold), []
        for column in marks:
            indicator = np.where(column < 0, len(self._shared_marks) - 1, column - self._dense)
            base += pick(self._shared_marks, indicator, fold)
            own_marks.append(indicator.clip(max=len(self._own_marks) - 1) * FOLDS + fold)
        return numbers, base, own_marks

    def _contexts(self, rows: slice | Ints) -> tuple[Floats, list[Ints]]:
        if self._dense < self._context_width:
            return self._features.sparse_contexts(rows)
        if self._dense:
            return self._features.contexts(rows), []
        return np.empty((len(self._folds[rows]), 0)), []

    def _of_action(self, rows: Ints, contexts: Floats, chances: Chances) -> Floats:
        """The action's features, and their products with the context."""
        if not self._features.problem.action_features:
            return np.empty((len(rows), 0))
        expected = expected_features(self._features, rows, chances)
        products = contexts[:, : self._product_width, None] * expected[:, None, :]
        return np.column_stack([expected, products.reshape(len(rows), -1)])


def _and_zeros(table: Floats) -> Floats:
    longer = np.zeros((len(table) + 1, *table.shape[1:]))
    longer[:-1] = table
    return longer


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

"""Many cross-fitted ridge regressions at once, with the penalty that the data make likeliest."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from banditlab.core.arrays import Bools, Floats, Ints, chunks
from banditlab.estimators.chances import pick
from banditlab.estimators.folds import FOLDS, Training

PENALTIES = np.geomspace(1e-2, 1e7, 28)
MANY_ACTIONS, FEWEST_AMONG_MANY = 20_000, 5  # an action with fewer rows then gets no own part
CONSTANT = 2.0  # as a feature: an action's level is allowed twice the spread of a slope


class Inputs(NamedTuple):
    parts: list[Floats]  # the leading columns, side by side
    marks: list[Ints]  # each gives, for each row, a later column that is 1, or else -1
    width: int


def by_fold(inputs: Floats, slopes: Floats, fold: Ints) -> Floats:
    """Each row's inputs times the slopes of its fold."""
    if not slopes.size:
        return np.zeros(len(fold))
    return np.asarray(pick(inputs @ slopes.T, np.arange(len(fold)), fold))


class Sample:
    """The rows to fit on, in order of fold and then of action. Coefficients begin with a level."""

    def __init__(
        self,
        inputs: Inputs,
        rewards: Floats,
        fold: Ints,
        training: Training,
        rows: Ints,
        actions: Ints,
    ) -> None:
        self._sees, counts = training.sees, training.counts(rows)
        self._sizes = self._sees @ np.bincount(fold, counts, FOLDS).astype(float)
        totals = self._sees @ np.bincount(fold, counts * rewards, FOLDS)
        self._means = totals / self._sizes.clip(1e-300)
        shape = FOLDS, int(actions.max()) + 1
        cells = fold.astype(np.intp) * shape[1] + actions
        order = np.argsort(cells.astype(np.min_scalar_type(FOLDS * shape[1])), kind="stable")
        self._counts = np.bincount(cells, minlength=FOLDS * shape[1]).reshape(shape)
        self._table = table = np.zeros((FOLDS + 1 + inputs.width, len(rows)))
        np.subtract(rewards.take(order), self._means[:, None], out=table[:FOLDS])
        table[FOLDS] = CONSTANT
        columns = (column for part in inputs.parts for column in part.T)
        for column, out in zip(columns, table[FOLDS + 1 :], strict=False):
            column.take(order, out=out, mode="clip")  # which, unlike the default, needs no buffer
        for marks in (column.take(order) for column in inputs.marks):
            table[FOLDS + 1 + marks[marks >= 0], np.flatnonzero(marks >= 0)] = 1.0
        if training.importance is not None:
            table *= np.sqrt(counts.take(order))

    def fit_shared(self) -> Floats:
        """Folds x inputs. The table's targets become what this leaves unexplained."""
        found = self._fit(self._table, self._counts.sum(axis=1, keepdims=True), slice(None))[:, 0]
        self._table[:FOLDS] -= found @ self._table[FOLDS:]
        found[:, 0] = CONSTANT * found[:, 0] + self._means
        return found

    def fit_own(self, slopes: int, actions: int) -> Floats:
        """Folds x actions x inputs, for the leading inputs."""
        found = np.zeros((FOLDS, actions, 1 + slopes))
        rows = self._counts.sum(axis=0)
        fewest = FEWEST_AMONG_MANY if np.count_nonzero(rows) > MANY_ACTIONS else 1
        if len(fitted := np.flatnonzero(rows >= fewest)):
            found[:, fitted] = self._fit(self._table[: FOLDS + 1 + slopes], self._counts, fitted)
        found[..., 0] *= CONSTANT
        return found

    def _fit(self, table: Floats, counts: Ints, groups: slice | Ints) -> Floats:
        stops = counts.cumsum().reshape(counts.shape)
        starts = stops - counts
        return _fit_ridges(table, starts[:, groups], stops[:, groups], self._sees, self._sizes)


def _fit_ridges(table: Floats, starts: Ints, stops: Ints, sees: Bools, sizes: Floats) -> Floats:
    """Coefficients, folds x groups x inputs. A fold's groups share one penalty.

    `table` has a column for each row of the log: first each fold's target, then the inputs.
    `starts` and `stops`, folds x groups, say which columns are whose. A fold's model learns from
    the folds that it `sees`, which hold `sizes` rows.
    """
    grams = _training_grams(table, starts, stops, sees)
    width = len(table) - FOLDS
    flat = grams.reshape(-1, width + 1, width + 1)
    penalties = _likeliest_penalties(flat, grams[..., 0, 0].sum(axis=1), sizes)
    np.einsum("fgii->fgi", grams)[...] += penalties[:, None, None]
    coefficients = np.zeros((len(flat), width))
    for gram, out in zip(flat, coefficients, strict=True):
        _, solution, failed = lapack.dposv(gram[1:, 1:].T, gram[0, 1:], lower=True)
        if not failed:  # an input so large that rounding swamps the penalty teaches nothing
            out[:] = solution
    return coefficients.reshape(FOLDS, -1, width)


def _training_grams(table: Floats, starts: Ints, stops: Ints, sees: Bools) -> Floats:
    """For each fold and group, the products of the target and the inputs, over the rows seen."""
    size, width, folds = len(table), len(table) - FOLDS + 1, np.arange(FOLDS)
    grams = np.empty((*starts.shape, width, width))
    for groups in chunks(starts.shape[1], FOLDS * size * size):
        own = np.zeros((FOLDS, groups.stop - groups.start, size, size))
        first, last = starts[:, groups].tolist(), stops[:, groups].tolist()
        for fold, group in product(range(FOLDS), range(own.shape[1])):
            if (start := first[fold][group]) < (stop := last[fold][group]):
                part = table[:, start:stop]
                np.matmul(part, part.T, out=own[fold, group])
        seen = (sees.astype(float) @ own.reshape(FOLDS, -1)).reshape(own.shape)
        grams[:, groups, 1:, 1:] = seen[..., FOLDS:, FOLDS:]
        grams[:, groups, 0, 1:] = grams[:, groups, 1:, 0] = seen[folds, :, folds, FOLDS:]
        grams[:, groups, 0, 0] = seen[folds, :, folds, folds]
    return grams


def _likeliest_penalties(grams: Floats, squares: Floats, sizes: Floats) -> Floats:
    """Each fold's penalty, by marginal likelihood.

    Householder reflections leave the target's row in place and make the rest tridiagonal. The
    pivots of that form then give each penalty's determinant and fit, with no eigenvectors.
    """
    width = grams.shape[1]
    diagonal, beside = np.empty((width, len(grams), 1)), np.zeros((width, len(grams), 1))
    work = int(lapack.dsytrd_lwork(width, lower=True)[0])
    for index, gram in enumerate(grams):
        found = lapack.dsytrd(gram.T, lower=True, lwork=work)
        diagonal[:, index, 0], beside[:-1, index, 0] = found[1:3]
    explained, complexity = np.zeros((2, FOLDS, len(PENALTIES)))
    folds = np.arange(len(grams)) * FOLDS // len(grams)
    for part in chunks(len(grams), 32 * len(PENALTIES)):
        taken = logs = np.zeros((part.stop - part.start, len(PENALTIES)))
        for step in range(width - 1, 0, -1):
            pivot = np.maximum(diagonal[step, part] - taken, 0) + PENALTIES
            taken, logs = beside[step - 1, part] ** 2 / pivot, logs + np.log(pivot / PENALTIES)
        owners = np.eye(FOLDS)[:, folds[part]]
        explained += owners @ taken
        complexity += owners @ logs
    unexplained = np.maximum(squares[:, None] - explained, 1e-12 * squares[:, None] + 1e-300)
    deviance = sizes[:, None] * np.log(unexplained) + complexity
    return np.asarray(PENALTIES[deviance.argmin(axis=1)])

"""Many cross-fitted ridge regressions at once, with the penalty that the data make likeliest."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.estimators.folds import FOLDS, Training
from banditlab.estimators.tridiagonal import under_each_penalty
from banditlab.logs.rows import owners_of, pick, spans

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

    A group with fewer rows than inputs is solved for a weight on each row, which is the smaller
    system and gives the same coefficients.
    """
    width = len(table) - FOLDS
    is_short = (stops - starts).sum(axis=0) < width
    grams = _training_grams(table, starts[:, ~is_short], stops[:, ~is_short], sees)
    explained, complexity = under_each_penalty(grams, PENALTIES)
    squares = grams[..., 0, 0].sum(axis=1, keepdims=True)
    unexplained = squares - explained
    if is_short.any():
        kernels, inputs = _training_kernels(table, starts[:, is_short], stops[:, is_short], sees)
        misfit, more = under_each_penalty(kernels, PENALTIES)
        unexplained += PENALTIES * misfit
        complexity += more
        squares += np.square(kernels[..., 0, :]).sum(axis=(1, 2))[:, None]
    deviance = sizes[:, None] * np.log(unexplained.clip(1e-12 * squares + 1e-300)) + complexity
    penalties = PENALTIES[deviance.argmin(axis=1)]  # by marginal likelihood
    coefficients = np.empty((*starts.shape, width))
    coefficients[:, ~is_short] = _solved(grams, penalties)
    if is_short.any():
        weights = _solved(kernels, penalties)
        coefficients[:, is_short] = (weights.swapaxes(0, 1) @ inputs).swapaxes(0, 1)
    return coefficients


def _solved(systems: Floats, penalties: Floats) -> Floats:
    """Folds x groups of solutions. A system's first row is its right-hand side."""
    np.einsum("fgii->fgi", systems)[...] += penalties[:, None, None]
    solutions = np.zeros((*systems.shape[:2], systems.shape[-1] - 1))
    for of_fold, outs in zip(systems, solutions, strict=True):
        for matrix, side, out in zip(of_fold[:, 1:, 1:].mT, of_fold[:, 0, 1:], outs, strict=True):
            _, solution, failed = lapack.dposv(matrix, side, lower=True)
            if not failed:  # an input so large that rounding swamps the penalty teaches nothing
                out[:] = solution
    return solutions


def _training_grams(table: Floats, starts: Ints, stops: Ints, sees: Bools) -> Floats:
    """For each fold and group, the products of the target and the inputs, over the rows seen."""
    size, groups, folds = len(table), starts.shape[1], np.arange(FOLDS)
    own, seen = np.empty((FOLDS, size, size)), np.empty((groups, FOLDS, size * size))
    shares = sees.astype(float)
    for firsts, lasts, out in zip(starts.T.tolist(), stops.T.tolist(), seen, strict=True):
        for start, stop, gram in zip(firsts, lasts, own, strict=True):
            part = table[:, start:stop]
            np.matmul(part, part.T, out=gram)
        np.matmul(shares, own.reshape(FOLDS, -1), out=out)
    # Each fold's own target takes the place of the last, next to the inputs.
    whole = seen.reshape(groups, FOLDS, size, size).swapaxes(0, 1)
    whole[:, :, FOLDS - 1, FOLDS:] = whole[folds, :, folds, FOLDS:]
    whole[:, :, FOLDS - 1, FOLDS - 1] = whole[folds, :, folds, folds]
    return whole[..., FOLDS - 1 :, FOLDS - 1 :]


def _training_kernels(
    table: Floats, starts: Ints, stops: Ints, sees: Bools
) -> tuple[Floats, Floats]:
    """For each fold and group, the targets and the products of the rows seen; and the inputs.

    Those are groups x rows x inputs. Rows that a fold does not see, or a group lacks, are zero.
    """
    counts = (stops - starts).T
    is_row = np.arange(most := counts.sum(axis=1).max()) < counts.sum(axis=1, keepdims=True)
    rows, is_seen = np.zeros((*is_row.shape, len(table))), np.zeros((FOLDS, *is_row.shape), bool)
    rows[is_row] = table.T[spans(starts.T.ravel(), counts.ravel())]
    is_seen[:, is_row] = sees[:, owners_of(counts.ravel()) % FOLDS]
    inputs, kernels = rows[..., FOLDS:], np.zeros((FOLDS, len(counts), most + 1, most + 1))
    kernels[..., 0, 1:] = rows[..., :FOLDS].transpose(2, 0, 1) * is_seen
    are_seen = is_seen[..., None] & is_seen[..., None, :]
    np.multiply(inputs @ inputs.swapaxes(1, 2), are_seen, out=kernels[..., 1:, 1:])
    return kernels, inputs

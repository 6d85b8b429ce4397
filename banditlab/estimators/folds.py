"""Folds for cross-fitting: no row is predicted by a model that saw it, or saw its user."""

from dataclasses import dataclass, replace

import numpy as np

from banditlab.core.arrays import Bools, Floats, Ints, allocate, chunks
from banditlab.core.parallel import stream
from banditlab.logs import Log

FOLDS = 5
BLOCK_ENDS = np.array([0.03, 0.09, 0.22, 0.5])  # shares of the log, for folds in order of time


@dataclass(frozen=True)
class Training:
    """Which rows each fold's model learns from, and how much each counts."""

    past_only: bool = False  # folds are blocks of time, and each sees only those before it
    importance: Floats | None = None  # of each row

    def folds(self, log: Log, seed: int) -> Ints:
        if not self.past_only:
            return assign_folds(log, FOLDS, seed)
        folds = allocate(len(log), np.int8)
        for fold, rows in enumerate(np.split(time_order(log), block_ends(len(log)))):
            folds[rows] = fold
        return folds

    @property
    def sees(self) -> Bools:
        """One row a fold: the folds that its model is fitted on."""
        return np.tri(FOLDS, k=-1, dtype=bool) if self.past_only else ~np.eye(FOLDS, dtype=bool)

    def with_row_weights(self, log: Log) -> "Training":
        """Rows are often subsampled by their reward, which an unweighted fit would learn."""
        if (weights := log.row_weight) is None:
            return self
        given = self.importance
        return replace(self, importance=weights if given is None else weights * given)

    def counts(self, rows: Ints) -> Floats:
        """The importance of some rows, scaled to add up to their effective number."""
        if self.importance is None or not (own := self.importance[rows]).any():
            return np.ones(len(rows))
        return np.asarray(own * own.sum() / (own @ own))


CROSS_FITTING = Training()


def block_ends(rows: int) -> Ints:
    return np.asarray(np.ceil(BLOCK_ENDS * rows), int)


def time_order(log: Log) -> Ints:
    """The rows in the order in which they happened: by time if there is one, or else as given."""
    if (time := log.time) is None:
        return np.arange(len(log))
    log.other.refuse(
        lambda rows: time[rows] != time[rows],
        "The time is blank",
        "Fill it in, or take the rows in the file's order with time=false.",
    )
    return np.argsort(time, kind="stable")


def _has_several(users: Ints) -> bool:
    return any((users[rows] != users[0]).any() for rows in chunks(len(users)))


def assign_folds(log: Log, count: int, seed: int) -> Ints:
    """A random fold for each row, the same for all of a user's rows."""
    rng = stream(seed, count)
    folds = allocate(len(log), np.int8)
    for rows in chunks(len(log)):
        folds[rows] = rng.permutation(rows.stop - rows.start) % count
    # A lone user's rows must be split, or there would be nothing to learn from.
    if log.user_id is not None and _has_several(log.user_id.codes):
        # Users are dealt out in order of first appearance, so that their names do not matter.
        codes, dealt = log.user_id.codes, 0
        of_user = np.full(len(log.user_id.categories) + 1, -1, np.int8)
        for rows in chunks(len(log)):
            users, first = np.unique(codes[rows], return_index=True)
            new = users[np.argsort(first)]
            new = new[(new >= 0) & (of_user[new] < 0)]
            of_user[new] = (dealt + rng.permutation(len(new))) % count
            dealt += len(new)
            folds[rows] = np.where(codes[rows] >= 0, of_user[codes[rows]], folds[rows])
    return folds

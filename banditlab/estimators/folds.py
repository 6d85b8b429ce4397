"""Folds for cross-fitting: no row is predicted by a model that saw it, or saw its user."""

import numpy as np

from banditlab.core.arrays import Ints, allocate, chunks
from banditlab.core.parallel import stream
from banditlab.logs import Log

FOLDS = 5


def assign_folds(log: Log, count: int, seed: int) -> Ints:
    """A random fold for each row, the same for all of a user's rows."""
    rng = stream(seed, count)
    folds = allocate(len(log), np.int8)
    for rows in chunks(len(log)):
        folds[rows] = rng.permutation(rows.stop - rows.start) % count
    if log.user_id is not None:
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

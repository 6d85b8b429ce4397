"""The actions and first columns to look ahead for, where all of them would take too long."""

import numpy as np

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.learning.tree_questions import ALL_SUBSETS_UP_TO, Column

MOST_ACTIONS = 24
MOST_COLUMNS = 12


def promising_actions(columns: list[Column], scores: Floats) -> Ints:
    """The best action overall, and those that gain most on it for one answer to one question.

    The last column of `scores` counts rows, and is no action.
    """
    if (actions := scores.shape[1] - 1) <= MOST_ACTIONS:
        return np.arange(actions)
    best, gains = scores[:, :-1].sum(axis=0).argmax(), np.full(actions, -np.inf)
    for column in columns:
        sides = column.sides(column.sums(scores))
        gains = np.maximum(gains, (sides[:, :, :-1] - sides[:, :, [best]]).max(axis=(0, 1)))
    gains[best] = np.inf
    return np.sort(np.argsort(-gains, kind="stable")[:MOST_ACTIONS])


def promising_columns(columns: list[Column], scores: Floats) -> Ints:
    """Half that make the best single splits, and half that do most together with another column."""
    if len(columns) <= MOST_COLUMNS:
        return np.arange(len(columns))
    scores = scores[:, :-1].copy()
    alone = [column.sides(column.sums(scores)).max(axis=2).sum(axis=0).max() for column in columns]
    chosen = np.argsort(-np.array(alone), kind="stable")[: MOST_COLUMNS // 2]
    together = _interactions(columns, scores)
    together[chosen] = -np.inf
    others = np.argsort(-together, kind="stable")[: MOST_COLUMNS - len(chosen)]
    return np.sort(np.append(chosen, others))


def _interactions(columns: list[Column], scores: Floats) -> Floats:
    """For each column, the strongest trend of a score with its product with some other column."""
    parts = [_readings(column) for column in columns]
    owners = np.repeat(np.arange(len(columns)), [len(part) for part in parts])
    readings = np.vstack(parts)
    readings -= readings.mean(axis=1, keepdims=True)
    readings /= readings.std(axis=1, keepdims=True).clip(1e-6)
    pulls = ((scores - scores.mean(axis=0)) / (scores.std() or 1)).T.astype(np.float32, order="C")
    strongest = np.zeros(len(columns))
    for some in chunks(len(readings), len(readings)):
        trends = sum(((readings[some] * pull) @ readings.T) ** 2 for pull in pulls)
        np.maximum.at(
            strongest, owners[some], (trends * (owners[some, None] != owners)).max(axis=1)
        )
    return strongest


def _readings(column: Column) -> Floats:
    """A number's bin, or a mark for each of the commonest texts."""
    if not column.groups:
        return column.codes[None].astype(np.float32)
    common = np.argsort(-np.bincount(column.codes), kind="stable")[:ALL_SUBSETS_UP_TO]
    return np.asarray(column.codes == common[:, None], np.float32)

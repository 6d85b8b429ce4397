"""Recognise the rows that a saved policy was learned from, so that they never judge it.

A mark is a hash of the actions and rewards of a run of consecutive rows. It survives a change of
file format, further rows and cutting, but not shuffling or filtering.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Ints, chunks
from banditlab.logs import Log
from banditlab.logs.spelling import id_text

RUN = 64  # rows, a power of two
MARKS = 64
_STIR = np.uint64(0x9E3779B97F4A7C15)


def training_marks(log: Log, rows: Ints) -> tuple[str, ...]:
    """Marks of runs that start at some of `rows`, which are in order."""
    marks = np.empty(0, np.uint64)
    for start, hashes in _runs(log):
        # Where runs repeat within the log, as with a rota of actions, other logs have them too.
        if pd.Index(hashes).is_unique:
            own = rows[slice(*np.searchsorted(rows, [start, start + len(hashes)]))]
            marks = np.sort(np.append(marks, hashes[own - start]))[:MARKS]
    return tuple(f"{mark:016x}" for mark in marks.tolist())


def marked_rows(log: Log, marks: tuple[str, ...]) -> Ints:
    """Those of the log's rows that bear one of the marks: a sample of its training rows."""
    wanted = np.array([int(mark, 16) for mark in marks], np.uint64)
    found = [start + np.flatnonzero(pd.Index(run).isin(wanted)) for start, run in _runs(log)]
    return np.concatenate([np.empty(0, int), *found])


def _runs(log: Log) -> Iterator[tuple[int, Any]]:
    of_action = pd.util.hash_array(np.array([id_text(action) for action in log.actions], object))
    for chunk in chunks(max(len(log) - RUN + 1, 0)):
        rows = slice(chunk.start, chunk.stop + RUN - 1)
        rewards = pd.util.hash_array(log.reward[rows].astype(np.float32) + np.float32(0))
        hashes, length = of_action[log.action.codes[rows]] + rewards, 1
        while length < RUN:
            hashes = pd.util.hash_array(hashes[:-length] * _STIR + hashes[length:])
            length *= 2
        yield chunk.start, hashes

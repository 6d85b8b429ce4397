"""Columns of numbers cut into a few bands."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from banditlab.core.arrays import Floats, chunks


def quantile_edges(inputs: Floats, bands: int) -> Floats:
    """For a column or for each, the values that cut it into bands of equally many rows."""
    return np.sort(inputs.T)[..., np.arange(1, bands) * (len(inputs) - 1) // bands]


def band_of(column: Floats, edges: Floats) -> Any:
    """Among at most 255 edges, comparing with every one is quicker than a search."""
    bands = np.empty(len(column), np.uint8)
    for rows in chunks(len(column), 4 * len(edges)):
        is_above = np.ascontiguousarray(column[rows]) > edges[:, None]
        is_above.view(np.uint8).sum(axis=0, dtype=np.uint8, out=bands[rows])
    return bands


def banded(inputs: Floats, edges: Iterable[Floats]) -> Any:
    return np.array(list(map(band_of, inputs.T, edges))).T


def coarsener(inputs: Floats, bands: int = 255) -> Callable[[Floats], Any]:
    """A function that leaves each column at most `bands` values, for gradient boosting.

    Given weights, scikit-learn takes longer over its own quantiles than over the trees.
    """
    edges = []
    for column in np.sort(inputs.T):
        tops = column[:-1][column[:-1] < column[1:]]
        edges.append(tops if len(tops) < bands else np.unique(quantile_edges(column, bands)))
    return partial(banded, edges=edges)

"""What regressions with clustered errors share."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_array

from banditlab.core.arrays import Floats, Ints

COLLINEAR = 1e-10  # of a column's variance that the others leave unexplained


def independent(columns: Floats, *, centre: bool = True) -> Ints:
    """The places of as many columns as are linearly independent, of a constant too if `centre`."""
    if not columns.shape[1]:
        return np.arange(0)
    size = np.einsum("ij,ij->j", columns, columns)
    centred = columns - columns.mean(axis=0) if centre else columns
    gram = centred.T @ centred
    variance = np.diag(gram)
    scale = np.sqrt(np.where(variance > 1e-24 * size, variance, np.inf))
    # Of equal columns the first is kept, whatever the rounding.
    scale = scale * (1 + 1e-9 * np.arange(len(scale)))
    _, order, rank, _ = lapack.dpstrf(gram / np.outer(scale, scale), tol=COLLINEAR)
    return np.asarray(np.sort(order[:rank] - 1))


def sums_by(clusters: Ints | None, values: Floats) -> Floats:
    """Each cluster's total of a column, or of each column."""
    if clusters is None:
        return values
    if values.ndim == 1:
        return np.asarray(np.bincount(clusters, values), float)
    entries = np.ones(len(clusters)), clusters, np.arange(len(clusters) + 1)
    return np.asarray(csc_array(entries, shape=(int(clusters.max()) + 1, len(clusters))) @ values)

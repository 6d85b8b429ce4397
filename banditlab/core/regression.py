"""What regressions share: independent columns, ridge penalties and clusters' sums."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_array

from banditlab.core.arrays import Floats, Ints

COLLINEAR = 1e-10  # of a column's variance that the others leave unexplained
PENALTIES = np.geomspace(1e-1, 1e8, 28)


def independent(columns: Floats, *, centre: bool = True) -> Ints:
    """The places of as many columns as are linearly independent, of a constant too if `centre`."""
    if not columns.shape[1]:
        return np.arange(0)
    means = np.ones(len(columns)) @ columns / max(len(columns), 1) * centre
    centred = columns - means
    gram = centred.T @ centred
    variance = np.diag(gram)
    size = variance + len(columns) * means**2
    scale = np.sqrt(np.where(variance > 1e-24 * size, variance, np.inf))
    # Of equal columns the first is kept, whatever the rounding.
    scale = scale * (1 + 1e-9 * np.arange(len(scale)))
    _, order, rank, _ = lapack.dpstrf(gram / np.outer(scale, scale), tol=COLLINEAR)
    return np.asarray(np.sort(order[:rank] - 1))


def ridge(
    matrix: Floats, targets: Floats, weights: Floats, penalties: Floats = PENALTIES
) -> Floats:
    """An intercept and then the slopes, for each column of `targets`.

    The penalty is chosen by generalised cross-validation.
    """
    centre, level = (weights @ part / weights.sum() for part in (matrix, targets))
    root = np.sqrt(weights)[:, None]
    matrix, targets = matrix - centre, targets - level
    matrix *= root  # in place, as fresh memory for a long table costs more than the fit
    targets *= root
    if matrix.shape[1] <= len(matrix):
        values, vectors = np.linalg.eigh(matrix.T @ matrix)
    else:  # the same directions, from the smaller product
        values, vectors = np.linalg.eigh(matrix @ matrix.T)
        kept = values > COLLINEAR * values[-1]
        values, vectors = values[kept], matrix.T @ (vectors[:, kept] / np.sqrt(values[kept]))
    rotated = vectors.T @ (matrix.T @ targets)
    inverse = 1 / (values.clip(0) + penalties[:, None])
    explained = (inverse * (2 - values * inverse)) @ (rotated**2).sum(axis=1)
    freedom = (len(matrix) - 1 - inverse @ values).clip(1e-9)
    best = ((np.einsum("ij,ij->", targets, targets) - explained) / freedom**2).argmin()
    slopes = vectors @ (inverse[best][:, None] * rotated)
    return np.vstack([level - centre @ slopes, slopes])


def clustered_variance(sums: Floats, leverage: Floats) -> Floats:
    """From each cluster's share of the error of one estimate or of several, and its leverage.

    This is Bell and McCaffrey's correction in scalar form, which is exact for groups' means.
    """
    return np.asarray((1 / (1 - leverage)) @ sums**2)


def clustered_dof(sizes: Floats, leverage: Floats) -> float:
    """From the clusters' expected variances, to scale. Uneven clusters count as fewer."""
    return max(1.0, 1 / float(clustered_variance(sizes / sizes.sum(), leverage)))


def sums_by(clusters: Ints | None, values: Floats) -> Floats:
    """Each cluster's total of a column, or of each column."""
    if clusters is None:
        return values
    if values.ndim == 1:
        return np.asarray(np.bincount(clusters, values), float)
    entries = np.ones(len(clusters)), clusters, np.arange(len(clusters) + 1)
    return np.asarray(csc_array(entries, shape=(int(clusters.max()) + 1, len(clusters))) @ values)

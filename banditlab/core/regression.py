"""What regressions share: independent columns, ridge penalties and clusters' sums."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_array

from banditlab.core.arrays import Floats, Ints, chunks

COLLINEAR = 1e-10  # of a column's variance that the others leave unexplained
PENALTIES = np.geomspace(1e-1, 1e8, 28)
CACHED_WIDTH = 256  # `chunks` of this width stay in the processor's cache


class Moments(NamedTuple):
    rows: int
    means: Floats
    gram: Floats  # of the columns less their means

    @classmethod
    def of(cls, *blocks: Floats, centre: bool = True) -> "Moments":
        """Of columns or blocks of columns, side by side. No copy of them is made."""
        parts, rows = [np.atleast_2d(block.T) for block in blocks], len(blocks[0])
        means = np.concatenate([part @ np.ones(rows) for part in parts]) * centre / max(rows, 1)
        gram = np.zeros((len(means), len(means)))
        for some in chunks(rows, CACHED_WIDTH):
            centred = np.concatenate([part[:, some] for part in parts], dtype=float)
            centred -= means[:, None]
            gram += centred @ centred.T
        return cls(rows, means, gram)

    def take(self, places: Ints) -> "Moments":
        return Moments(self.rows, self.means[places], self.gram[places][:, places])

    def independent(self) -> Ints:
        if not len(self.means):
            return np.arange(0)
        variance = np.diag(self.gram)
        size = variance + self.rows * self.means**2
        scale = np.sqrt(np.where(variance > 1e-24 * size, variance, np.inf))
        # Of equal columns the first is kept, whatever the rounding.
        scale = scale * (1 + 1e-9 * np.arange(len(scale)))
        _, order, rank, _ = lapack.dpstrf(self.gram / np.outer(scale, scale), tol=COLLINEAR)
        return np.asarray(np.sort(order[:rank] - 1))


def independent(columns: Floats, *, centre: bool = True) -> Ints:
    """The places of as many columns as are linearly independent, of a constant too if `centre`."""
    return Moments.of(columns, centre=centre).independent()


def ridge(
    matrix: Floats, targets: Floats, weights: Floats, penalties: Floats = PENALTIES
) -> Floats:
    """An intercept and then the slopes, for each column of `targets`.

    The penalty is chosen by generalised cross-validation.
    """
    centre, level = (weights @ part / weights.sum() for part in (matrix, targets))
    is_long, gram, crossed, squares = matrix.shape[1] <= len(matrix), np.zeros(()), 0.0, 0.0
    # In pieces, as fresh memory for a copy of a long table costs more than the fit.
    for rows in chunks(len(matrix), CACHED_WIDTH) if is_long else [slice(None)]:
        root = np.sqrt(weights[rows])
        inputs, wanted = (matrix[rows] - centre).T, (targets[rows] - level).T
        inputs *= root
        wanted *= root
        gram = gram + (inputs @ inputs.T if is_long else inputs.T @ inputs)
        crossed += inputs @ wanted.T
        squares += np.einsum("ij,ij->", wanted, wanted)
    values, vectors = np.linalg.eigh(gram)
    if not is_long:  # the same directions, from the smaller product
        kept = values > COLLINEAR * values[-1]
        values, vectors = values[kept], inputs @ (vectors[:, kept] / np.sqrt(values[kept]))
    rotated = np.dot(vectors.T, crossed)
    inverse = 1 / (values.clip(0) + penalties[:, None])
    explained = (inverse * (2 - values * inverse)) @ (rotated**2).sum(axis=1)
    freedom = (len(matrix) - 1 - inverse @ values).clip(1e-9)
    best = ((squares - explained) / freedom**2).argmin()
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
    if values.flags.f_contiguous and values.size:
        return np.array([np.bincount(clusters, column) for column in values.T], float).T
    entries = np.ones(len(clusters)), clusters, np.arange(len(clusters) + 1)
    return np.asarray(csc_array(entries, shape=(int(clusters.max()) + 1, len(clusters))) @ values)

"""Free-form surfaces over the pairs of columns in which a model's residuals show a pattern."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.core.bands import banded, quantile_edges

GRID = 10  # knots along each side
MOST_PAIRS = 4
MOST_MULTIPLIED_COLUMNS = 1_000
BANDS = 6
CLEAR = 0.01  # the chance that noise shows as clear a pattern in some pair
RARE = 0.09  # the variance of a class that has a tenth of the rows
DOUBTFUL_PENALTY = 2.0
MOST_SEARCH_ROWS = 30_000


def _marks(inputs: Floats) -> Any:
    """(Columns x bands) x rows, of ones and zeros."""
    bands = banded(inputs, quantile_edges(inputs[:5000], BANDS)).T
    marks = bands[:, None] == np.arange(BANDS, dtype=np.uint8)[:, None]
    return marks.reshape(-1, len(inputs)).astype(np.float32)


def patterned_columns(inputs: Floats, target: Floats, residual: Floats, count: int) -> Ints:
    """Those in whose bands the target, the residual or its size differs most, and those whose
    product with another column goes with the residual."""
    some = slice(min(MOST_SEARCH_ROWS, max(2_000_000 // inputs.shape[1], 2_000)))
    signs = np.column_stack([target[some], residual[some], np.abs(residual[some])])
    signs = (signs - signs.mean(axis=0)) / signs.std(axis=0).clip(1e-300)
    marks = _marks(inputs[some])
    sizes = marks.sum(axis=1)
    excess = (marks @ signs.astype(np.float32)) ** 2 / sizes.clip(1)[:, None] - (sizes > 0)[:, None]
    strength = excess.reshape(inputs.shape[1], -1).sum(axis=1)
    if inputs.shape[1] <= MOST_MULTIPLIED_COLUMNS:
        columns = inputs[some].astype(np.float32).clip(-3, 3)
        columns = (columns - columns.mean(axis=0)) / columns.std(axis=0).clip(1e-6)
        trends = (columns * signs[:, [1]].astype(np.float32)).T @ columns
        strength += np.max(trends**2, axis=1) / len(columns)
    return np.sort(np.argsort(-strength, kind="stable")[:count])


def _patterned_pairs(inputs: Floats, pull: Floats, weight: Floats) -> dict[tuple[int, int], bool]:
    """Those whose cells' residuals differ, on a coarse grid or a finer one; and whether clearly."""
    marks, count, scale = _marks(inputs), inputs.shape[1], pull.std() or 1
    pulled, (a, b) = marks * (pull / scale).astype(np.float32), np.triu_indices(count, 1)
    # A cell that met none of a rare class shows no noise, so the model's own variance stands in.
    is_rare = weight.mean() < RARE
    noisy = marks * (np.sqrt(weight) / scale).astype(np.float32) if is_rare else pulled
    sums, rows = np.array([pulled @ marks.T, noisy @ noisy.T], float), marks.sum(axis=1)
    tests = list[Any]()
    for merged in (2, 1):
        side = count, BANDS // merged, merged
        totals, noise = sums.reshape(2, *side, *side).sum(axis=(3, 6)).swapaxes(2, 3)[:, a, b]
        sizes = np.count_nonzero(rows.reshape(side).sum(axis=2), axis=1)
        statistic = np.sum(totals**2 / np.where(noise > 0, noise, np.inf), axis=(1, 2))
        dof = np.count_nonzero(noise, axis=(1, 2)) - (sizes[a] + sizes[b]) / 2  # less the margins'
        # There is nothing to test if one column repeats the other, or both have two values.
        own = (dof > 0) & ((sizes[a] - 1) * (sizes[b] - 1) > 1)
        found = chdtrc(dof[own], statistic[own]), -statistic[own] / dof[own], a[own], b[own]
        tests += zip(*(part.tolist() for part in found), strict=True)
    pairs: dict[tuple[int, int], bool] = {}
    for p, _, first, second in sorted(tests):
        if (expected := p * max(len(tests), 10)) < 1 and len(pairs) < MOST_PAIRS:
            pairs.setdefault((first, second), expected < CLEAR)
    return pairs


def fit_surfaces(
    inputs: Floats, residual: Floats, weight: Floats, penalty: float
) -> Callable[[Floats], Floats] | None:
    """Bilinear interpolation on a grid for each such pair, fitted by ridge regression.

    `penalty` is for a clear pattern. It may be slight: a model's noise averages out of an effect,
    and its bias does not.
    """
    pull = residual * weight
    pairs = _patterned_pairs(*(part[:MOST_SEARCH_ROWS] for part in (inputs, pull, weight)))
    if pairs and len(inputs) > 2 * MOST_SEARCH_ROWS:  # all of the rows settle the doubtful ones
        columns = sorted({column for pair in pairs for column in pair})
        again = _patterned_pairs(inputs[:, columns], pull, weight)
        pairs = {(columns[a], columns[b]): True for (a, b), is_clear in again.items() if is_clear}
    if not pairs:
        return None
    knots = {}
    for column in {column for pair in pairs for column in pair}:
        even = np.quantile(inputs[:MOST_SEARCH_ROWS, column], np.linspace(0.003, 0.997, GRID))
        knots[column] = (even + np.linspace(even[0], even[-1], GRID)) / 2  # the tails need some too

    def basis(new: Floats) -> Any:
        places, shares = [], []
        for at, pair in enumerate(pairs):
            u, v = (np.interp(new[:, column], knots[column], np.arange(GRID)) for column in pair)
            i, j = (np.minimum(side.astype(np.int32), GRID - 2) for side in (u, v))
            for row, column in ((i, j), (i, j + 1), (i + 1, j), (i + 1, j + 1)):
                places.append((at * GRID + row) * GRID + column)
                shares.append((1 - np.abs(u - row)) * (1 - np.abs(v - column)))
        starts = np.arange(len(new) + 1) * len(places)
        entries = np.ravel(shares, "F"), np.ravel(places, "F"), starts
        return csr_array(entries, shape=(len(new), len(pairs) * GRID**2))

    size = len(pairs) * GRID**2
    gram, totals = np.zeros((size, size)), np.zeros(size)
    for rows in chunks(len(inputs), 256):  # a sparse product is slow once it outgrows the cache
        design = basis(inputs[rows])
        weighted = design.copy()
        weighted.data *= np.repeat(weight[rows], 4 * len(pairs))
        gram += (design.T @ weighted).toarray()
        totals += pull[rows] @ design
    penalties = np.repeat(np.where(list(pairs.values()), penalty, DOUBTFUL_PENALTY), GRID**2)
    heights = np.linalg.solve(gram + np.diag(penalties), totals)
    return lambda new: np.asarray(basis(new) @ heights)

"""Free-form surfaces over the pairs of columns in which a model's residuals show a pattern."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from banditlab.core.arrays import Floats

GRID = 10  # knots along each side
MOST_PAIRS = 4
MOST_COLUMNS = 25
MOST_SEARCH_ROWS = 30_000


def _patterned_pairs(inputs: Floats, pull: Floats) -> list[tuple[int, int]]:
    """Those whose cells' residuals, on a coarse grid or a finer one, differ by more than chance."""
    varied = [at for at, column in enumerate(inputs.T) if len(np.unique(column[:500])) > 1]
    relation = np.abs(pull @ inputs[:, varied] ** 2)
    columns = sorted(np.array(varied, int)[np.argsort(-relation)[:MOST_COLUMNS]].tolist())
    tests, squared = [], pull**2
    for bands in (3, 6):
        edges = np.quantile(inputs[:5000, columns], np.arange(1, bands) / bands, axis=0).T
        cells = {
            at: np.searchsorted(e, inputs[:, at]) for at, e in zip(columns, edges, strict=True)
        }
        sizes = {at: np.count_nonzero(np.bincount(own)) for at, own in cells.items()}
        for a, b in combinations(columns, 2):
            if (sizes[a] - 1) * (sizes[b] - 1) > 1:
                cell = cells[a] * bands + cells[b]
                totals, noise = np.bincount(cell, pull), np.bincount(cell, squared)
                statistic = np.sum(totals[noise > 0] ** 2 / noise[noise > 0])
                dof = np.count_nonzero(noise) - (sizes[a] + sizes[b]) / 2  # the margins are fitted
                if dof > 0:  # as it is not if one column repeats the other
                    tests.append((chdtrc(dof, statistic), -statistic / dof, a, b))
    found = [(a, b) for p, _, a, b in sorted(tests) if p < 1 / max(len(tests), 10)]
    return list(dict.fromkeys(found))[:MOST_PAIRS]


def fit_surfaces(
    inputs: Floats, residual: Floats, weight: Floats, penalty: float
) -> Callable[[Floats], Floats] | None:
    """Bilinear interpolation on a grid for each such pair, fitted by ridge regression."""
    pull = residual * weight
    if not (pairs := _patterned_pairs(inputs[:MOST_SEARCH_ROWS], pull[:MOST_SEARCH_ROWS])):
        return None
    knots = np.quantile(inputs[:MOST_SEARCH_ROWS], np.linspace(0.003, 0.997, GRID), axis=0).T
    knots = (knots + np.linspace(knots[:, 0], knots[:, -1], GRID).T) / 2  # the tails need some too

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

    design = basis(inputs)
    gram = (design.T @ (design * weight[:, None])).toarray()
    heights = np.linalg.solve(gram + penalty * np.eye(len(gram)), design.T @ pull)
    return lambda new: np.asarray(basis(new) @ heights)

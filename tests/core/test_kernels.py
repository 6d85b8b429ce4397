import numpy as np
import pytest
from scipy import stats

from banditlab.core import linalg
from banditlab.core.compiled import kernel
from banditlab.core.normals import TAIL_START, normals


@kernel
def exercise(tiles, x, matrix, product, combined, scratch):
    linalg.multiply_symmetric(tiles, x, product)
    linalg.combine_rows(matrix, x, combined)
    numbers = linalg.quadratic_form(tiles, x), linalg.largest_row_sum(tiles, scratch)
    linalg.subtract_outer(tiles, x, 0.3)
    return numbers


@pytest.mark.parametrize("size", [1, 3, 4, 5, 11, 16, 37])
def test_tiled_algebra_matches_numpy(size):
    rng = np.random.default_rng(size)
    half, x = rng.normal(size=(size, size)), rng.normal(size=size)
    symmetric, room = half + half.T, linalg.padded(size)
    matrix, tiles = rng.normal(size=(size, room)), linalg.tiled(symmetric)
    product, combined, scratch = np.empty((3, room))

    form, row_sum = exercise(tiles, np.pad(x, (0, room - size)), matrix, product, combined, scratch)

    assert form == pytest.approx(x @ symmetric @ x)
    assert row_sum == pytest.approx(np.abs(symmetric).sum(axis=1).max())
    assert product[:size] == pytest.approx(symmetric @ x)
    assert combined == pytest.approx(x @ matrix)
    assert tiles == pytest.approx(linalg.tiled(symmetric - 0.3 * np.outer(x, x)))


def test_normals_are_normal_into_the_tails():
    draws = normals(np.random.default_rng(0), 10_000_000)
    tails = np.array([TAIL_START, 4.0, 4.4, np.inf])
    edges = np.concatenate([-tails[::-1], np.linspace(-3.5, 3.5, 400), tails])
    expected = len(draws) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 0.001


def test_normals_are_independent_within_and_between_fills():
    rng = np.random.default_rng(1)
    draws = np.array([normals(rng, 4) for _ in range(50_000)])
    pairs = np.hstack([draws[1:], draws[:-1]])
    correlations = np.corrcoef(np.hstack([pairs, pairs**2]).T) - np.eye(16)
    assert np.abs(correlations).max() < 0.035

import sys

import numpy as np
import pytest
from scipy import stats

from banditlab.core import linalg
from banditlab.core.compiled import kernel
from banditlab.core.normals import TAIL_START, normals
from banditlab.policies.choice import leader


@kernel
def exercise(tiles, source, x, matrix, product, combined, part, scratch):
    linalg.copy_in(source, x)
    linalg.multiply_symmetric(tiles, x, product)
    linalg.combine_rows(matrix, x, combined)
    numbers = linalg.quadratic_form(tiles, x), linalg.split_last(tiles, len(source), part, scratch)
    linalg.subtract_outer(tiles, x, 0.3)
    return numbers


@pytest.mark.parametrize("size", [1, 3, 4, 5, 11, 16, 37])
def test_tiled_algebra_matches_numpy(size):
    rng = np.random.default_rng(size)
    half, x = rng.normal(size=(size, size)), rng.normal(size=size)
    symmetric, room = half @ half.T, linalg.padded(size)
    matrix, tiles = rng.normal(size=(size, room)), linalg.tiled(symmetric)
    padded_x, product, combined, part, scratch = np.zeros((5, room))

    form, row_sum = exercise(tiles, x, padded_x, matrix, product, combined, part, scratch)

    assert form == pytest.approx(x @ symmetric @ x)
    column = symmetric[-1] / np.sqrt(symmetric[-1, -1])
    assert part[:size] == pytest.approx(column)
    rest = np.abs(symmetric - np.outer(column, column))
    assert row_sum == pytest.approx(rest.sum(axis=1).max(), abs=1e-9)
    assert product[:size] == pytest.approx(symmetric @ x)
    assert combined == pytest.approx(x @ matrix)
    assert tiles == pytest.approx(linalg.tiled(symmetric - 0.3 * np.outer(x, x)))


@pytest.mark.parametrize("count", [1, 3, 4, 5, 63, 64, 65, 66, 131])
def test_leader_finds_the_last_best_eligible_action_and_its_ties(count):
    rng = np.random.default_rng(count)
    for _ in range(200):
        scores = rng.choice([np.nan, -np.inf, *rng.normal(size=rng.integers(1, 2 * count))], count)
        eligible = rng.random(count) < rng.choice([0.1, 0.7, 1])
        known = [(s, a) for a, s in enumerate(scores) if eligible[a] and not np.isnan(s)]
        best = [action for score, action in known if score == max(known)[0]]
        assert leader(scores, eligible) == (max(best, default=0), len(best))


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


def test_a_kernel_keeps_no_generator():
    rng = np.random.default_rng(0)
    normals(rng, 3)
    references = sys.getrefcount(rng)
    for _ in range(5):
        normals(rng, 3)
    assert sys.getrefcount(rng) == references

import itertools
import sys

import numpy as np
import pytest
from scipy import stats

from banditlab.core import lanes, linalg, series
from banditlab.core.compiled import kernel
from banditlab.core.normals import TAIL_START, normals
from banditlab.core.products import RightFactor
from banditlab.core.steps import steps
from banditlab.policies.choice import draw_evenly, leader
from banditlab.policies.ridge import MARGIN


@kernel
def exercise(tiles, source, x, product, part):
    linalg.copy_in(source, x)
    forms = linalg.quadratic_form(tiles, x), linalg.multiply_symmetric(tiles, x, product)
    bound = linalg.split_last(tiles, len(source), part)
    linalg.subtract_outer(tiles, x, 0.3)
    return forms, bound


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 11, 16, 37])
def test_tiled_algebra_matches_numpy(size):
    rng = np.random.default_rng(size)
    half, x = rng.normal(size=(size, size)), rng.normal(size=size)
    symmetric = half @ half.T
    tiles, (padded_x, product, part) = linalg.tiled(symmetric), np.zeros((3, linalg.padded(size)))

    forms, bound = exercise(tiles, x, padded_x, product, part)

    assert forms == pytest.approx([x @ symmetric @ x] * 2)
    column = symmetric[-1] / np.sqrt(symmetric[-1, -1])
    assert part[:size] == pytest.approx(column)
    assert product[:size] == pytest.approx(symmetric @ x)
    assert tiles == pytest.approx(linalg.tiled(symmetric - 0.3 * np.outer(x, x)))
    if size > 1:
        values = np.linalg.eigvalsh(symmetric - np.outer(column, column))[1:]
        assert bound == pytest.approx(values.mean() + values.std() * np.sqrt(size - 2))
        assert bound * MARGIN >= values.max()


@kernel
def fill_and_multiply(panel, vectors, x, each, singly):
    for action in range(len(vectors)):
        linalg.set_one(panel, action, vectors[action])
        linalg.add_to_one(panel, action, -3.0, vectors[action])
    for action in range(len(vectors)):
        singly[action] = linalg.dot_one(panel, action, x)
    linalg.dot_each(panel, x, each)


@pytest.mark.parametrize(("actions", "size"), [(1, 4), (5, 8), (8, 4), (9, 12), (101, 24)])
def test_panels_match_numpy(actions, size):
    rng = np.random.default_rng(actions)
    vectors, x = rng.normal(size=(actions, size)), rng.normal(size=size)
    [panel], (each, singly) = linalg.empty_panels(1, actions, size), linalg.per_action(2, actions)
    fill_and_multiply(panel, vectors, x, each, singly)
    assert each[:actions] == pytest.approx(-2 * vectors @ x)
    assert singly[:actions] == pytest.approx(-2 * vectors @ x)
    assert np.isnan(each[actions:]).all()


@kernel
def tabulate(x, exps, densities, cdfs):
    for at in steps(0, len(x), 8):
        lanes.store(exps, at, series.exp(10.0 * lanes.load(x, at, 8) - 27.5))
        density, cdf = series.normal(lanes.load(x, at, 8))
        lanes.store(densities, at, density)
        lanes.store(cdfs, at, cdf)


def test_series_match_the_library():
    x, (exps, densities, cdfs) = np.linspace(-5.5, 10, 4000), np.zeros((3, 4000))
    tabulate(x, exps, densities, cdfs)
    within = abs(10 * x - 27.5) <= 50
    assert exps[within] == pytest.approx(np.exp(10 * x - 27.5)[within], rel=1e-12, abs=0)
    assert exps[x < -2.25] == pytest.approx(np.exp(-50), rel=1e-12, abs=0)
    assert densities == pytest.approx(stats.norm.pdf(x), rel=1e-7, abs=0)
    assert cdfs == pytest.approx(stats.norm.cdf(x), rel=1e-7, abs=0)


@kernel
def count_steps(start, stop, by):
    turns = total = 0
    for at in steps(start, stop, by):
        turns, total = turns + 1, total + at
    return turns, total


def test_steps_are_a_range():
    for bounds in itertools.product([0, 1, 8], [-3, 0, 1, 8, 9, 70], [1, 4, 64]):
        assert count_steps(*bounds) == (len(range(*bounds)), sum(range(*bounds)))


@pytest.mark.parametrize("count", [1, 3, 7, 8, 9, 63, 64, 65, 66, 131])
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
    rng, eligible = np.random.default_rng(0), np.ones(3, bool)
    draw_evenly(eligible, rng)
    owned = rng, rng.bit_generator, rng.bit_generator.capsule
    references = list(map(sys.getrefcount, owned))
    for _ in range(5):
        draw_evenly(eligible, rng)
    assert list(map(sys.getrefcount, owned)) == references


@kernel
def draws_of_each_width(rng):
    return rng.random(), rng.standard_normal(), rng.random(dtype=np.float32)


@pytest.mark.parametrize("bits", [np.random.SFC64, np.random.PCG64, np.random.MT19937])
def test_a_kernel_draws_what_numpy_would_and_moves_the_generator_on(bits):
    lent, plain = np.random.Generator(bits(3)), np.random.Generator(bits(3))
    for _ in range(3):
        assert draws_of_each_width(lent) == draws_of_each_width.py_func(plain)
    assert lent.random() == plain.random()


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 16, 37])
def test_products_match_numpy(width):
    rng = np.random.default_rng(width)
    for rows, height in itertools.product([0, 1, 3, 4, 63, 64, 65, 131], [1, 2, 13]):
        left, right = rng.normal(size=(rows, height)), rng.normal(size=(height, width))
        np.testing.assert_allclose(RightFactor(right).after(left), left @ right, atol=1e-12)
    with pytest.raises(ValueError, match="do not fit"):
        RightFactor(right).after(left[:, 1:])

import numpy as np
import pytest
from intervals import measure
from scipy import optimize

import banditlab as bl
from banditlab.estimators import likelihood


def slow_profile(points, mean=None):
    """The largest sum of log(1 + a * excess + b * (score - mean)), by nested line searches."""
    excess, score, count = points.T
    gap = 0 * score if mean is None else score - mean

    def best_for(b):
        edges = -(1 + b * gap) / excess
        low, high = edges[excess > 0].max(), edges[excess < 0].min()
        if low >= high:
            return -1e6 * abs(b)

        def loss(a):
            return -count @ np.log(np.maximum(1 + a * excess + b * gap, 1e-300))

        options = {"xatol": 1e-13}
        return -optimize.minimize_scalar(loss, bounds=(low, high), options=options).fun

    if mean is None:
        return best_for(0)
    return -optimize.minimize_scalar(lambda b: -best_for(b), (0, 1e-4), tol=1e-10).fun


def random_points(rng):
    rows, heaviest = rng.choice([8, 60, 400]), rng.choice([3, 30, 1000])
    weights = np.minimum(rng.lognormal(-0.5, 1, rows), heaviest) * (rng.random(rows) < 0.9)
    rewards = rng.random(rows) < rng.choice([0.0, 0.03, 0.5])
    seen = np.c_[weights - 1, weights * rewards, np.ones(rows)]
    return np.r_[seen, [[-1, 0, 0], [heaviest - 1, 0, 0], [heaviest - 1, heaviest, 0]]]


@pytest.mark.parametrize("seed", range(12))
def test_the_upper_bound_is_where_a_slow_search_finds_the_threshold(seed):
    points = random_points(np.random.default_rng(seed))
    tilt, misfit = likelihood.best_tilt(points)
    upper = -likelihood.least_mean(points * [1, -1, 1], tilt, misfit + 1.92)
    assert misfit == pytest.approx(slow_profile(points), abs=1e-4)
    assert slow_profile(points, upper) - misfit == pytest.approx(1.92, abs=5e-3)


def test_pooling_moves_a_bound_by_under_a_thousandth():
    rng = np.random.default_rng(0)
    excess = rng.lognormal(-0.5, 1, 100_000) - 1
    score = (excess + 1) * rng.normal(size=100_000)
    pooled = likelihood.pooled([(excess, score)], len(score), (excess.std(), score.std()))
    bounds = []
    for points in (pooled, np.c_[excess, score, np.ones(100_000)]):
        tilt, misfit = likelihood.best_tilt(points)
        bounds.append(likelihood.least_mean(points, tilt, misfit + 1.92))
    assert bounds[0] == pytest.approx(bounds[1], abs=1e-3 * 1.96 * score.std() / 100_000**0.5)


@pytest.mark.parametrize(
    "regime",
    ["heavy weights, 1k rows", "a blind spot", "repeated users", "revenue, 40 sales", "good model"],
)
def test_intervals_cover_the_truth(regime):
    hits, widths = measure(regime, replications=150)
    assert hits[1:].min() >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 150)
    if regime == "good model":
        assert widths[[1, 3]].max() <= 1.15 * widths[0]


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 0), (1e-6, 0), (-1, 0), (1, 1000), (1, 1e6), (1, -1e9)]
)
def test_intervals_follow_the_rewards_units(scale, shift):
    rng = np.random.default_rng(0)
    action, context = rng.integers(3, size=2000), rng.normal(size=(2000, 1))
    reward = rng.lognormal(size=2000) + context[:, 0] * (action == 1)

    def evaluate(reward):
        log = bl.Log(action=action, reward=reward, propensity=[1 / 3] * 2000, context=context)
        return bl.evaluate(log, (context[:, 0] > 0).astype(int))

    plain, changed = evaluate(reward), evaluate(scale * reward + shift)
    values = sorted((np.array(changed.interval) - shift) / scale)
    assert values == pytest.approx(plain.interval, abs=1e-3)
    lifts = sorted(np.array(changed.lift_interval) / scale)
    assert lifts == pytest.approx(plain.lift_interval, abs=1e-3)


def test_a_constant_reward_is_not_known_exactly():
    log = bl.Log(action=[0, 1] * 50, reward=[5.0] * 100, propensity=[0.5] * 100)
    result = bl.evaluate(log, {1: 1.0})
    assert result.value == pytest.approx(5)
    assert result.interval[0] < 4.9 < 5.1 < result.interval[1]

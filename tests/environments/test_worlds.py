import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import banditlab as bl
from banditlab import environments as worlds
from banditlab.cli.building import build
from banditlab.cli.presets import SHIPPED, read_yaml


def draw(world, *sizes):
    """One of each of a block's arrays, over all the sizes."""
    blocks = list(world.blocks(np.random.default_rng(0), np.random.default_rng(1), sizes))
    parts = {
        name: [vars(b)[name] for b in blocks]
        for name, x in vars(blocks[0]).items()
        if x is not None
    }
    return worlds.Block(**{name: np.concatenate(arrays) for name, arrays in parts.items()})


def fit(block, rows=slice(None)):
    return np.linalg.lstsq(block.contexts[rows], block.means[rows])[0]


SCENARIOS = {"continuous_prices", "slates"}  # which no policy plays
PLAYED = [p for p in sorted(SHIPPED.glob("environments/*.yaml")) if p.stem not in SCENARIOS]


@pytest.mark.parametrize("path", PLAYED, ids=lambda path: path.stem)
def test_rewards_average_to_the_stated_means_and_can_be_logged(path):
    world = build(read_yaml(path), path.stem, worlds.Environment)
    block = draw(world, 64, 1, 3000 if path.stem == "sparse_actions" else 40_000)
    rewards = block.means if block.rewards is None else block.rewards
    errors = rewards[:, 0] + (0 if block.noise is None else block.noise) - block.means[:, 0]
    assert abs(errors.mean()) <= 4 * errors.std() / len(errors) ** 0.5
    run = bl.simulate(world, bl.policies.Uniform(), rounds=200, replications=1)
    assert run.log().reward.mean() == pytest.approx(run.mean_rewards.item())


def test_only_the_relevant_features_matter():
    slopes = fit(draw(worlds.Linear(3, 40, relevant=4), 200))
    assert (np.abs(slopes).max(axis=1) > 1e-9).sum() == 4
    with pytest.raises(bl.InputError, match="relevant must be at most"):
        worlds.Linear(3, 2, relevant=4)


def test_action_features_share_one_model_and_have_the_stated_correlation():
    block = draw(worlds.ActionFeatures(3, 4, features=2, correlation=0.6), 7, 5000)
    contexts = np.c_[np.ones(5007), block.contexts]
    rows = np.einsum("taf,tc->tafc", block.action_features, contexts).reshape(-1, 12)
    assert np.linalg.lstsq(rows, block.means.ravel())[1] == pytest.approx(0, abs=1e-12)
    expected = 0.6 + 0.4 * np.eye(3)
    assert np.cov(block.action_features[:, :, 0].T) == pytest.approx(expected, abs=0.07)


def test_abrupt_drift_changes_at_each_period_whatever_the_blocks():
    world = worlds.Drifting(3, 2, period=50, abrupt=True)
    whole, cut = draw(world, 200), draw(world, 30, 20, 1, 110, 39)
    fits = [fit(whole, slice(start, start + 50)) for start in range(0, 200, 50)]
    expected = np.einsum("tf,tfa->ta", cut.contexts, np.repeat(fits, 50, axis=0))
    assert cut.means == pytest.approx(expected)
    assert np.abs(np.diff(fits, axis=0)).max(axis=(1, 2)).min() > 0.3


def test_gradual_drift_is_continuous_and_a_study_holds_it_still():
    world = worlds.Drifting(3, 1, period=100)
    block = draw(world, 64, 36, 301)
    slopes = block.means / block.contexts
    assert np.abs(np.diff(slopes, axis=0)).max() < 0.06
    assert np.ptp(slopes, axis=0).min() > 0.5
    still = draw(world.for_study(), 64, 300)
    assert still.means == pytest.approx(still.contexts * slopes[0])


def test_the_wheel_pays_its_jackpot_by_quadrant_on_the_rim():
    block = draw(worlds.Wheel(radius=0.8), 20_000)
    (x, y), best = block.contexts.T, block.means.argmax(axis=1)
    quadrant = np.select([(x > 0) & (y > 0), y > 0, x < 0], [1, 2, 3], 4)
    assert np.array_equal(best, quadrant * (np.hypot(x, y) > 0.8))
    assert (best > 0).mean() == pytest.approx(1 - 0.8**2, abs=0.012)


def test_squares_make_the_quadratic_world_linear_and_its_past_is_narrow():
    block = draw(worlds.Quadratic(squares=True), 100)
    assert np.linalg.lstsq(np.c_[block.contexts, np.ones(100)], block.means)[1].max() < 1e-20
    assert (draw(worlds.Quadratic().for_warm_start(), 100).means.argmax(axis=1) == 2).all()


def test_the_nonlinear_world_defeats_a_linear_policy():
    policies = [bl.policies.LinUCB(), bl.policies.KernelUCB()]
    regret = bl.simulate(worlds.Nonlinear(), policies, rounds=4000, replications=3).summary.regret
    assert regret["kernel_ucb"] < 0.5 * regret["linucb"]


def test_only_eligible_actions_are_played():
    world = worlds.Linear(5, 2, availability=0.3)
    log = bl.simulate(world, bl.policies.Thompson(), rounds=4000, replications=1).log()
    eligible = log.eligible.toarray()
    assert eligible.mean() == pytest.approx(0.3 + 0.7**5 / 5, abs=0.012)
    assert np.array_equal(log.logging_probabilities > 0, eligible)


def test_a_user_keeps_one_taste_across_blocks():
    block = draw(worlds.Linear(3, 2, visits=7), 10, 1, 3, 686)
    plain = draw(worlds.Linear(3, 2), 10, 1, 3, 686)
    tastes = (block.means - plain.means).reshape(100, 7, 3)
    assert np.array_equal(block.users, np.arange(700) // 7)
    assert np.ptp(tastes, axis=1).max() < 1e-12
    assert tastes[:, 0].std() == pytest.approx(1, abs=0.15)


def test_intervals_cover_with_repeated_users():
    world, uniform = worlds.Linear(3, 2, visits=20), bl.policies.Uniform()
    curves = bl.study(world, uniform, uniform, estimators=[bl.estimators.IPS()], rows=2000).curves
    assert curves.coverage.item() == pytest.approx(0.95, abs=0.045)


def test_the_logger_sees_the_confounder_and_the_log_does_not():
    world, logger = worlds.Confounded(), bl.policies.EpsilonGreedy(0.3)
    log = bl.simulate(world, logger, rounds=100, replications=1).log()
    assert list(log.context) == ["x0", "x1", "x2", "x3", "x4"]
    estimators = [bl.estimators.IPS(), bl.estimators.DM()]
    found = bl.study(
        world, logger, bl.policies.LinUCB(), estimators=estimators, rows=2000, replications=40
    )
    ips, dm = found.curves.itertuples()
    assert abs(ips.bias) < 3 * ips.bias_std_error
    assert dm.bias > 10 * dm.bias_std_error
    blind = bl.study(
        worlds.Confounded(confounding=0),
        logger,
        bl.policies.LinUCB(),
        estimators=estimators,
        rows=10,
        replications=1,
    )
    assert found.true_value < blind.true_value + 0.02  # the target gains nothing from it


def test_a_labelled_table_is_read_as_spreadsheets_and_pandas_save_it(tmp_path):
    path = tmp_path / "table.csv"
    table = pd.DataFrame({"size": ["1,5", "?", "3,5", "2,5"], "label": ["é", "é", "b", "b"]})
    table.to_csv(path, sep=";", encoding="cp1252")
    with pytest.raises(bl.InputError, match="encoding=cp1252"):
        worlds.Classification(path).feature_names()
    world = worlds.Classification(path, encoding="cp1252")
    assert world.feature_names() == ["size", "size is blank"]
    assert world.action_ids() == ["b", "é"]


def test_an_infinite_feature_of_a_labelled_table_is_named():
    table = pd.DataFrame({"size": [1, np.inf, 3], "label": ["a", "b", "a"]})
    with pytest.raises(bl.InputError, match="'size' is infinite in 1 row, at row 2"):
        worlds.Classification(table).feature_names()


def test_one_bad_cell_does_not_turn_a_labelled_tables_numbers_into_categories():
    table = pd.DataFrame({"size": [*map(str, range(29)), "#DIV/0!"], "label": ["a", "b"] * 15})
    with pytest.raises(bl.InputError, match="not a number in 1 row, first at row 30"):
        worlds.Classification(table).feature_names()
    codes = table.assign(size=["2", "3", "4", "5", "more"] * 6)
    assert len(worlds.Classification(codes).feature_names()) == 5


def test_the_digits_are_those_that_scikit_learn_loads():
    from sklearn.datasets import load_digits

    frame = load_digits(as_frame=True).frame
    worlds = bl.environments.Classification(), bl.environments.Classification(frame, "target")
    ours, theirs = (bl.draw_log(world, bl.policies.Uniform(), rounds=1797) for world in worlds)
    assert ours.to_frame().equals(theirs.to_frame())


@pytest.mark.parametrize(("signal", "offset"), [(1, 0), (0, -3), (8, -9), (300, 0), (1e300, 2)])
def test_a_clicks_chance_is_the_sigmoid_of_its_score(signal, offset):
    scores = draw(worlds.Linear(7, 3), 301).means
    chances = draw(worlds.Logistic(7, 3, signal=signal, offset=offset), 301).means
    np.testing.assert_allclose(chances, expit(offset + signal * scores), rtol=1e-10, atol=1e-22)

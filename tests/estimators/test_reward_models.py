import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import banditlab as bl
from banditlab.estimators import penalised, ridge
from banditlab.estimators.chances import Certain, Dense, Sparse
from banditlab.estimators.folds import CROSS_FITTING, assign_folds
from banditlab.estimators.heavy import HeavyWeights
from banditlab.estimators.reward_models import make_reward_model
from banditlab.estimators.tridiagonal import under_each_penalty
from banditlab.simulation.logged import LogFeatures
from made_up import shop


def predictions(model, log):
    expect, actions = make_reward_model(model, log, 0).on(slice(0, len(log))), len(log.actions)
    return np.transpose(
        [expect(Certain(len(log), actions, np.full(len(log), a))) for a in range(actions)]
    )


@pytest.mark.parametrize("model", ["ridge", LinearRegression(), LogisticRegression(), "boosting"])
def test_the_best_action_depends_on_the_context(model):
    table = shop()
    log = bl.read_log(table, context=["age", "country"])
    chosen = log.actions[predictions(model, log).argmax(axis=1)]
    assert (chosen == table["best"]).mean() > 0.85


def test_text_and_blanks_carry_signal():
    rng = np.random.default_rng(0)
    plan, action = rng.choice(["free", "paid", None], 900), rng.integers(2, size=900)
    tenure = np.where(rng.random(900) < 0.3, np.nan, rng.random(900))
    means = np.c_[(plan == "paid") + 0.0, pd.isna(plan) + 2.0 * np.isnan(tenure)]
    context = pd.DataFrame({"plan": plan, "tenure": tenure})
    log = bl.Log(action=action, reward=means[np.arange(900), action], context=context)
    assert predictions("ridge", log) == pytest.approx(means, abs=0.01)


@pytest.mark.parametrize("model", ["ridge", KNeighborsRegressor(1), RandomForestRegressor(4)])
def test_a_users_rewards_never_reach_their_own_predictions(model):
    table = shop(600).assign(user_id=np.arange(600) % 50)
    own = (table["user_id"] == 7).to_numpy()
    before, after = (
        predictions(model, bl.read_log(frame, context=["age"]))
        for frame in (table, table.assign(reward=table["reward"] + 5 * own))
    )
    assert after[own] == pytest.approx(before[own], abs=1e-12)
    assert np.abs(after - before)[~own].max() > 0.01


def likeliest_ridges(parts):
    """For pairs of inputs and targets, by the density of the targets under each penalty."""

    def deviance(penalty):
        spreads = [np.eye(len(y)) + x @ x.T / penalty for x, y in parts]
        misfit = sum(y @ np.linalg.solve(s, y) for s, (_, y) in zip(spreads, parts, strict=True))
        rows = sum(len(y) for _, y in parts)
        return rows * np.log(misfit) + sum(np.linalg.slogdet(s)[1] for s in spreads)

    penalty = min(penalised.PENALTIES, key=deviance)
    return [np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y) for x, y in parts]


@pytest.mark.parametrize("width", [0, 4, 32, 40, 150])
def test_the_ridges_and_their_penalties_match_direct_solves(width):
    rng = np.random.default_rng(0)
    context, action = rng.normal(size=(100, width)), rng.choice([0, 1, 3], 100)
    reward = 5 + action * (0.5 + context[:, :1].sum(axis=1)) + rng.normal(size=100)
    fold = rng.integers(5, size=100)
    inputs = penalised.Inputs([context], [], width)
    sample = penalised.Sample(inputs, reward, fold, CROSS_FITTING, np.arange(100), action)
    fitted = sample.fit_shared()[:, None] + sample.fit_own(width, 5)
    design = np.c_[np.full(100, penalised.CONSTANT), context]
    for held_out in range(5):
        x, y, taken = (column[fold != held_out] for column in (design, reward, action))
        (shared,) = likeliest_ridges([(x, y - y.mean())])
        left = y - y.mean() - x @ shared
        own = likeliest_ridges([(x[taken == a], left[taken == a]) for a in range(5)])
        found = fitted[held_out] @ np.c_[np.ones(100), context].T
        assert found == pytest.approx(y.mean() + (shared + own) @ design.T)


@pytest.mark.parametrize("changing", [False, True])
def test_action_features_predict_actions_that_were_hardly_logged(changing):
    rng, rows, actions = np.random.default_rng(0), 400, 150
    context, action = rng.normal(size=(rows, 1)), rng.integers(actions, size=rows)
    features = rng.normal(size=(rows if changing else 1, actions, 1))
    means = (1 + context) * features[:, :, 0]
    given = {"candidate_features": features} if changing else {"action_features": features[0]}
    log = bl.Log(
        action=action,
        reward=means[np.arange(rows), action],
        context=context,
        actions=actions,
        **given,
    )
    assert predictions("ridge", log) == pytest.approx(means, abs=0.05)


@pytest.mark.parametrize("model", ["ridge", LinearRegression()])
def test_every_form_of_probabilities_gives_the_plain_sums(model):
    log, rng = bl.read_log(shop(200), context=["age", "country"]), np.random.default_rng(0)
    matrix = rng.dirichlet([1, 1, 1], 200) * (rng.random((200, 3)) < 0.8) + [1e-3, 0, 0]
    matrix /= matrix.sum(axis=1, keepdims=True)
    chosen, logged = rng.integers(3, size=200), rng.integers(3, size=200)
    table, expect = predictions(model, log), make_reward_model(model, log, 0).on(slice(0, 200))
    for chances, plain in [
        (Dense(200, 3, matrix), matrix),
        (Dense(200, 3, matrix[:1]), np.tile(matrix[0], (200, 1))),
        (Sparse(200, 3, (*matrix.nonzero(), matrix[matrix > 0])), matrix),
        (Certain(200, 3, chosen), np.eye(3)[chosen]),
    ]:
        totals = np.zeros(3)
        of_logged, largest, *_ = chances.against(logged, totals)
        assert of_logged == pytest.approx(plain[np.arange(200), logged])
        assert (largest, *totals) == pytest.approx((plain.max(), *plain.sum(axis=0)))
        assert chances.expect(table) == pytest.approx((plain * table).sum(axis=1))
        groups = np.array([1, 0, 1])
        alike = groups == groups[logged, None]
        assert chances.on_groups(groups, groups[logged]) == pytest.approx(
            (plain * alike).sum(axis=1)
        )
        assert expect(chances) == pytest.approx((plain * table).sum(axis=1))


@pytest.mark.parametrize("actions", [2, 4, 5, 11])
def test_the_scan_reads_every_cell_and_none_of_the_next_row(actions):
    rng = np.random.default_rng(0)
    matrix, table = rng.dirichlet(np.ones(actions), 9), rng.normal(size=(9, actions))
    logged, totals = rng.integers(actions, size=9), np.zeros(actions)
    table[4, 0] = np.nan
    found = Dense(9, actions, matrix).against(logged, totals, table)
    plain = (matrix * table).sum(axis=1), table[np.arange(9), logged]
    np.testing.assert_allclose(found.looked_up, plain)
    assert (found.largest, *totals) == pytest.approx((matrix.max(), *matrix.sum(axis=0)))
    assert found.is_proper
    for first, last in [(1.5, -0.5), (0.5, 0.51), (1.0, np.nan)]:
        matrix[-1] = first, *np.zeros(actions - 2), last
        assert not Dense(9, actions, matrix).against(logged, totals).is_proper


def test_the_whole_table_is_the_predictions_for_each_action():
    log = bl.read_log(shop(200), context=["age", "country"])
    table = make_reward_model("ridge", log, 0).table(slice(0, 200))
    assert table == pytest.approx(predictions("ridge", log))


def test_folds_are_even_and_keep_users_whole():
    log = bl.read_log(shop(1000).assign(user_id=np.arange(1000) % 100))
    folds = assign_folds(log, 5, seed=0)
    assert np.bincount(folds).tolist() == [200] * 5
    assert (folds.reshape(10, 100) == folds[:100]).all()


@pytest.mark.parametrize("target", ["uniform", "one action a row"])
def test_ten_thousand_actions_need_no_rows_by_actions_array(target):
    rng, rows, actions = np.random.default_rng(0), 30_000, 10_000
    log = bl.Log(
        action=rng.integers(actions, size=rows),
        reward=rng.random(rows) < 0.1,
        propensity=np.full(rows, 1 / actions),
        context=rng.normal(size=(rows, 2)),
        actions=actions,
    )
    tracemalloc.start()
    result = bl.evaluate(log, target if target == "uniform" else rng.integers(actions, size=rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * actions / 2
    assert result.interval[0] < 0.1 < result.interval[1]
    assert result.leader.blocked_by is None


def test_a_log_of_one_user_still_gets_a_model():
    log = bl.read_log(shop().assign(user_id="only"), context=["age"])
    assert bl.estimate(log, "best")["dm"] == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize(("actions", "fit_rows"), [(3, 600), (3, 400), (100_000, 600)])
def test_looking_texts_up_predicts_as_their_indicators_do(monkeypatch, actions, fit_rows):
    rng = np.random.default_rng(0)
    texts = {"town": rng.zipf(1.6, 600).astype(str), "plan": rng.choice(["a", "b", None], 600)}
    context, action = pd.DataFrame({"age": rng.random(600), **texts}), rng.integers(3, size=600)
    reward = action * (context["town"] == "1") + (context["plan"] == "a") + rng.normal(size=600)
    log = bl.Log(action=action, reward=reward, context=context, actions=actions)
    monkeypatch.setattr(ridge, "MOST_FIT_ROWS", fit_rows)

    def predicted():
        return make_reward_model("ridge", log, 0).on(slice(50, 600))(
            Certain(550, actions, action[:550])
        )

    looked_up = predicted()
    monkeypatch.setattr(LogFeatures, "numbers", property(lambda self: self.problem.features))
    assert looked_up == pytest.approx(predicted(), abs=1e-9)


@pytest.mark.parametrize("size", [2, 3, 4, 5, 9, 70])
def test_every_penalty_is_tried_as_a_direct_solve_would(size):
    rows = np.random.default_rng(0).normal(size=(2, 3, size, 20))
    rows[0, 0], rows[1, 1, -1], rows[1, 2] = 0, 0, 100 * rows[1, 2]
    systems, penalties = rows @ rows.mT, np.array([0.01, 3, 1e7])
    forms, logs = under_each_penalty(systems, penalties)
    side, unit = systems[..., 1:, :1], np.eye(size - 1)
    for at, penalty in enumerate(penalties):
        matrix = systems[..., 1:, 1:] + penalty * unit
        solved = (side * np.linalg.solve(matrix, side)).sum(axis=(1, 2, 3))
        assert forms[:, at] == pytest.approx(solved)
        assert logs[:, at] == pytest.approx(np.linalg.slogdet(matrix / penalty)[1].sum(axis=1))


@pytest.mark.parametrize("sharpness", [0.05, 0.3, 5])
def test_the_plausible_weight_is_that_of_sorting_all_weights(sharpness):
    logger, target = np.random.default_rng(0).dirichlet([sharpness] * 5, (2, 300))
    heavy = HeavyWeights()
    for rows in (slice(100), slice(100, 300)):
        heavy.add(Dense(len(target[rows]), 5, target[rows]), logger[rows])
    is_finite = logger > 0
    weights, masses = target[is_finite] / logger[is_finite], target[is_finite]
    plain = max(min(weight, 2 * masses[weights >= weight].sum()) for weight in weights)
    assert plain <= heavy.plausible * (1 + 1e-9) <= 1.25 * plain
    assert heavy.any_infinite == target[~is_finite].any()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_named_logistic_model_is_scikit_learns(sign):
    table = shop(900)
    log = bl.read_log(table.assign(reward=sign * table["reward"]), context=["age", "country"])
    theirs = predictions(LogisticRegression(tol=1e-8), log)
    assert predictions("logistic", log) == pytest.approx(theirs, abs=0.005)

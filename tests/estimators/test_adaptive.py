"""Adaptive logs: models that see only the past, stabilised DR, and confidence sequences."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import hyp1f1
from sklearn.linear_model import LinearRegression

import banditlab as bl
from banditlab.core import arrays
from banditlab.estimators.preparation import prepare
from banditlab.estimators.uncertainty.sequences import confidence_sequence
from made_up import shop


def greedy_logs(runs, rows, seed=0, floor=0.02):
    """Two arms that both pay 0.5, and a logger that all but drops the one that is behind."""
    rng = np.random.default_rng(seed)
    wins, plays = np.ones((2, runs)), np.full((2, runs), 2.0)
    chances, actions = np.empty((2, rows, runs))
    rewards = (rng.random((rows, runs)) < 0.5).astype(float)
    for row in range(rows):
        lead = np.diff(wins / plays, axis=0)[0]
        chances[row] = 0.5 + np.sign(lead) * (0.5 - max(floor, 0.5 / (row + 1)))
        actions[row] = rng.random(runs) < chances[row]
        played = np.array([1 - actions[row], actions[row]])
        wins, plays = wins + played * rewards[row], plays + played
    for chance, action, reward in zip(chances.T, actions.T, rewards.T, strict=True):
        logger = np.c_[1 - chance, chance]
        yield bl.Log(action=action.astype(int), reward=reward, logging_probabilities=logger)


def weighed(log, target, use_model=True, **options):
    options = bl.estimators.EvaluateOptions(**options)
    return next(prepare(log, target, options, use_model=use_model).weighed())[1]


@pytest.mark.parametrize("model", ["ridge", LinearRegression()])
def test_no_prediction_or_count_depends_on_its_own_row_or_a_later_one(model):
    table = shop(500).assign(time=np.random.default_rng(1).permutation(500))

    def terms(table):
        log = bl.read_log(table, context=["age"])
        return bl.estimators.AdaptiveDR().terms_of(weighed(log, "uniform", reward_model=model))

    before = terms(table)
    for cut in (5, 15, 60, 250):
        late = table["time"] >= cut
        changed = {
            "reward": table["reward"] + 7 * late,
            "propensity": table["propensity"] / (1 + late),
        }
        after = terms(table.assign(**changed))
        for name in ("predicted", "direct", "row_weight"):
            old, new = getattr(before, name), getattr(after, name)
            np.testing.assert_allclose(new[: cut + 1], old[: cut + 1], atol=1e-12)
        assert not np.allclose(after.row_weight, before.row_weight)


def test_plain_averages_are_biased_on_a_bandits_log_and_the_repairs_hold():
    estimators = bl.estimators.catalogue.as_estimators(
        ["plain_average", "past_only_dr", "adaptive_dr"]
    )
    each = (weighed(log, {1: 1}, use_model=False) for log in greedy_logs(400, 500))
    found = np.array([[e.estimate(e.terms_of(one))[:2] for e in estimators] for one in each])
    errors = found[:, :, 0] - 0.5
    plain, past_only, _ = errors.mean(axis=0) / errors.std(axis=0) * 20
    assert plain < -3.5 < past_only < 3.5
    assert np.mean(np.abs(errors[:, 2]) <= 1.96 * found[:, 2, 1]) > 0.95 - 3 * 0.011
    assert errors[:, 2].std() < errors[:, 1].std()


def slow_lower_bound(scores):
    total = spread = 0.0
    for row, score in enumerate(scores):
        spread += (score - min((total + 0.5) / (row + 1), 1)) ** 2
        total += score

    def surplus(mean):
        wealth = hyp1f1(1, spread + 2, total - len(scores) * mean + spread + 1)
        return wealth / ((spread + 1) * (np.e - 1)) - 40

    return brentq(surplus, 0, total / len(scores)) if surplus(0) > 0 else 0


def test_the_sequence_matches_a_slow_one_in_order_of_time(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 77)
    table = shop(600).assign(time=np.arange(600)[::-1], reward=lambda t: 2 + 3 * t["reward"])
    log = bl.read_log(table, reward_range=(2, 5))
    sequence = bl.evaluate(log, table["best"], sequence=True).sequence
    w = ((table["action"] == table["best"]) / table["propensity"]).to_numpy()[::-1]
    u = (table["reward"].to_numpy()[::-1] - 2) / 3
    for look in sequence.iloc[[0, 30, 76, 199]].itertuples():
        scores = w * u, w * (1 - u), (1 + (w - 1) * u) / 2, (1 + (w - 1) * (1 - u)) / 2
        value, shortfall, gain, loss = (slow_lower_bound(s[: look.rows]) for s in scores)
        expected = 2 + 3 * value, 5 - 3 * shortfall, 6 * gain - 3, 3 - 6 * loss
        found = look.value_low, look.value_high, look.lift_low, look.lift_high
        assert found == pytest.approx(expected, abs=1e-7)
        assert look.time == look.rows - 1


def test_the_sequence_matches_the_reference(shared):
    reference = json.loads((shared / "reference/ope.json").read_text())["numpy_only"]
    log = bl.read_log(shared / "reference/ope_fixture.csv.gz")
    now = bl.evaluate(log, sequence=True).sequence.iloc[-1]
    expected = reference["confidence_sequence_capped"]["value"]
    assert [now["value_low"], now["value_high"]] == pytest.approx(expected, abs=1e-9)


def test_sequences_are_seldom_wrong_at_any_row_where_repeated_intervals_often_are():
    wrong, rows = [], np.arange(1, 501)
    for log in greedy_logs(200, 500, seed=1, floor=0.2):
        terms = weighed(log, {1: 1}, use_model=False).terms
        bands = confidence_sequence(log, terms, 0.95, looks=500)
        scores = terms.weight * terms.reward - 0.5
        repeated = np.abs(scores.cumsum()) > 1.96 * scores.std() * np.sqrt(rows)
        wrong.append(
            [
                ((bands["value_low"] > 0.5) | (bands["value_high"] < 0.5)).any(),
                ((bands["lift_low"] > 0) | (bands["lift_high"] < 0)).any(),
                repeated[30:].any(),
            ]
        )
    value, lift, repeated = np.mean(wrong, axis=0)
    assert max(value, lift) <= 0.05 < 0.15 < repeated


def test_the_command_reports_a_sequence_and_refuses_what_would_void_it(cli):
    table = shop().assign(time=pd.date_range("2024-01-01", periods=3000, freq="h"))
    table.to_csv("log.csv", index=False)
    line = "evaluate log=log.csv target.column=best sequence=true"
    assert "again, go by this instead: better" in cli(f"{line} out=run").stdout
    found = json.loads(Path("run/result.json").read_text())["targets"]["best"]
    assert found["sequence"]["interval"][0] < found["interval"][0]
    assert pd.read_csv("run/sequence.csv")["rows"].iloc[-1] == 3000
    assert Path("run/sequence.png").exists()
    assert "reward_range=" in cli(f"{line} reward=age").failure
    assert "row weights" in cli(f"{line} row_weight=age").failure

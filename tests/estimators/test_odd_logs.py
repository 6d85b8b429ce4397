"""Logs and settings at the edges of what `evaluate` meets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import banditlab as bl
from made_up import shop


def test_actions_that_are_offered_once_each_do_not_count_as_missing_support():
    rng, rows = np.random.default_rng(0), 2000
    place = rng.integers(4, size=rows)
    offered = [[f"{row}_{slot}" for slot in range(4)] for row in range(rows)]
    log = bl.Log(
        action=[ids[slot] for ids, slot in zip(offered, place, strict=True)],
        reward=rng.random(rows) < 0.2 + 0.4 * (place == 0),
        propensity=np.full(rows, 0.25),
        eligible=offered,
    )
    result = bl.evaluate(log, [ids[0] for ids in offered])
    assert (result.verdict, result.leader.diagnostics.unsupported) == ("better", 0)
    assert result.value == pytest.approx(0.6, abs=0.07)


def test_a_time_split_keeps_ties_together_and_leaves_rows_to_score():
    table, policy = shop(300), bl.policies.LinUCB()
    days = np.where(table.index < 100, "2026-03-01", "2026-03-02")
    assert bl.evaluate(bl.read_log(table.assign(time=days), context="age"), policy).rows == 200
    for role in ("time", "user_id"):
        with pytest.raises(bl.InputError, match=f"{role}=false"):
            bl.evaluate(bl.read_log(table.assign(**{role: 7}), context="age"), policy)


@pytest.mark.parametrize(("until", "rows"), [("2026-03-01", 48), ("2026-03-01 00:00", 71)])
def test_a_cut_off_that_names_a_day_takes_in_all_of_it(until, rows):
    log = bl.read_log(shop(72).assign(time=pd.date_range("2026-03-01", periods=72, freq="h")))
    assert bl.evaluate(log, "best", trained_until=until).rows == rows


def memorised():
    rng = np.random.default_rng(1)
    table = shop(4000).assign(reward=rng.random(4000) < 0.015, noise=rng.random(4000))
    clicked = table[table["reward"]]
    return table, DecisionTreeClassifier().fit(clicked[["noise"]], clicked["action"])


def test_a_model_that_saw_the_log_is_caught_beside_a_learner_and_with_costs():
    table, model = memorised()
    both = {"seen": model, "learner": bl.policies.LinUCB()}
    beside = bl.evaluate(bl.read_log(table, context="age"), both).targets["seen"]
    costs = table.assign(cost=~table["reward"]).drop(columns="reward")
    with_costs = bl.evaluate(bl.read_log(costs, cost="cost"), model).leader
    assert "was fitted on" in beside.blocked_by
    assert "was fitted on" in with_costs.blocked_by


def test_memorised_choices_are_pointed_out_without_context():
    table, model = memorised()
    result = bl.evaluate(bl.read_log(table), model.predict(table[["noise"]]))
    assert "100% of the rewarded rows" in result.warnings[0]


def test_a_segment_with_no_sale_is_not_taken_to_be_known_exactly():
    table = shop().assign(few=np.arange(3000) < 30)
    table["reward"] *= table["age"] * ~table["few"]
    few = bl.evaluate(bl.read_log(table), "best", segments="few").segments.loc["True"]
    assert few["lift_low"] < -1 < 1 < few["lift_high"]


def test_a_segment_with_wrong_propensities_gets_no_verdict():
    table = shop(6000)
    table["propensity"] /= table["country"].map({"de": 1.3, "fr": 0.7, "NA": 1})
    result = bl.evaluate(bl.read_log(table), "best", segments="country")
    verdicts = result.segments["verdict"].to_dict()
    assert verdicts == {"NA": "better", "de": "cannot_tell", "fr": "cannot_tell"}
    assert "country is de, fr" in result.warnings[0]


@pytest.mark.parametrize(
    ("rest", "sizes"),
    [
        (0, {"0": 180, "1 to 20": 20}),
        (np.inf, {"1 to 20": 20, "inf": 180}),
        (np.nan, {"1 to 5": 5, "6 to 10": 5, "11 to 15": 5, "16 to 20": 5, "(blank)": 180}),
    ],
)
def test_a_numeric_column_is_cut_even_if_most_of_it_is_one_value(rest, sizes):
    log = bl.read_log(shop(200).assign(spent=[*range(1, 21), *[rest] * 180]))
    assert bl.evaluate(log, "best", segments="spent").segments["rows"].to_dict() == sizes


def test_estimated_propensities_do_not_pass_a_fixed_rule_off_as_exploration():
    table = shop(2000).drop(columns="propensity")
    rule = bl.read_log(table.assign(action=table["best"]), context="age")
    with pytest.raises(bl.InputError, match="no exploration"):
        bl.estimate(rule, "uniform", estimate_propensity=True)
    explored = rule.replace(
        action=table["best"].where(table.index % 50 > 0, table["action"]), actions=None
    )
    assert bl.estimate(explored, "best", estimate_propensity=True)["ips"] == pytest.approx(
        table["reward"].mean(), abs=0.02
    )


def subsampled():
    table = shop(12_000).query("reward == 1 or index % 10 == 0").drop(columns="propensity")
    return table.assign(row_weight=10 - 9 * table["reward"])


def test_estimated_propensities_allow_for_row_weights():
    log = bl.read_log(subsampled(), context="age")
    assert bl.estimate(log, "best", estimate_propensity=True)["ips"] == pytest.approx(0.6, abs=0.06)


@pytest.mark.parametrize(("role", "value"), [("reward", 1.79e308), ("propensity", 1e-200)])
def test_numbers_that_would_overflow_are_named(role, value):
    table = shop(50).astype({role: float})
    table.loc[3, role] = value
    with pytest.raises(bl.InputError, match="in 1 row, at row 4"):
        bl.evaluate(bl.read_log(table), "uniform")


@pytest.mark.parametrize("model", ["action_means", "logistic"])
def test_the_reward_model_allows_for_row_weights(model):
    log = bl.read_log(subsampled().assign(propensity=1 / 3))
    assert bl.estimate(log, {"mug": 1}, reward_model=model)["dm"] == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("propensity", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("offset", [0, 7])
def test_weights_that_are_all_equal_and_wrong_leave_the_logged_mean(propensity, offset):
    table = shop().assign(propensity=propensity, reward=lambda t: t["reward"] + offset)
    result = bl.evaluate(bl.read_log(table), "uniform", reward_model=np.zeros((3000, 3)))
    assert result.value == pytest.approx(table["reward"].mean())
    assert "weights average" in result.leader.blocked_by


def test_a_log_that_missed_all_of_its_heavy_rows_is_not_drawn_toward_zero():
    rng = np.random.default_rng(0)
    log = bl.Log(
        action=np.zeros(100, int),
        reward=rng.normal(5, 1, 100),
        logging_probabilities=np.tile([0.999, 0.001], (100, 1)),
    )
    for target in ({0: 0.1, 1: 0.9}, {1: 1}):
        result = bl.evaluate(log, target, reward_model=np.full((100, 2), 1e4))
        assert result.value == pytest.approx(log.reward.mean())


@pytest.mark.parametrize("policy", [bl.policies.UCB1(), bl.policies.BetaThompson()])
def test_a_learner_that_ignores_the_context_needs_none(policy):
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=1000)
    log = bl.Log(
        action=action, reward=rng.random(1000) < 0.2 + 0.5 * action, propensity=[0.5] * 1000
    )
    result = bl.evaluate(log, policy)
    assert result.verdict == "better"
    assert result.value == pytest.approx(0.7, abs=0.07)


def test_a_learner_is_taught_the_events_that_weighted_rows_stand_for():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=20_000)
    reward = rng.random(20_000) < 0.1 + 0.2 * action
    # The worse action's misses are thinned, so that its rows look the better.
    weight = np.where((action == 0) & ~reward, 20, 1)
    log = bl.Log(action=action, reward=reward, propensity=[0.5] * 20_000, row_weight=weight)
    result = bl.evaluate(log.take(rng.random(20_000) < 1 / weight), bl.policies.UCB1())
    assert result.value == pytest.approx(0.3, abs=0.04)

"""Targets and predictions reach the right rows and actions, however they are held."""

import json

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from made_up import ITEMS, shop

TABLE = shop(300)
ONE_HOT = pd.get_dummies(TABLE["best"], dtype=float).assign(mug=0.0)
IPS = (TABLE["reward"] * (TABLE["action"] == TABLE["best"]) / TABLE["propensity"]).mean()


def shuffled(table):
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "target",
    [
        shuffled(TABLE.set_index("event_id")["best"]),
        shuffled(TABLE["best"].set_axis(list(TABLE["event_id"]))),
        shuffled(ONE_HOT.set_index(TABLE["event_id"])),
        shuffled(TABLE[["event_id", "best"]]),
        TABLE["best"].set_axis(range(1000, 700, -1)),
        ONE_HOT.replace(0, np.nan),
        pd.DataFrame(list(TABLE["best"])),
    ],
)
def test_a_pandas_target_reaches_its_own_rows(target):
    assert bl.estimate(bl.read_log(TABLE), target, estimators="ips")["ips"] == pytest.approx(IPS)


def test_an_index_in_another_order_is_refused_and_both_mends_work():
    table = shuffled(TABLE)
    log = bl.read_log(table)
    for given in ({"target": TABLE["best"]}, {"target": "best", "reward_model": ONE_HOT}):
        with pytest.raises(bl.InputError, match="another order"):
            bl.estimate(log, **given)
    by_place = table["best"].reset_index(drop=True)
    for target in (TABLE["best"].loc[table.index], by_place.set_axis(table.index)):
        assert bl.estimate(log, target)["ips"] == pytest.approx(IPS)


def test_predictions_follow_their_rows_through_a_split():
    table = shuffled(TABLE).assign(time=range(300))
    ages = pd.DataFrame(dict.fromkeys(ITEMS, table["age"]))
    for given in (ages, shuffled(ages.set_index(table["event_id"])), ages.to_numpy().tolist()):
        found = bl.estimate(bl.read_log(table), "best", reward_model=given, trained_until=99)
        assert found["dm"] == pytest.approx(table["age"].iloc[100:].mean())


def test_an_action_that_is_not_played_needs_no_prediction():
    mugs = np.where(TABLE["action"] == "mug", 0.9, np.nan)
    log = bl.read_log(TABLE.assign(q_hat=0.2, q_pen=0.4, q_mug=mugs))
    assert bl.estimate(log, {"hat": 0.5, "pen": 0.5}, reward_model="q_*")["dm"] == pytest.approx(
        0.3
    )
    with pytest.raises(bl.InputError, match="blank"):
        bl.estimate(log, "uniform", reward_model="q_*")


@pytest.mark.parametrize("target", [[1.0, 0, 0], pd.Series({"pen": 0.0, "hat": 1.0})])
def test_one_row_of_probabilities_holds_for_all_rows(target):
    log = bl.read_log(TABLE)
    assert bl.estimate(log, target).tolist() == bl.estimate(log, {"hat": 1}).tolist()


def test_a_third_axis_follows_the_positions_numbers():
    slots, target = np.array([2, 0, 1]), np.broadcast_to(np.eye(3), (3, 3, 3))
    log = bl.Log(action=slots, reward=[1] * 3, propensity=[0.5] * 3, position=slots + 1.0)
    assert bl.estimate(log, target)["ips"] == 2
    with pytest.raises(bl.InputError, match="order is unknown"):
        bl.estimate(log.replace(position=["low", "top", "mid"]), target)


def test_bare_columns_are_refused_if_the_log_orders_its_numbers_otherwise():
    log = bl.Log(action=[0, 1], reward=[0, 1], propensity=[0.5] * 2, actions=[1, 0])
    with pytest.raises(bl.InputError, match="could be the actions 0, 1"):
        bl.estimate(log, np.eye(2))


@pytest.mark.parametrize(
    "given", ["target.file=new.csv encoding", "target=new.csv target.encoding"]
)
def test_the_encoding_that_an_error_offers_reaches_the_targets_file(cli, tmp_path, given):
    TABLE.to_csv("log.csv", index=False)
    new = TABLE[["event_id"]].assign(target_action=TABLE["best"], note="café")
    new.to_csv("new.csv", index=False, encoding="cp1252")
    assert "encoding=cp1252" in cli("evaluate log=log.csv target.file=new.csv").failure
    assert not cli(f"evaluate log=log.csv out=run {given}=cp1252").failure
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert result["targets"]["new"]["estimates"]["ips"]["value"] == pytest.approx(IPS)


def test_probabilities_rounded_to_three_places_pass_and_invent_no_verdict():
    rng, rows = np.random.default_rng(0), 300_000
    log = bl.Log(
        action=rng.integers(6, size=rows),
        reward=rng.random(rows) < 0.3,
        propensity=np.full(rows, 1 / 6),
    )
    result = bl.evaluate(log, dict.fromkeys(range(6), 0.167))
    assert (result.verdict, result.warnings) == ("cannot_tell", [])

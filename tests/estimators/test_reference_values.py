"""Values that peers computed, on outside data."""

import json

import numpy as np
import pandas as pd
import pytest

import banditlab as bl


def test_the_four_estimators_and_their_errors_match_the_peers(shared):
    reference = json.loads((shared / "reference/ope.json").read_text())
    log = bl.read_log(shared / "reference/ope_fixture.csv.gz")
    estimates = bl.evaluate(log, reward_model="qhat_*").estimates
    for name in ("ips", "snips", "dm", "dr"):
        expected = reference["estimates"][name]["value"]
        assert estimates.loc[name, "value"] == pytest.approx(expected, abs=1e-9)
    for name, (low, high) in {
        "ips": reference["estimates"]["gaussian_interval"]["value"],
        "snips": reference["numpy_only"]["snips_delta_interval"]["value"],
        "dr": reference["numpy_only"]["dr_gaussian_interval"]["value"],
    }.items():
        expected = (high - low) / 2 / 1.959963984540054
        assert estimates.loc[name, "std_error"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["random/men", "random/women", "bts/men", "bts/women"])
def test_open_bandit_logs(shared, name):
    expected = json.loads((shared / "data/obd/expected.json").read_text())["logs"][name]
    path, items = shared / f"data/obd/{name}/{name.split('/')[1]}.csv.gz", expected["K"]
    log = bl.read_log(path, action="item_id", reward="click", propensity="propensity_score")
    targets = {
        "uniform": "uniform",
        "linear": {item: (item + 1) / (items * (items + 1) / 2) for item in range(items)},
        "five": dict(enumerate([0.4, 0.3, 0.15, 0.1, 0.05])),
    } | {f"always_{item}": {item: 1} for item in range(items)}
    result = bl.evaluate(log, {key: targets[key] for key in expected["estimates"]})
    assert result.logged_value == pytest.approx(expected["on_policy_mean"])
    for key, figures in expected["estimates"].items():
        target = result.targets[key]
        found = {
            "ips": target.estimates.loc["ips", "value"],
            "snips": target.estimates.loc["snips", "value"],
            "ips_se": target.estimates.loc["ips", "std_error"],
            "mean_w": target.diagnostics.mean_weight,
            "max_w": target.diagnostics.largest_weight,
            "ess": target.diagnostics.effective_rows,
        }
        assert found == pytest.approx({figure: figures[figure] for figure in found}, abs=1e-9)
        assert target.interval[0] < target.interval[1]


def test_hillstrom(shared):
    table = pd.read_csv(shared / "data/causal/hillstrom.csv.gz").assign(propensity=1 / 3)
    log = bl.read_log(table, action="segment", reward="spend", context=["history", "channel"])
    only_womens = (table["womens"] == 1) & (table["mens"] == 0)
    estimates = bl.evaluate(log, np.where(only_womens, "Womens E-Mail", "Mens E-Mail")).estimates
    found = (*estimates.loc["ips"], estimates.loc["snips", "value"])
    assert found == pytest.approx((1.432155, 0.12062038258476564, 1.4286280744412232), rel=1e-8)


def test_every_format(shared, cli):
    files = json.loads((shared / "data/formats/expected.json").read_text())["files"]
    for name, expected in files.items():
        path = shared / "data/formats" / name
        options = {"actions": expected["k_given"]} if "k_given" in expected else {}
        if not expected["rows"]:
            assert "Error" in cli("evaluate target=uniform", f"log={path}").failure
            continue
        result = bl.evaluate(bl.read_log(path, **options), "uniform")
        found = result.rows, result.logged_value, *result.estimates.loc[["ips", "snips"], "value"]
        keys = "rows", "mean_reward", "ips_uniform", "snips_uniform"
        assert found == pytest.approx(tuple(expected[key] for key in keys), abs=1e-6), name

"""The readers against outside files and the values that other tools give for them."""

import json

import numpy as np
import pytest

from banditlab.logs import join_columns, read_log


@pytest.fixture(scope="module")
def case(shared):
    cases = json.loads((shared / "cases" / "cases.json").read_text())["cases"]
    return {int(c["file"][:2]): c | {"path": shared / "cases" / c["file"]} for c in cases}


def assert_estimates(log, targets, expected):
    if targets.find("target_action"):
        chance = log.match_actions(targets.text("target_action")) == log.action.codes
    else:
        columns = targets.with_prefix("target_")
        matrix = targets.numbers([columns[action] for action in log.actions])
        chance = matrix[np.arange(len(log)), log.action.codes]
    weight = chance / log.propensity
    found = len(log), np.mean(weight * log.reward), weight @ log.reward / weight.sum()
    assert found == pytest.approx([expected[key] for key in ("rows", "ips", "snips")], abs=1e-9)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_ids_stay_text(case, number):
    log = read_log(case[number]["path"])
    assert sorted(log.actions) == sorted(case[number]["actions"])
    assert_estimates(log, log.other, case[number]["expected"])


@pytest.mark.parametrize(
    ("number", "fix", "option", "facts"),
    [
        (5, "drop_bad_rows", "bad_propensity=drop", ["propensity", "2 rows", "line 4"]),
        (6, "divide_by_100", "propensity_unit=percent", ["above 1 in 5 of 6 rows", "line 2"]),
        (8, "blank_is_zero", "blank_reward=zero", ["reward", "3 rows", "line 3"]),
        (8, "drop_blank", "blank_reward=drop", ["reward", "3 rows", "line 3"]),
        (9, "keep_first", "duplicates=keep_first", ["event_id", "k1", "2 extra rows", "line 5"]),
    ],
)
def test_errors_and_their_repairs(case, refused, number, fix, option, facts):
    refused(lambda: read_log(case[number]["path"]), option, *facts)
    log = read_log(case[number]["path"], **dict([option.split("=")]))
    assert_estimates(log, log.other, case[number]["after_fix"][fix])
    assert option in log.notes[0]


def test_a_target_in_another_order(case):
    log = read_log(path := case[12]["path"])
    targets = join_columns(log, path.with_name(case[12]["target_file"]))
    assert_estimates(log, targets, case[12]["expected"])


def test_every_sample_of_a_format(shared, refused, uniform_estimates):
    folder = shared / "data" / "formats"
    for name, expected in json.loads((folder / "expected.json").read_text())["files"].items():
        path, options = folder / name, {"actions": expected.get("k_given")}
        if not expected["rows"]:
            skipped = f"Skipped {expected['skipped']} "
            refused(lambda p=path, o=options: read_log(p, **o), "no labelled event", skipped)
            continue
        log = read_log(path, **options)
        counts = expected["rows"], expected.get("skipped", 0)
        assert (len(log), log.rows_read - len(log)) == counts, name
        sizes = [len(log.actions)] if log.eligible is None else log.eligible.sum(axis=1)
        assert [min(sizes), max(sizes)] == expected["n_actions_min_max"], name
        values = [expected[key] for key in ("mean_reward", "ips_uniform", "snips_uniform")]
        assert uniform_estimates(log) == pytest.approx(values, abs=1e-6), name


@pytest.mark.parametrize("name", ["random/men", "random/women", "bts/men", "bts/women"])
def test_open_bandit_logs(shared, uniform_estimates, name):
    folder = shared / "data" / "obd"
    expected = json.loads((folder / "expected.json").read_text())["logs"][name]
    log = read_log(folder / name / f"{name.split('/')[1]}.csv.gz")
    assert (len(log), log.action_features.shape) == (expected["rows"], (expected["K"], 4))
    assert list(log.context.nunique()) == expected["user_feature_levels"]
    uniform = expected["estimates"]["uniform"]
    values = expected["on_policy_mean"], uniform["ips"], uniform["snips"]
    assert uniform_estimates(log) == pytest.approx(values, abs=1e-9)

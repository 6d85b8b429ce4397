"""Each folder's files were written by that release, and must always open. Never remake them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import banditlab as bl


@pytest.fixture(autouse=True)
def released(cli):
    shutil.copytree(Path(__file__).with_name("0.1.0"), ".", dirs_exist_ok=True)


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


def dense(matrix):
    return (matrix.toarray() if hasattr(matrix, "toarray") else matrix).tolist()


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])  # their logs had different writers
@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_a_stored_log_has_every_part(release, name):
    log = bl.read_log(Path(__file__).with_name(release) / name)
    assert list(log.actions) == ["tea", "007", "=cocoa"]
    assert list(log.action) == ["tea", "007", "=cocoa", "tea"]
    assert list(log.reward) == [1, 0, 0.25, 2]
    assert list(log.propensity) == [0.5] * 4
    assert list(log.row_weight) == [1, 2, 1, 1]
    assert cells(log.context["age"]) == [31, None, 58, 40]
    assert cells(log.context["country"]) == ["SE", "NA", None, "SE"]
    assert dense(log.logging_probabilities)[1:3] == [[0.5, 0.5, 0], [0.25, 0.25, 0.5]]
    assert dense(log.eligible)[:2] == [[True, True, True], [True, True, False]]
    assert list(log.action_features["price"]) == [1.5, 2, 3]
    assert list(log.user_id) == ["ann", "bob", "ann", "cy"]
    assert list(log.logger_id) == ["a", "a", "b", "b"]
    assert list(map(int, log.position)) == [1, 2, 1, 1]
    assert log.time[3] == np.datetime64("2026-03-04")
    assert (tuple(log.reward_range), log.propensity_floor, log.adaptive) == ((0, 5), 0.25, True)
    assert list(log.other.text("target_action")) == ["tea", "tea", "tea", "007"]


def test_a_recorders_log_is_joined_with_its_rewards_and_can_be_added_to():
    recorder = bl.serving.Recorder("decisions.jsonl", "tree.json")
    recorder.decide({"age": 20, "plan": "a"}, user_id="u9").reward(7)
    log = bl.read_log("decisions.jsonl")
    assert list(log.action)[:3] == ["mail", "none", "none"]
    assert list(log.reward) == [2, 0, 0.5, 7]
    assert list(log.propensity)[:3] == [0.9] * 3
    assert list(log.user_id) == ["u0", "u1", "u0", "u9"]
    assert cells(log.context["plan"]) == ["a", None, "b", "a"]


@pytest.mark.parametrize(
    ("name", "chances_of_mail"),
    [
        ("tree", [0.9999, 0.0001, 0.0001]),
        ("linear", [0.9999, 0.0001, 0.0001]),
        ("softmax", [0.9940424636146895, 0.0004856016947989421, 0.0013753690389495257]),
    ],
)
def test_a_saved_policy_decides_as_it_did(name, chances_of_mail):
    recorder = bl.serving.Recorder("new.jsonl", f"{name}.json", floor=0.0001)
    people = [{"age": 30, "plan": "a"}, {"age": 60, "plan": "a"}, {"age": 30, "plan": "b"}]
    found = [recorder.decide(person).probabilities["mail"] for person in people]
    assert found == pytest.approx(chances_of_mail, rel=1e-12)
    bl.serving.save_policy(bl.serving.load_policy(f"{name}.json"), "again.json")
    first, again = (json.loads(Path(f"{stem}.json").read_text()) for stem in (name, "again"))
    assert again["training_marks"] == first["training_marks"]


@pytest.mark.parametrize(
    ("folder", "tables"),
    [
        ("simulation", ["summary", "curves", "replications"]),
        ("prices", ["summary"]),
        ("sweep", ["summary", "curves", "replications", "best", "comparisons"]),
    ],
)
def test_a_folder_loads_with_the_tables_that_it_wrote(folder, tables):
    loaded = bl.load(folder)
    for name in tables:
        assert_frame_equal(getattr(loaded, name), pd.read_csv(f"{folder}/{name}.csv"), rtol=1e-12)


def test_report_redraws_a_simulation_and_keeps_a_picture_that_it_cannot_redraw(cli):
    assert cli("report simulation figures=svg").failure is None
    assert Path("simulation/regret.svg").is_file()
    assert "stored no data for its figures" in cli("report prices out=copy").stdout
    for name in ("estimates.png", "result.json", "summary.csv"):
        assert Path("copy", name).read_bytes() == Path("prices", name).read_bytes()
    assert "data:image/png" in Path("copy/report.html").read_text()


def test_a_run_can_be_repeated(cli):
    assert cli("repeat prices figures=[] out=again").failure is None
    assert list(bl.load("again").summary["value"]) == pytest.approx([2.4914726840855104])


def test_a_sweep_outlives_a_new_one_in_its_folder(cli):
    first = Path("sweep/summary.csv").read_text()
    line = "simulate -m policies=uniform seed=1,2 rounds=4 figures=[] n_jobs=1 out=sweep"
    assert cli(line).failure is None
    assert Path("sweep/earlier/1/summary.csv").read_text() == first
    assert bl.load("sweep", sweep=1).summary.to_csv(index=False, lineterminator="\n") == first

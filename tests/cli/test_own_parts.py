import json
from pathlib import Path

import pandas as pd
import pytest


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_new_parts_work_in_every_command(cli):
    for part in ("policy mine", "environment hills", "estimator capped"):
        assert cli(f"new {part}").failure is None
    assert "module is called mine" in cli("new estimator mine").failure
    assert cli("check mine").stdout == "mine passes.\n"
    small = "environments=hills rounds=600 replications=1"
    for line in [
        f"simulate policies=[mine,uniform] policies.mine.floor=0.1 {small} log=csv out=run",
        f"simulate -m policies=[mine] policies.mine.rate=0,0.5 {small} out=sweep",
        f"simulate policies=[mine] warm_start=run/logs/uniform.csv {small} out=warm",
        "evaluate log=run/logs/uniform.csv target=mine estimators=[capped] out=verdict",
        "replay log=run/logs/mine.csv policies=[mine,linucb] replications=2 out=replay",
        "study environments=hills logger=mine target=uniform estimators=[capped] "
        "rows=[200] replications=5 out=study",
    ]:
        assert cli(line).failure is None, line
    regrets = {name: row["regret"] for name, row in result("run")["policies"].items()}
    assert result("warm")["policies"]["mine"]["regret"] < regrets["mine"] < regrets["uniform"]
    idle, learning = pd.read_csv("sweep/summary.csv").regret
    assert learning < idle
    assert result("verdict")["targets"]["mine"]["verdict"] == "better"
    assert result("replay")["policies"]["linucb"]["rows_kept"] == pytest.approx(60, abs=25)
    assert [row["estimator"] for row in result("study")["curves"]] == ["capped"]


def test_new_overwrites_nothing(cli):
    Path("policies").mkdir()
    Path("policies/mine.yaml").write_text("precious")
    assert "exists already" in cli("new policy mine").failure
    assert [path.read_text() for path in Path("policies").iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("new policy linucb", "built-in"),
        ("new policy ../up", "cannot be a name"),
        ("new policy random", "module is called random"),
        ("new policy class", "cannot be a name"),
        ("new polcy mine", "'policy'"),
        ("new policy", "NAME"),
        ("check", "Name the policies"),
        ("simulate warm_start=-1", "warm_start must be"),
        ("simulate policies=[tree_squarecb] policies.tree_squarecb.regressor.depth=1", "'depth'"),
    ],
)
def test_mistakes_get_one_line(cli, line, fault):
    run = cli(line)
    assert fault in run.failure
    assert "\n" not in run.stderr + run.failure

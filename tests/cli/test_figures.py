"""Figures are drawn in another process, or later from stored data, and are the same."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import banditlab as bl
from banditlab.core.parallel import cores
from made_up import shop


def pictures(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.png")}


@pytest.fixture
def tables(cli):
    shop(300).assign(time=pd.date_range("2026-03-01", periods=300, freq="h")).to_csv("log.csv")
    bl.effects.simulators.one_market(markets=5, days=30, start=20).to_csv("market.csv")


@pytest.mark.parametrize(
    ("line", "stems"),
    [
        (
            "evaluate log=log.csv target.column=best segments=country sequence=true quantiles=0.5",
            {"estimates", "sequence", "distribution", "segments", "diagnostics"},
        ),
        (
            "effect data=market.csv treatment=campaign outcome=signups unit=market time=day",
            {"estimates", "series"},
        ),
    ],
)
def test_report_draws_what_the_run_would_have(cli, tables, line, stems):
    cli(f"{line} out=drawn")
    cli(f"{line} figures=[] out=later")
    Path("log.csv").unlink()
    assert cli("report later figures=png").failure is None
    assert pictures("later").keys() == {f"{stem}.png" for stem in stems}
    assert pictures("later") == pictures("drawn")
    assert Path("later/report.html").read_bytes() == Path("drawn/report.html").read_bytes()


@pytest.mark.parametrize("name", ["files.save_figure", "os.system", "runs.draw_nothing"])
def test_a_stored_figure_can_name_no_other_function(cli, name):
    cli("simulate policies=uniform rounds=5 figures=[] out=out")
    stored = json.loads(Path("out/stored.json").read_text())
    stored["page"]["figures"]["regret"]["name"] = name
    Path("out/stored.json").write_text(json.dumps(stored))
    assert "is not one of banditlab's" in cli("report out").failure


@pytest.mark.skipif(sys.platform != "linux" or cores() < 2, reason="needs a core to spare")
def test_a_simulation_loads_no_estimator_and_leaves_matplotlib_to_another_process(cli):
    line = "simulate policies=uniform rounds=5"
    cli(f"{line} out=here")
    script = "import sys, banditlab.cli.main as cli; cli.main(); print(*sys.modules)"
    words = [sys.executable, "-c", script, *line.split(), "out=there"]
    loaded = subprocess.check_output(words, text=True).split()
    assert "banditlab.simulation" in loaded
    assert not {"matplotlib", "sklearn", "joblib", "banditlab.estimators"} & set(loaded)
    assert pictures("there") == pictures("here") != {}

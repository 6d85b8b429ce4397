"""`report`, `repeat`, `load`, and the page in a browser."""

import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import banditlab as bl
from banditlab.cli import running
from banditlab.cli.command import Columns, Command, Outcome, Setting
from banditlab.reports.document import Report
from banditlab.reports.figures import sweeps as sweep_figures
from banditlab.reports.figures.marks import styles

SMALL = "policies=[linucb,uniform] rounds=50 replications=4 n_jobs=1"
SWEEP = f"simulate -m {SMALL} policies.linucb.alpha=0.5,1"
LABEL = "=<img src=x onerror=alert(1)>$a$"
SIGNATURES = {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_report_rebuilds_a_sweep_to_the_byte(cli):
    cli(f"{SWEEP} out=out", f"policies.uniform.label={LABEL}")
    first = files("out")
    for stem in ("regret", "curves", "comparisons"):
        assert all(first[f"{stem}.{kind}"].startswith(mark) for kind, mark in SIGNATURES.items())
    assert b"<img src=x" not in first["report.html"]
    assert pd.read_csv("out/summary.csv")["policy"][1] == f"'{LABEL}"
    assert pd.read_csv("out/curves.csv")["policy"].iloc[-1] == f"'{LABEL}"
    shutil.copytree("out/cells", "moved/cells")
    assert cli("report moved").failure is None
    assert files("moved") == first

    sweep = bl.load("moved")
    assert list(sweep.summary["policy"]) == ["linucb", LABEL] * 2
    assert len(sweep.curves) == 4 * 50
    assert "<table" in sweep._repr_html_()
    assert "<img" not in sweep._repr_html_()


def test_report_adds_vector_figures_to_a_single_run(cli):
    cli(f"simulate {SMALL} log=csv out=out")
    first = files("out")
    assert "regret.pdf" not in first
    assert cli("report out").failure is None
    second = files("out")
    assert second.keys() - first.keys() == {"regret.svg", "regret.pdf"}
    assert [name for name in first if first[name] != second[name]] == [".banditlab.json"]
    assert Path("out/logs/linucb.csv").exists()
    assert not Path("out/earlier").exists()


def test_a_saved_result_loads_exactly(tmp_path):
    run = bl.simulate(bl.environments.Linear(), bl.policies.Uniform(label="007"), rounds=20)
    bl.save(run, tmp_path, figures=[])
    loaded = bl.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.summary, run.summary.reset_index(), check_exact=True)
    assert "007" in loaded._repr_html_()
    assert "007" in run._repr_html_()


@pytest.mark.parametrize("line", [f"simulate {SMALL}", SWEEP])
def test_repeat_gives_the_same_summary(cli, line):
    cli(f"{line} seed=7 figures=[] out=out")
    record = json.loads(Path("out/run.json").read_text())
    assert (record["seed"], record["versions"]["numpy"]) == (7, np.__version__)
    assert "is identical to" in cli("repeat out out=again figures=[] n_jobs=1").stdout
    assert files("again")["summary.csv"] == files("out")["summary.csv"]
    assert "differs from" in cli("repeat out seed=8 figures=[] n_jobs=1").stdout


def test_repeat_names_what_has_changed(cli, project):
    cli("simulate policies=[mine] rounds=5 replications=1 figures=[] out=out")
    Path("policies/leaning.py").write_text("FAVOURITE = 0  # the first\n")
    assert "policies/leaning.py has changed" in cli("repeat out figures=[]").stdout
    Path("policies/leaning.py").unlink()
    assert "The run used policies/leaning.py" in cli("repeat out").failure


def test_a_large_grid_is_thinned_and_keeps_its_colours(cli):
    cli(f"simulate -m {SMALL} seed=range(10) environments.features=2,3 figures=[] out=out")
    sweep_figures.draw_over_time(figure := Figure(), bl.load("out"))
    assert figure.get_suptitle() == "16 of 20 panels"
    assert figure.axes[-1].get_title() == "seed = 9\nenvironments.features = 3"
    assert len({tuple(line.get_color() for line in axes.lines) for axes in figure.axes}) == 1


def test_twelve_policies_differ_in_colour_and_in_shape():
    looks = styles(map(str, range(12))).values()
    assert len({look["color"] for look in looks}) == 12
    assert len({(look["linestyle"], look["marker"]) for look in looks}) == 12


def open_in_chromium(page):
    """The console's messages, and the requests that the page made."""
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "extensions"]
    line = [
        shutil.which("chromium"),
        *("--headless", "--no-first-run", "--enable-logging=stderr", "--dump-dom"),
        *(f"--disable-{name}" for name in quiet),
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={page.parent / 'profile'}",
        f"--log-net-log={page.parent / 'network.json'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        page.as_uri(),
    ]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=True)
    assert "</html>" in done.stdout
    events = json.loads((page.parent / "network.json").read_text())["events"]
    # The browser's own requests have no origin as their initiator.
    requests = [
        params["url"]
        for params in (event.get("params", {}) for event in events)
        if params.get("initiator", "not an origin") != "not an origin"
    ]
    return [line for line in done.stderr.splitlines() if ":CONSOLE" in line], requests


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs `chromium` on the PATH")
def test_the_page_needs_no_network_and_logs_no_error(cli, tmp_path):
    cli(f"{SWEEP} figures=png out=out", f"policies.uniform.label={LABEL}")
    assert open_in_chromium(tmp_path / "out" / "report.html") == ([], [])

    # The check can fail: this page asks a server of our own for a picture, and has an error.
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        picture = f"http://127.0.0.1:{server.server_port}/x.png"
        (faulty := tmp_path / "faulty.html").write_text(
            f'<img src="{picture}"><script>no()</script>'
        )
        messages, requests = open_in_chromium(faulty)
        server.shutdown()
    assert "no is not defined" in messages[0]
    assert requests == [picture]


def test_many_policies_are_drawn_against_the_leader(cli):
    labels = "policies.uniform.label=a,b,c,d policies.linucb.alpha=0.5"
    cli(f"simulate -m {SMALL.replace('=50', '=500')} {labels} figures=[] out=out")
    sweep = bl.load("out")
    sweep_figures.draw_pairs(figure := Figure(), sweep, sweep.comparisons, [])
    regret = sweep.best.set_index("policy")["regret"]
    points = [line.get_xdata()[0] for line in figure.axes[0].lines[1::2]]
    assert points == pytest.approx(list(regret[list("abcd")] - regret["linucb"]))


def test_a_commands_table_is_not_hidden_by_one_of_the_sweeps(cli):
    def count(config, progress):
        summary = pd.DataFrame({"name": ["a"], "value": config["size"], "value_std_error": 1.0})
        tables = {"summary": summary, "sensitivity": pd.DataFrame({"strength": [7]})}
        return Outcome(Report("", [], summary, {}, tables, []))

    command = Command("count", {}, {"size": Setting(1, int)}, count, Columns(["name"], ["value"]))
    running.run(command, ["-m", "size=1,2", "n_jobs=1", "figures=[]", "out=out"])
    assert list(pd.read_csv("out/sensitivity.csv")["mean"]) == [1, 2]
    assert Path("out/sensitivity_by_cell.csv").read_text() == "size,strength\n1,7\n2,7\n"

"""Nothing is lost, and nothing stale is served."""

import errno
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.cli import computing

SIX = "policies.mine.lean=0,1,2,3,4,5"


def text(path):
    return Path(path).read_text()


def wait_for_cells(count):
    deadline = time.monotonic() + 120
    while len(list(Path("out/cells").glob("[!.]*/stored.json"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("stop", "jobs"), [(signal.SIGKILL, 2), (signal.SIGINT, 1)])
def test_a_stopped_sweep_resumes_to_the_same_numbers(cli, project, stop, jobs):
    Path("hold").touch()
    process = project.start(f"{SIX} n_jobs={jobs} out=out")
    wait_for_cells(3)
    running = cli("report out figures=[]")
    assert "3 of 6 cells not finished yet" in running.stdout
    assert list(pd.read_csv("out/summary.csv")["policies.mine.lean"]) == [0, 1, 2]

    process.send_signal(stop)
    _, errors = process.communicate(timeout=60)  # the pipes close only when no worker is left
    assert process.returncode != 0
    assert stop == signal.SIGKILL or ("out=out" in errors and "Traceback" not in errors)

    Path("hold").unlink()
    project.journal()
    assert cli(f"{project.sweep} {SIX} n_jobs=1 out=out").failure is None
    assert project.computed() == [3, 4, 5]
    cli(f"{project.sweep} {SIX} n_jobs=1 out=whole")
    for name in ("summary.csv", "curves.csv", "comparisons.csv", "result.json"):
        assert text(f"out/{name}") == text(f"whole/{name}")


def test_a_full_disk_stops_the_sweep_and_loses_nothing(cli, project, monkeypatch):
    write = computing.write_json

    def until_full(path, contents):
        if contents["config"]["policies"]["mine"]["lean"] == 2:
            path.write_text('{"format_ver')
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, contents)

    line = f"{project.sweep} {SIX} n_jobs=1 out=out"
    with monkeypatch.context() as patched:
        patched.setattr(computing, "write_json", until_full)
        assert "No space left" in cli(line).failure
    project.journal()
    assert cli(line).failure is None
    assert project.computed() == [2, 3, 4, 5]


def test_failed_and_crashed_cells_are_named_and_the_rest_reported(cli, project):
    done = cli(f"{project.sweep} policies.mine.lean=0,13,1,x,2,66 n_jobs=2 out=out")
    assert done.failure.startswith(
        "Error: 3 of 6 cells failed. policies.mine.lean=13: ZeroDivision"
    )
    assert "lean=66: Its process died" in done.stdout
    assert "lean=x: policies.mine.lean must be a whole number" in text("out/report.html")
    assert list(pd.read_csv("out/summary.csv")["policies.mine.lean"]) == [0, 1, 2]
    assert list(bl.load("out").cells["status"]) == ["finished", "failed"] * 3
    starts = project.journal()
    assert {threads for *_, threads in starts} == {1}
    assert os.getpid() not in {process for _, process, _ in starts}

    cli(f"{project.sweep} policies.mine.lean=0,13,1 n_jobs=1 out=out")
    assert project.computed() == [13]


def test_only_new_or_damaged_cells_are_computed(cli, project):
    cli(f"{project.sweep} policies.mine.lean=1,3 n_jobs=1 out=out")
    project.journal()
    cli(f"{project.sweep} policies.mine.lean=0,1,2,3.0 seed=0 n_jobs=1 out=out")
    assert project.computed() == [0, 2]
    before = text("out/summary.csv")
    stored = Path("out", bl.load("out").cells["folder"][1], "stored.json")
    stored.write_text(stored.read_text()[:100])
    cli(f"{project.sweep} policies.mine.lean=0,1,2,3.0 seed=0 n_jobs=1 out=out")
    assert project.computed() == [1]
    assert text("out/summary.csv") == before


@pytest.mark.parametrize(
    ("file", "old", "new"), [("mine.py", "out[:] = 1", "out[:] = 0.1"), ("leaning.py", "0", "+1")]
)
def test_changed_code_is_not_served_from_the_old_result(cli, project, file, old, new):
    line = f"{project.sweep} n_jobs=1 out=out policies.mine.lean="
    cli(line + "1,2,3")
    before = bl.load("out").summary["regret"]
    Path("policies", file).write_text(text(f"policies/{file}").replace(old, new))
    del sys.modules["mine"], sys.modules["leaning"]
    cli(line + "1,2")
    after = bl.load("out").summary["regret"]
    assert len(after) == 2
    assert (after != before[:2]).all()
    assert bl.load("out", sweep=1).summary["regret"].equals(before)


def write_log(path, seed):
    rng = np.random.default_rng(seed)
    columns = {"action": rng.integers(2, size=200), "reward": rng.integers(2, size=200)}
    pd.DataFrame(columns | {"propensity": 0.5}).to_csv(path, index=False)


def test_a_changed_log_is_not_served_from_the_old_result(cli):
    write_log("a1.csv", 0), write_log("b.csv", 1)
    line = (
        "evaluate -m log=a*.csv,b.csv target=uniform estimators=[ips] figures=[] n_jobs=1 out=out"
    )
    assert "0 stored, 2 to compute" in cli(line).stdout
    os.utime("a1.csv", (0, 0))
    assert "2 stored, 0 to compute" in cli(line).stdout
    write_log("a1.csv", 2)  # of the same size and date
    os.utime("a1.csv", (0, 0))
    assert "1 stored, 1 to compute" in cli(line).stdout
    write_log("a2.csv", 3)
    assert "1 stored, 1 to compute" in cli(line).stdout
    rewards = pd.concat(map(pd.read_csv, ["a1.csv", "a2.csv"]))["reward"]
    assert bl.load("out").summary["logged_value"][0] == pytest.approx(rewards.mean())


def test_a_log_that_changes_during_the_sweep_is_not_stored(cli, monkeypatch):
    write_log("a.csv", 0)
    write = computing.write_json
    monkeypatch.setattr(computing, "write_json", lambda *a: (write(*a), write_log("a.csv", 1)))
    done = cli("evaluate -m log=a.csv target=uniform seed=1,2 figures=[] n_jobs=1 out=out")
    assert "1 of 2 cells failed. seed=2: a.csv changed while the sweep ran" in done.failure


def test_two_sweeps_share_a_folder(cli, project):
    Path("hold").touch()
    both = [project.start(f"policies.mine.lean={v} n_jobs=1 out=out") for v in ("0,3,4", "1,3,5")]
    wait_for_cells(2)
    Path("hold").unlink()
    assert [(process.communicate(timeout=120)[1], process.returncode) for process in both] == [
        ("", 0)
    ] * 2
    assert cli("report out figures=[]").failure is None
    cli(f"{project.sweep} policies.mine.lean=0,1,3,4,5 n_jobs=1 out=whole")
    assert sorted(text("out/summary.csv").split()) == sorted(text("whole/summary.csv").split())


def test_other_files_and_earlier_results_are_kept(cli, project):
    Path("out/cells/0").mkdir(parents=True)
    mine = ["out/notes.txt", "out/cells/0/data.txt", "out/cells/sweep-ideas.json"]
    for name in mine:
        Path(name).write_text("mine")
    line = f"{project.sweep} n_jobs=1 out=out policies.mine.lean="
    cli(line + "0,1")
    first = text("out/summary.csv")
    cli(line + "0,1")
    assert not Path("out/earlier").exists()
    cli(line + "2,3 seed=1")
    assert text("out/earlier/1/summary.csv") == first
    assert "sweep=NUMBER: 1." in cli("report out figures=[]").stdout
    assert [text(name) for name in mine] == ["mine"] * 3

    Path("theirs").mkdir()
    Path("theirs/summary.csv").write_text("mine")
    assert "not written by banditlab" in cli(f"{project.sweep} {SIX} out=theirs").failure
    assert [path.name for path in Path("theirs").iterdir()] == ["summary.csv"]


def test_a_typing_mistake_does_not_hide_the_last_sweep(cli, project):
    cli(f"{project.sweep} n_jobs=1 out=out policies.mine.lean=0,1")
    done = cli(f"{project.sweep} n_jobs=1 out=out policies.mine.leen=0,1")
    assert "Did you mean 'lean'?" in done.failure
    assert len(bl.load("out").summary) == 2

"""Every way of running a sweep gives the numbers of single runs."""

from pathlib import Path

import pytest
import yaml

import banditlab as bl
from banditlab.cli import workers

SMALL = "rounds=50 replications=4 figures=[] out=out"


def test_cells_equal_single_runs_here_and_in_workers(cli, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_WORKERS", 0)
    grid = "policies.linucb.alpha=0.1,1 environments.features=range(2,5)"
    assert cli(f"simulate -m policies=[linucb] {grid} n_jobs=3 {SMALL}").failure is None
    rows = bl.load("out").summary.to_dict("records")
    assert len(rows) == 6
    for row in rows:
        world = bl.environments.Linear(features=row["environments.features"])
        policy = bl.policies.LinUCB(alpha=row["policies.linucb.alpha"])
        alone = bl.simulate(world, policy, rounds=50, replications=4).summary
        assert row["regret"] == alone.loc["linucb", "regret"]


@pytest.mark.parametrize("launcher", ["submitit_local", "joblib"])
def test_a_launcher_gives_the_same_numbers(cli, project, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher")
    line = f"{project.sweep} policies.mine.lean=0,1,13,2"
    jobs = "hydra.launcher.n_jobs=1 n_jobs=2" if launcher == "joblib" else "n_jobs=2"
    done = cli(f"{line} hydra/launcher={launcher} {jobs} out=there")
    assert "1 of 4 cells failed. policies.mine.lean=13" in done.failure
    cli(f"{line} n_jobs=1 out=here")
    assert Path("there/summary.csv").read_text() == Path("here/summary.csv").read_text()
    assert "3 stored" in cli(f"{line} n_jobs=1 out=there").stdout


def test_settings_pass_over_cells_without_their_policy(cli):
    done = cli(f"simulate -m policies=linucb,uniform policies.linucb.alpha=1,2,3 n_jobs=1 {SMALL}")
    assert "4 to compute" in done.stdout
    assert list(bl.load("out").best["settings_tried"]) == [3, 1]


def test_references_follow_the_swept_value(cli):
    line = "simulate -m seed=3,4 'environments.features=${seed}' policies=[linucb] --cfg job"
    configs = yaml.safe_load_all(cli(line).stdout)
    assert [config["environments"]["features"] for config in configs] == [3, 4]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate -m seed=range(1000000000)", "1 to 100,000 values"),
        ("simulate -m seed=range(400) rounds=range(400)", "over the limit of 100,000 cells"),
        ("simulate -m seed=interval(0,1)", "needs a list of values"),
        ("simulate -m seed=1,2 n_jobs=1,2", "n_jobs must be one whole number"),
        ("simulate -m seed=1,2 hydra.sweep.dir=x", "name the folder with out="),
        ("simulate hydra/launcher=joblib", "needs -m"),
        ("simulate -m seed=1,2 hydra/launcher=slurm", "hydra/launcher=slurm is not"),
        ("simulate figures=jpg", "figures cannot be jpg"),
        ("report", "Name one folder"),
        ("report nowhere", "holds no run or sweep"),
        ("report . sweep=3", "has no sweep 3"),
        ("report . figure=png", "Did you mean 'figures'?"),
    ],
)
def test_bad_requests_get_a_short_message(cli, line, message):
    failure = cli(line).failure
    assert message in failure
    assert failure.count("\n") <= 1

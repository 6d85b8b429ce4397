import numpy as np
import pandas as pd
import pytest

from banditlab.cli.presets import SHIPPED, read_yaml

SHORT = {
    "simulate": ("rounds=20 replications=2", "regret"),
    "study": ("rows=[200] replications=3", "rmse"),
}


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("experiments/*.yaml")), ids=lambda p: p.stem)
def test_every_experiment_runs(cli, path, monkeypatch):
    monkeypatch.setattr("banditlab.experiments.studies.TRUTH_ROUNDS", (1600, 1600))
    command = read_yaml(path)["command"]
    sizes, measure = SHORT[command]
    assert cli(f"{command} experiments={path.stem} {sizes} out=run").failure is None
    assert np.isfinite(pd.read_csv("run/summary.csv")[measure]).all()

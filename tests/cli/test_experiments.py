"""Every shipped experiment runs, shortened, whichever command it belongs to."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from banditlab.cli.presets import SHIPPED, read_yaml

SHORT = {"rounds": 20, "replications": 3, "rows": 200, "target_training": 100, "n_jobs": 1}


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("experiments/*.yaml")), ids=lambda p: p.stem)
def test_every_experiment_runs(cli, path, monkeypatch):
    monkeypatch.setattr("banditlab.experiments.studies.TRUTH_ROUNDS", (1600, 1600))
    experiment = read_yaml(path)
    assert experiment["question"].endswith("?")
    line = f"{experiment['command']} experiments={path.stem}"
    config = next(yaml.safe_load_all(cli(f"{line} --cfg job").stdout))
    if "target" not in experiment:  # the world brings its own, which is not trained
        config.pop("target_training", None)
    sizes = [f"{key}={value}" for key, value in SHORT.items() if key in config]
    assert cli(f"{line} figures=png out=run", *sizes).failure is None
    measures = pd.read_csv("run/summary.csv").filter(["regret", "rmse", "value", "mean_reward"])
    assert measures.size > 0
    assert np.isfinite(measures).all(axis=None)
    assert list(Path("run").glob("*.png"))

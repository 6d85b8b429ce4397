"""Tune each policy of some ready-made experiments, on other draws than the experiments' own.

    python benchmarks/tuning.py EXPERIMENT ...

It prints the settings that experiments/EXPERIMENT.yaml should hold.
"""

import sys
from dataclasses import replace
from itertools import product

import banditlab as bl
from banditlab.cli.building import build
from banditlab.cli.presets import load

SEED, REPLICATIONS = 1, 8
WIDTHS = {"alpha": (0.01, 0.1, 0.3, 1, 3, 10, 30)}
PENALTIES = {"penalty": (0.001, 0.01, 0.1, 1, 10, 100, 1000)}
GRIDS = {
    "dr_lasso": {"penalty": (0.03, 0.1, 0.5, 1.5), "exploration": (0.1, 0.3, 1, 3)},
    "lasso_bandit": {"penalty": (0.05, 0.15, 0.5, 1.5), "forced": (1, 3), "margin": (5, 20)},
}


def tune(name: str) -> None:
    experiment = load("experiments", name, "experiments")
    node = load("environments", experiment["environments"], "environments")
    for key, value in experiment.items():
        if key.startswith("environments."):
            node[key.removeprefix("environments.")] = value
    world = build(node, "environments", bl.environments.Environment)
    sizes = {key: experiment[key] for key in ("rounds", "warm_start") if key in experiment}
    print(f"# {name}")
    for policy in experiment["policies"]:
        default = build(load("policies", policy, "policies"), policy, bl.policies.Policy)
        grid = GRIDS.get(policy, WIDTHS | PENALTIES)
        cells = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        trials = [replace(default, **cell, label=str(cell)) for cell in cells]
        run = bl.simulate(world, trials, **sizes, replications=REPLICATIONS, seed=SEED, n_jobs=1)
        for key, value in cells[run.summary["regret"].argmin()].items():
            print(f"policies.{policy}.{key}: {value}", flush=True)


if __name__ == "__main__":
    for experiment in sys.argv[1:]:
        tune(experiment)

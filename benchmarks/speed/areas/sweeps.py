"""What a command costs beyond its work: starting, sweeping, storing and drawing.

The Python side does the same work with nothing stored or drawn, so the gap is the overhead.
"""

import sys
from itertools import product

from ..jobs import Job
from ..running import output_of

FEATURES = range(2, 12)
SIZE = {"rounds": 200, "replications": 4, "n_jobs": 1}


def alphas(cells):
    return [index / 100 for index in range(1, cells // len(FEATURES) + 1)]


def in_a_loop(cells, _folder):
    import banditlab as bl

    def run():
        for alpha, features in product(alphas(cells), FEATURES):
            world = bl.environments.Linear(features=features)
            bl.simulate(world, bl.policies.LinUCB(alpha=alpha), **SIZE)

    return run


def sweep(cells, *more):
    grid = {"policies.linucb.alpha": alphas(cells), "environments.features": FEATURES}
    words = [f"{key}={','.join(map(str, values))}" for key, values in grid.items()]
    return ["simulate", "-m", "policies=[linucb]", *words, *more]


def tiny_sweep(cells, *more):
    return sweep(cells, *(f"{key}={value}" for key, value in SIZE.items()), *more)


def store(cells, folder):
    if not (folder / "sweep").exists():
        output_of(
            sys.executable,
            *("-m", "banditlab", *tiny_sweep(cells, "figures=[]", "out=sweep")),
            folder=folder,
        )


def load(_cells, folder):
    import banditlab as bl

    return lambda: bl.load(folder / "sweep").comparisons


JOBS = [
    Job("simulate -m, tiny cells", 100, in_a_loop, lambda cells, _: tiny_sweep(cells)),
    Job(
        "simulate -m, tiny cells, no figures",
        100,
        in_a_loop,
        lambda cells, _: tiny_sweep(cells, "figures=[]"),
    ),
    Job("report", 100, load, lambda _, folder: ["report", str(folder / "sweep")], write=store),
]

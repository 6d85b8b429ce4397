"""CPU-seconds of each estimator and each extra, at a usual size and at ten times that.

python benchmarks/estimator_times.py [ROWS ...]
"""

import sys
from functools import partial

from evaluation import best_time  # first, as it limits the threads

# isort: split
import numpy as np
import pandas as pd

import banditlab as bl
from banditlab.estimators.catalogue import CATALOGUE

ACTIONS = 10


def jobs(rows):
    rng = np.random.default_rng(0)
    logger, target = rng.dirichlet(np.full(ACTIONS, 2.0), (2, rows))
    action = (logger.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
    log = bl.Log(
        action=action,
        reward=rng.random(rows),
        reward_range=(0, 1),
        context=rng.normal(size=(rows, 5)),
        logging_probabilities=logger,
        logger_id=np.arange(rows) % 2,
        action_features=np.arange(ACTIONS)[:, None] % 3,
    )
    for name, estimator in CATALOGUE.items():
        if estimator.setting == "actions" and not name.startswith("balanced"):
            yield name, partial(bl.estimate, log, target, estimators=name)
    yield "evaluate", partial(bl.evaluate, log, target)
    for key, value in {"intervals": "bootstrap", "sequence": True, "quantiles": 0.1}.items():
        yield f"evaluate, {key}", partial(bl.evaluate, log, target, **{key: value})
    slates = bl.read_log(bl.environments.Slates().table(rows // 3), context=["x*"])
    yield "slates", partial(bl.evaluate_slates, slates)
    prices = bl.environments.ContinuousPrices().table(rows)
    yield "continuous", partial(bl.evaluate_continuous, prices, context=["x*"])


if __name__ == "__main__":
    for _, job in jobs(1000):  # imports and compiled code
        job()
    sizes = list(map(int, sys.argv[1:])) or [50_000, 500_000]
    times = {rows: {name: best_time(job, 1)[0] for name, job in jobs(rows)} for rows in sizes}
    print(pd.DataFrame(times).round(3).to_string())

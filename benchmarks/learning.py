"""Accuracy and honesty of the learners: python benchmarks/learning.py [forest] [small] [noise]

With RSCRIPT set to an Rscript that has grf, that runs on the same data.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import banditlab as bl
from banditlab.learning import CausalForest

GRF = """
x <- as.matrix(train[, 1:20])
forest <- grf::causal_forest(x, train[, 21], train[, 22], num.trees = 200, num.threads = 1)
found <- predict(forest, as.matrix(test), estimate.variance = TRUE, num.threads = 1)
cat(found$predictions, sqrt(found$variance.estimates))
"""


def in_r(package, script, **tables):
    """The numbers that a script prints, or None if there is no R with the package."""
    rscript = os.environ.get("RSCRIPT")
    if (
        not rscript
        or subprocess.run([rscript, "-e", f"library({package})"], capture_output=True).returncode
    ):
        print(f"  {package} is not installed")
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            np.savetxt(Path(folder, name), table)
            script = f"{name} <- read.table('{name}')\n{script}"
        Path(folder, "peer.R").write_text(script)
        return np.array(subprocess.check_output([rscript, "peer.R"], cwd=folder).split(), float)


def confounded(rows, rng):
    x = rng.random((rows, 20))
    effect = np.prod(1 + 1 / (1 + np.exp(-20 * (x[:, :2] - 1 / 3))), axis=1)
    w = rng.random(rows) < (1 + 20 * x[:, 2] * (1 - x[:, 2]) ** 3) / 4
    return x, 2 * x[:, 2] - 1 + (w - 0.5) * effect + rng.normal(size=rows), w, effect


def measures(truth, value, low, high):
    covered = (low <= truth) & (truth <= high)
    return np.sqrt(np.mean((value - truth) ** 2)), covered.mean(), np.mean(high - low)


def forest():
    rows = []
    for size, seed in [(20_000, 101), (20_000, 102), (20_000, 103), (200_000, 105)]:
        rng = np.random.default_rng(seed)
        (x, y, w, _), (points, *_, truth) = confounded(size, rng), confounded(1000, rng)
        fitted = CausalForest(200, n_jobs=1).fit(x, y, treatment=w)
        found = fitted.predict(points), *fitted.predict_interval(points).T
        rows.append((size, "banditlab", *measures(truth, *found)))
        train = np.column_stack([x, y, w])
        if size == 20_000 and (peer := in_r("grf", GRF, train=train, test=points)) is not None:
            value, reach = peer[:1000], 1.96 * peer[1000:]
            rows.append((size, "grf", *measures(truth, value, value - reach, value + reach)))
    table = pd.DataFrame(rows, columns=["rows", "tool", "rmse", "coverage", "width"])
    print(table.round(3), table.groupby(["rows", "tool"]).mean().round(3), sep="\n")


def shaped(effect_of, rows, rng):
    x = rng.uniform(-1, 1, (rows, 8))
    w, effect = rng.random(rows) < 0.5 + 0.25 * x[:, 2], effect_of(*x.T[:2])
    return x, x[:, 2] + x[:, 3] ** 2 + w * effect + rng.normal(size=rows), w, effect


def small(tables=8):
    """The default forest beside one with leaves of 5. Only "steps" had a part in choosing it."""
    designs = {
        "steps": confounded,
        "hinge": partial(shaped, lambda a, b: np.maximum(a + b, 0)),
        "wave": partial(shaped, lambda a, _: np.sin(3 * a)),
        "constant": partial(shaped, lambda a, _: 0 * a + 1),
    }
    rows = []
    for name, size, seed in product(designs, (500, 2_000), range(200, 200 + tables)):
        rng = np.random.default_rng(seed)
        (x, y, w, _), (points, *_, truth) = (designs[name](n, rng) for n in (size, 300))
        for leaf in (None, 5):
            fitted = CausalForest(min_samples_leaf=leaf, n_jobs=1).fit(x, y, treatment=w)
            found = fitted.predict(points), *fitted.predict_interval(points).T
            rows.append((name, size, str(leaf), *measures(truth, *found)))
    table = pd.DataFrame(rows, columns=["effect", "rows", "leaf", "rmse", "coverage", "width"])
    print(table.groupby(["effect", "rows", "leaf"]).mean().round(3))


def made_up_log(rows, seed, signal, users=False):
    rng = np.random.default_rng(seed)
    owner = rng.integers(0, rows // 10, rows) if users else np.arange(rows)
    x, chances = rng.normal(size=(rows, 10))[owner], np.array([0.05, 0.15, 0.3, 0.5])
    action = rng.choice(4, rows, p=chances)
    # A user's taste for an action repeats, and is no use for any other user.
    taste = rng.uniform(-0.2, 0.2, (rows, 4))[owner, action]
    means = 0.3 + taste + signal * (action == 2 * (x[:, 0] > 0) + (x[:, 1] > 0))
    given = {"context": x, "propensity": chances[action], "user_id": owner if users else None}
    return bl.Log(action=action, reward=rng.random(rows) < means, **given)


def noise(logs=400):
    for learner, users in (
        ("tree", False),
        ("linear", False),
        ("linear", True),
        ("softmax", False),
    ):
        verdicts = [
            bl.learn(made_up_log(1000, seed, 0, users), learner, for_whom=False, n_jobs=1).verdict
            for seed in range(logs)
        ]
        print(f"{learner}, repeating users {users}: better in {verdicts.count('better')} of {logs}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (forest, small, noise)}
    for name in sys.argv[1:] or parts:
        print(f"== {name}")
        parts[name]()

"""Speed and honesty of the learners and the Recorder: python benchmarks/learning.py [PART ...]

The parts are forest, tree, learn, noise and serving. With RSCRIPT set to an Rscript that has grf
or policytree, those run on the same data. Times are CPU seconds on one thread, after compiling.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import banditlab as bl
from banditlab.learning import CausalForest, PolicyTree, RidgePolicy, SoftmaxPolicy

GRF = """
x <- as.matrix(train[, 1:20])
spent <- system.time({
  forest <- grf::causal_forest(x, train[, 21], train[, 22], num.trees = 200, num.threads = 1)
  found <- predict(forest, as.matrix(test), estimate.variance = TRUE, num.threads = 1)
})
cat(spent[[1]] + spent[[2]], found$predictions, sqrt(found$variance.estimates))
"""
POLICYTREE = """
spent <- system.time(tree <- policytree::policy_tree(as.matrix(train), as.matrix(test), depth = 2))
cat(spent[[1]] + spent[[2]], predict(tree, as.matrix(train)) - 1)
"""


def timed(function, *arguments, **keywords):
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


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


def forest():
    def ours(x, y, w, points):
        fitted = CausalForest(200, n_jobs=1).fit(x, y, treatment=w)
        return fitted.predict(points), *fitted.predict_interval(points).T

    def measures(spent, truth, value, low, high):
        covered = (low <= truth) & (truth <= high)
        return spent, np.sqrt(np.mean((value - truth) ** 2)), covered.mean(), np.mean(high - low)

    ours(*confounded(100, np.random.default_rng(0))[:3], np.zeros((1, 20)))
    rows = []
    for size, seed in [(20_000, 101), (20_000, 102), (20_000, 103), (2_000, 104), (200_000, 105)]:
        rng = np.random.default_rng(seed)
        (x, y, w, _), (points, *_, truth) = confounded(size, rng), confounded(1000, rng)
        spent, found = timed(ours, x, y, w, points)
        rows.append((size, "banditlab", *measures(spent, truth, *found)))
        train = np.column_stack([x, y, w])
        if size == 20_000 and (peer := in_r("grf", GRF, train=train, test=points)) is not None:
            value, reach = peer[1:1001], 1.96 * peer[1001:]
            rows.append(
                (size, "grf", *measures(peer[0], truth, value, value - reach, value + reach))
            )
    table = pd.DataFrame(rows, columns=["rows", "tool", "seconds", "rmse", "coverage", "width"])
    print(table.round(3), table.groupby(["rows", "tool"]).mean().round(3), sep="\n")


def tree():
    rng = np.random.default_rng(0)
    PolicyTree().fit(rng.random((500, 2)), rng.random((500, 2)))
    PolicyTree(min_samples_leaf=2).fit(rng.random((50, 2)), rng.random((50, 2)))
    shapes = [(2_000, 10, 4), (10_000, 10, 4), (100_000, 10, 4), (1_000_000, 10, 4)]
    for rows, features, actions in [*shapes, (10_000, 100, 4), (10_000, 10, 40)]:
        x, scores = rng.normal(size=(rows, features)), rng.normal(size=(rows, actions))
        spent, fitted = timed(PolicyTree(n_jobs=1).fit, x, scores)
        value = scores[np.arange(rows), fitted.predict(x)].mean()
        print(f"{rows:,} x {features}, {actions} actions: {spent:.2f} s, exact {fitted.is_exact_}")
        if (
            rows == 2_000
            and (peer := in_r("policytree", POLICYTREE, train=x, test=scores)) is not None
        ):
            theirs = scores[np.arange(rows), peer[1:].astype(int)].mean()
            print(f"  policytree: {peer[0]:.2f} s, value {theirs:.9f} against {value:.9f}")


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


def learn():
    bl.learn(made_up_log(3000, 0, 0.2), ["tree", "softmax"])
    for rows in (10_000, 100_000, 1_000_000):
        log = made_up_log(rows, 0, 0.2)
        for learner, for_whom in (("tree", True), ("linear", False), ("softmax", False)):
            spent, result = timed(bl.learn, log, learner, for_whom=for_whom, n_jobs=1)
            print(f"{rows:,} rows, {learner}: {spent:.2f} s, lift {result.evaluation.lift:.3f}")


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


def serving(decisions=20_000):
    rng = np.random.default_rng(0)
    for features, actions in ((10, 4), (30, 20)):
        table = pd.DataFrame(rng.normal(size=(decisions, features))).add_prefix("x")
        contexts, scores = table.to_dict("records"), rng.normal(size=(300, actions))
        for learner in (PolicyTree(), RidgePolicy(), SoftmaxPolicy()):
            with tempfile.TemporaryDirectory() as folder:
                policy = learner.fit(table[:300], scores).policy_
                recorder = bl.serving.Recorder(Path(folder, "log.jsonl"), policy)
                spent, _ = timed(list, (recorder.decide(c).propensity for c in contexts))
                reading, _ = timed(bl.read_log, recorder.path)
            spent, reading = 1e6 * spent / decisions, 1e6 * reading / decisions
            print(
                f"{type(learner).__name__}, {features} features, {actions} actions: "
                f"{spent:.0f} µs a decision, {reading:.0f} to read"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (forest, tree, learn, noise, serving)}
    for name in sys.argv[1:] or parts:
        print(f"== {name}")
        parts[name]()

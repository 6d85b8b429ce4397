"""What a sweep costs beyond its work, how it scales, and how often its intervals cover.

python benchmarks/sweeps.py overhead [CELLS ...]  CPU time and peak memory, on one core
python benchmarks/sweeps.py cores [CORES]         wall time against one core, on an idle machine
python benchmarks/sweeps.py coverage
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import product

import numpy as np
from scipy import stats

import banditlab as bl
from banditlab.experiments.comparisons import interval_of_mean

FEATURES = range(2, 12)
SIZE = {"rounds": 200, "replications": 4}


def command(*words):
    """Wall seconds, CPU seconds and peak megabytes of one command's own process."""
    began = time.perf_counter()
    line = [sys.executable, "-m", "banditlab", *words]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def alphas(cells):
    return [index / 100 for index in range(1, cells // len(FEATURES) + 1)]


def sweep(cells, out, **settings):
    grid = {"policies.linucb.alpha": alphas(cells), "environments.features": FEATURES}
    words = [f"{key}={','.join(map(str, values))}" for key, values in grid.items()]
    words += [f"{key}={value}" for key, value in settings.items()]
    return command("simulate", "-m", "policies=[linucb]", *words, f"out={out}")


def work(cells):
    """The CPU seconds of the same simulations in a Python loop. Printed by a process of its own,
    since a child's peak memory starts from its parent's."""
    bl.simulate(bl.environments.Linear(), bl.policies.LinUCB(), **SIZE)
    began = time.process_time()
    for alpha, features in product(alphas(cells), FEATURES):
        world = bl.environments.Linear(features=features)
        bl.simulate(world, bl.policies.LinUCB(alpha=alpha), n_jobs=1, **SIZE)
    print(time.process_time() - began)


def overhead(*sizes):
    print("cells  work s  sweep s  added ms a cell  peak MB  all stored s  report s")
    for cells in sizes or (100, 1000, 10_000):
        alone = float(subprocess.check_output([sys.executable, __file__, "work", str(cells)]))
        with tempfile.TemporaryDirectory() as out:
            _, whole, peak = sweep(cells, out, n_jobs=1, **SIZE)
            _, again, _ = sweep(cells, out, n_jobs=1, **SIZE)
            _, report, _ = command("report", out)
        added = 1000 * (whole - alone) / cells
        print(
            f"{cells:5} {alone:7.1f} {whole:8.1f} {added:16.1f} {peak:8.0f} {again:13.1f}"
            f" {report:9.1f}"
        )


def cores(count=2):
    work(0)  # compiles
    walls = []
    for jobs in (1, count):
        with tempfile.TemporaryDirectory() as out:
            walls.append(sweep(200, out, n_jobs=jobs, rounds=100_000, replications=20)[0])
    print(f"one core {walls[0]:.1f} s, {count} cores {walls[1]:.1f} s: {walls[0] / walls[1]:.2f}x")


def coverage():
    """Samples from a pool of replications, whose mean is the truth."""
    policies = [bl.policies.LinUCB(alpha=0.1, label="greedy"), bl.policies.LinUCB()]
    world, rng = bl.environments.Linear(actions=5, features=3), np.random.default_rng(0)
    greedy, tuned = bl.simulate(world, policies, rounds=1000, replications=2000).regrets[:, :, -1].T
    pools = {
        "regret, alpha=1": tuned,
        "regret, alpha=0.1 less alpha=1": greedy - tuned,
        "squared normal errors": rng.chisquare(1, 100_000),
    }
    print("coverage, ours (plain t), at 5, 10, 20 and 100 replications")
    for name, pool in pools.items():
        cells = []
        for count in (5, 10, 20, 100):
            samples, truth = rng.choice(pool, (10_000, count)), pool.mean()
            low, high = np.array([interval_of_mean(sample) for sample in samples]).T
            plain = np.mean(stats.ttest_1samp(samples, truth, axis=1).pvalue > 0.05)
            cells.append(f"{np.mean((low < truth) & (truth < high)):.0%} ({plain:.0%})")
        print(f"{name:32}", *cells, sep="  ")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (overhead, cores, coverage, work)}
    jobs[sys.argv[1]](*map(int, sys.argv[2:]))

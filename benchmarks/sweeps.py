"""How a sweep scales over cores, and how often its intervals cover.

python benchmarks/sweeps.py cores [CORES [CELLS]]    wall time against one core, on an idle machine
python benchmarks/sweeps.py coverage
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
from scipy import stats
from speed.areas.sweeps import sweep

import banditlab as bl
from banditlab.experiments.comparisons import interval_of_mean


def wall_seconds(cells, *settings):
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "banditlab", *sweep(cells, *settings), f"out={out}"]
        began = time.perf_counter()
        subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began


def cores(count=2, cells=200):
    wall_seconds(10, "rounds=10", "figures=[]")  # compiles
    one, many = (wall_seconds(cells, "rounds=100_000", f"n_jobs={jobs}") for jobs in (1, count))
    print(f"one core {one:.1f} s, {count} cores {many:.1f} s: {one / many:.2f}x")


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
    jobs = {job.__name__: job for job in (cores, coverage)}
    jobs[sys.argv[1]](*map(int, sys.argv[2:]))

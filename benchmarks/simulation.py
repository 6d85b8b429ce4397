"""`simulate` beside the JAX yardstick on one core, then on two cores, and its memory.

python benchmarks/simulation.py PATH/TO/PYTHON/THAT/HAS/JAX PATH/TO/online.py [10x10 ...]

Shapes are actions x features. Both sides draw their own rounds, and neither times compilation.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import time

import banditlab as bl

POLICIES = {
    p.name: p for p in (bl.policies.LinUCB(), bl.policies.Thompson(), bl.policies.EpsilonGreedy())
}
SHAPES = [f"{k}x{d}" for k in (5, 10, 30, 100) for d in (5, 10, 20, 50)]
ROUNDS = 20_000  # as in the yardstick
TURNS = 3  # a shared machine's speed drifts, so the sides take turns at each shape


def seconds(clock, world, policy, **options):
    bl.simulate(world, policy, rounds=10, replications=1)
    times = []
    for _ in range(3):
        start = clock()
        bl.simulate(world, policy, **options)
        times.append(clock() - start)
    return min(times)


def rates(python, yardstick, shape):
    """For each policy, the yardstick's best rounds a CPU-second, and ours."""
    best = dict.fromkeys(POLICIES, (0.0, 0.0))
    options = {"rounds": ROUNDS, "replications": 8, "n_jobs": 1}
    for _ in range(TURNS):
        for line in subprocess.check_output([python, yardstick, shape], text=True).splitlines():
            cell = json.loads(line)
            name, world = cell["policy"], bl.environments.Linear(cell["actions"], cell["features"])
            ours = 8 * ROUNDS / seconds(time.process_time, world, POLICIES[name], **options)
            best[name] = max(best[name][0], cell["rounds_per_second"]), max(best[name][1], ours)
    return best


def beside_yardstick(python, yardstick, shapes):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    print("| policy | actions x features | yardstick | banditlab | ratio |\n" + "| --- " * 5 + "|")
    ratios = []
    for shape in shapes:
        for name, (theirs, ours) in rates(python, yardstick, shape).items():
            ratios.append(ours / theirs)
            figures = f"{theirs / 1e3:,.0f} | {ours / 1e3:,.0f} | {ratios[-1]:.1f}"
            print(f"| {name} | {shape} | {figures} |")
    mean = statistics.geometric_mean(ratios)
    print(f"Thousands of rounds a CPU-second. Geometric mean {mean:.2f}x, least {min(ratios):.2f}x")
    os.sched_setaffinity(0, cores)


def on_two_cores():
    world = bl.environments.Linear()
    for name, policy in POLICIES.items():
        one, two = (
            seconds(time.perf_counter, world, policy, rounds=100_000, replications=20, n_jobs=jobs)
            for jobs in (1, 2)
        )
        print(f"{name}: two cores are {one / two:.2f}x one")


def memory():
    bl.simulate(bl.environments.Linear(), POLICIES["epsilon_greedy"], rounds=10**8, replications=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"100 million rounds: {peak:.0f} MB at most")


if __name__ == "__main__":
    beside_yardstick(sys.argv[1], sys.argv[2], sys.argv[3:] or SHAPES)
    if not sys.argv[3:]:
        on_two_cores()
        memory()

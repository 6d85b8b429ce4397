"""Coverage and width of the default 95% intervals in each regime, as a Markdown table.

python benchmarks/intervals.py [--replications 1000] [--world 0] [REGIME ...]
"""

import argparse
from dataclasses import replace

import numpy as np
from regimes import REGIMES

from banditlab.core.parallel import one_blas_thread
from banditlab.estimators import DR
from banditlab.estimators.candidates import state
from banditlab.estimators.headline import Inference
from banditlab.estimators.reward_models import make_reward_model
from banditlab.estimators.weighing import Weigher


def trial(case):
    """Hits and widths: DR's normal interval, then ours with all probabilities and with one."""
    model = make_reward_model("ridge", case.log, seed=0)
    candidate = state(case.target, case.log, strip_decimals=False).candidate(case.log)
    intervals = []
    for log in (case.log, case.log.replace(logging_probabilities=None)):
        terms = Weigher(log, model).weigh(candidate).terms
        inference = Inference(terms)
        intervals += [inference.value(0.95).interval, inference.lift(0.95).interval]
    low, high = np.array([DR().estimate(replace(terms, users=None)).interval, *intervals]).T
    truths = np.array([case.value, *[case.value, case.value - case.logged_value] * 2])
    return (low <= truths) & (truths <= high), high - low


def measure(name, replications, world=0):
    cases = (REGIMES[name](np.random.default_rng([world, n]), world) for n in range(replications))
    with one_blas_thread():
        return np.mean([trial(case) for case in cases], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regimes", nargs="*", default=list(REGIMES))
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--world", type=int, default=0)
    arguments = parser.parse_args()
    print("| regime | DR, normal | value, all probabilities | value, one | lift, all | lift, one |")
    print("| --- " * 6 + "|")
    for name in arguments.regimes:
        hits, widths = measure(name, arguments.replications, arguments.world)
        cells = [f"{100 * hit:.1f}" for hit in hits]
        values = [f"{cells[i]} ({widths[i] / widths[0]:.2f}x)" for i in (1, 3)]
        print(
            f"| {name} | {cells[0]} | {' | '.join(values)} | {cells[2]} | {cells[4]} |", flush=True
        )


if __name__ == "__main__":
    main()

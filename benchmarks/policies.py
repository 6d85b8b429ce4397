"""Rounds per CPU-second of every policy, beside the fastest peer that has it.

    python benchmarks/policies.py [PYTHON ...]

Each PYTHON is an interpreter with some of obp, river, mabwiser, contextualbandits and vowpalwabbit.
Our figures include drawing the rounds and adding up the regret, but not compiling.
"""

import json
import math
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

import banditlab as bl
from banditlab.cli.building import build
from banditlab.cli.presets import SHIPPED, read_yaml
from banditlab.core.arrays import Floats
from banditlab.policies import Offer, Policy, Problem

CLICKS, FEATURED = bl.environments.Logistic(10, 10), bl.environments.ActionFeatures(10, 10)
OVER_ACTION_FEATURES = ("shared_linucb", "shared_thompson", "dr_thompson", "dr_lasso")


def rate(world: bl.environments.Environment, policy: Policy) -> float:
    """The best of three runs, each of at least 10,000 rounds and about 0.2 s."""

    def run(rounds: int) -> float:
        start = time.process_time()
        bl.simulate(world, policy, rounds=rounds, replications=1, n_jobs=1)
        return rounds / (time.process_time() - start)

    run(10)
    first = run(10_000)
    return first if first < 10_000 else max(run(max(10_000, int(0.2 * first))) for _ in range(3))


class Weights(NamedTuple):
    """EXP3 as a user would write it, with Numba's own decorator."""

    losses: Floats

    @numba.njit
    def probabilities(self, offer: Offer, out: Floats) -> None:
        step = math.sqrt(math.log(len(out)) / (len(out) * (offer.round + 1)))
        least, total = self.losses.min(), 0.0
        for action in range(len(out)):
            out[action] = math.exp(step * (least - self.losses[action])) * offer.eligible[action]
            total += out[action]
        for action in range(len(out)):
            out[action] /= total

    @numba.njit
    def update(self, offer: Offer, action: int, reward: float, propensity: float) -> None:
        self.losses[action] += (1 - reward) / propensity


class ArrayWeights(Weights):
    """The same in array expressions, which allocate in every round."""

    @numba.njit
    def probabilities(self, offer: Offer, out: Floats) -> None:
        step = np.sqrt(np.log(len(out)) / (len(out) * (offer.round + 1)))
        out[:] = np.exp(step * (self.losses.min() - self.losses)) * offer.eligible
        out /= out.sum()


class PlainWeights(Weights):
    probabilities = ArrayWeights.probabilities.py_func
    update = Weights.update.py_func


@dataclass(frozen=True)
class OwnEXP3(Policy):
    learner: Any = Weights

    def start(self, problem: Problem) -> Any:
        return self.learner(np.zeros(problem.actions))


def peer_rates(pythons: list[str]) -> list[dict[str, Any]]:
    script = Path(__file__).with_name("policy_peers.py")
    outputs = [subprocess.check_output([python, script], text=True) for python in pythons]
    return [json.loads(line) for output in outputs for line in output.splitlines()]


def main() -> None:
    peers = peer_rates(sys.argv[1:])
    print("| policy | thousand rounds a second | fastest Python library | Vowpal Wabbit |")
    print("| --- | --- | --- | --- |")
    for path in sorted(SHIPPED.glob("policies/*.yaml")):
        world = FEATURED if path.stem in OVER_ACTION_FEATURES else CLICKS
        ours = rate(world, build(read_yaml(path), path.stem, Policy))
        cells = [f"`{path.stem}`", f"{ours / 1e3:,.{int(ours < 1e5)}f}"]
        for is_vw in (False, True):
            rivals = [
                (row["rate"], row["peer"])
                for row in peers
                if row["policy"] == path.stem and row["peer"].startswith("vowpal") == is_vw
            ]
            best, peer = max(rivals, default=(0, ""))
            cells.append(f"{ours / best:,.1f}x ({peer}: {best / 1e3:.3g})" if best else "")
        print(f"| {' | '.join(cells)} |", flush=True)
    built_in = rate(CLICKS, bl.policies.EXP3())
    for learner in (Weights, ArrayWeights, PlainWeights):
        slower = built_in / rate(CLICKS, OwnEXP3(learner))
        print(f"A user's EXP3 as {learner.__name__} takes {slower:.2f}x the built-in's time.")


if __name__ == "__main__":
    main()

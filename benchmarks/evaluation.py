"""Off-policy evaluation beside Open Bandit Pipeline, on 1M rows and 10 actions.

python benchmarks/evaluation.py PATH/TO/PYTHON/THAT/HAS/OBP

Each side gets the same arrays, predictions included, and is timed in CPU-seconds on one core from
those arrays to its answer, validation included. The best of three runs counts.
"""

import json
import os
import subprocess
import sys
import time

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

ROWS, ACTIONS = 1_000_000, 10


def arrays():
    rng = np.random.default_rng(0)
    logging, target = rng.dirichlet(np.full(ACTIONS, 4.0), (2, ROWS))
    predictions = rng.uniform(0.1, 0.9, (ROWS, ACTIONS))
    action = (logging.cumsum(axis=1)[:, :-1] < rng.random((ROWS, 1))).sum(axis=1)
    reward = (rng.random(ROWS) < predictions[np.arange(ROWS), action]).astype(float)
    return action, reward, logging[np.arange(ROWS), action], target, predictions


def best_time(job, runs=3):
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        answer = job()
        seconds.append(time.process_time() - start)
    return min(seconds), answer


def time_ours():
    import banditlab as bl

    action, reward, propensity, target, predictions = arrays()

    def run(function):
        log = bl.Log(action=action, reward=reward, propensity=propensity)
        return function(log, target, reward_model=predictions)

    run(bl.evaluate)  # loads the compiled code
    points, values = best_time(lambda: run(bl.estimate))
    return points, best_time(lambda: run(bl.evaluate))[0], values.tolist()


def time_obp():
    from obp import ope

    action, reward, propensity, target, predictions = arrays()
    feedback = {"action": action, "reward": reward, "pscore": propensity}
    feedback |= {"position": None, "context": np.zeros((ROWS, 1))}
    estimators = [
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DirectMethod(),
        ope.DoublyRobust(),
    ]
    given = {
        "action_dist": target[:, :, None],
        "estimated_rewards_by_reg_model": predictions[:, :, None],
    }
    peer = ope.OffPolicyEvaluation(feedback, estimators)
    points, values = best_time(lambda: peer.estimate_policy_values(**given))
    intervals, _ = best_time(lambda: peer.estimate_intervals(**given, n_bootstrap_samples=100))
    return points, intervals, list(values.values())


if __name__ == "__main__":
    if sys.argv[1] == "--as-peer":
        print(json.dumps(time_obp()))
    else:
        theirs = json.loads(subprocess.check_output([sys.argv[1], __file__, "--as-peer"]))
        ours = time_ours()
        np.testing.assert_allclose(ours[2], theirs[2], rtol=1e-9)
        for index, job in enumerate(("IPS, SNIPS, DM and DR", "the same with intervals")):
            mine, peer = ours[index], theirs[index]
            print(f"{job}: obp {peer:.3f} s, banditlab {mine:.3f} s, {peer / mine:.1f}x")

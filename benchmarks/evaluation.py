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
from functools import partial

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

    def run(function, **options):
        log = bl.Log(action=action, reward=reward, propensity=propensity)
        return function(log, target, reward_model=predictions, **options)

    six = ["ips", "snips", "dm", "dr", bl.estimators.SNDR(), bl.estimators.SwitchDR(threshold=5)]
    run(bl.evaluate)  # loads the compiled code
    timed = [best_time(partial(run, bl.estimate, estimators=some)) for some in (six, six[:4])]
    return timed[0][0], timed[1][0], best_time(partial(run, bl.evaluate))[0], timed[0][1].tolist()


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
        ope.SelfNormalizedDoublyRobust(),
        ope.SwitchDoublyRobust(lambda_=5.0),
    ]
    given = {
        "action_dist": target[:, :, None],
        "estimated_rewards_by_reg_model": predictions[:, :, None],
    }
    six, four = (ope.OffPolicyEvaluation(feedback, some) for some in (estimators, estimators[:4]))
    timed = [best_time(partial(peer.estimate_policy_values, **given)) for peer in (six, four)]
    intervals, _ = best_time(lambda: four.estimate_intervals(**given, n_bootstrap_samples=100))
    return timed[0][0], timed[1][0], intervals, list(timed[0][1].values())


if __name__ == "__main__":
    if sys.argv[1] == "--as-peer":
        print(json.dumps(time_obp()))
    else:
        theirs = json.loads(subprocess.check_output([sys.argv[1], __file__, "--as-peer"]))
        ours = time_ours()
        np.testing.assert_allclose(ours[3], theirs[3], rtol=1e-9)
        for index, job in enumerate(
            ("six estimates", "IPS, SNIPS, DM and DR", "those with intervals")
        ):
            mine, peer = ours[index], theirs[index]
            print(f"{job}: obp {peer:.3f} s, banditlab {mine:.3f} s, {peer / mine:.1f}x")

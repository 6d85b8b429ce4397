"""A bias study and log generation beside obp, and a confidence sequence beside vw-estimators.

python benchmarks/estimator_peers.py PATH/TO/PYTHON/THAT/HAS/BOTH

CPU-seconds on one core, after imports and compilation. The best of three runs counts.
"""

import json
import subprocess
import sys

from evaluation import best_time  # first, as it limits the threads

# isort: split
import numpy as np

LOGS, ACTIONS = 100, 10
JOBS = {
    "study": f"bias study: {LOGS} logs of 10,000 rows, 5 features, IPS, DM and DR",
    "log": "a log of 1,000,000 rows and 10 features",
    "sequence": "confidence sequence on 200,000 rows",
}


def decisions(rows=200_000):
    rng = np.random.default_rng(0)
    action = (rng.random(rows) < 0.2).astype(int)
    return action, (rng.random(rows) < 0.3).astype(float), np.where(action, 0.2, 0.8)


def ours():
    import banditlab as bl
    from banditlab.estimators import Terms
    from banditlab.estimators.uncertainty.sequences import confidence_sequence

    logger, target = bl.policies.Uniform(), bl.policies.Softmax(temperature=0.2)
    action, reward, propensity = decisions()

    def study():
        world, sizes = bl.environments.Logistic(ACTIONS, 5), {"rows": 10_000, "replications": LOGS}
        bl.study(world, logger, target, estimators=["ips", "dm", "dr"], n_jobs=1, **sizes)

    def log():
        world = bl.environments.Logistic(ACTIONS, 10)
        bl.draw_log(world, logger, rounds=1_000_000)

    def sequence():
        log = bl.Log(action=action, reward=reward, propensity=propensity)
        terms = Terms(0.5 / propensity, propensity, reward, reward, reward, reward_range=(0, 1))
        return confidence_sequence(log, terms, 0.95).iloc[-1][["value_low", "value_high"]].tolist()

    return {job.__name__: best_time(job) for job in (study, log, sequence)}


def theirs():
    from estimators.bandits import cs
    from obp import ope
    from obp.dataset import SyntheticBanditDataset, logistic_reward_function
    from scipy.special import softmax
    from sklearn.linear_model import LogisticRegression

    def world(features):
        return SyntheticBanditDataset(ACTIONS, features, reward_function=logistic_reward_function)

    def study():
        dataset, estimators = (
            world(5),
            [ope.InverseProbabilityWeighting(), ope.DirectMethod(), ope.DoublyRobust()],
        )
        for _ in range(LOGS):
            feedback = dataset.obtain_batch_bandit_feedback(10_000)
            columns = [feedback[key] for key in ("context", "action", "reward")]
            model = ope.RegressionModel(LogisticRegression(), ACTIONS)
            ope.OffPolicyEvaluation(feedback, estimators).estimate_policy_values(
                softmax(5 * feedback["expected_reward"], axis=1)[:, :, None],
                model.fit_predict(*columns, n_folds=3, random_state=0),
            )

    def log():
        world(10).obtain_batch_bandit_feedback(1_000_000)

    _, rewards, propensities = (column.tolist() for column in decisions())

    def sequence():
        interval = cs.Interval()
        for reward, propensity in zip(rewards, propensities, strict=True):
            interval.add_example(propensity, reward, 0.5)
        return interval.get()

    return {job.__name__: best_time(job) for job in (study, log, sequence)}


if __name__ == "__main__":
    if sys.argv[1] == "--as-peer":
        print(json.dumps(theirs()))
    else:
        peer = json.loads(subprocess.check_output([sys.argv[1], __file__, "--as-peer"]))
        mine = ours()
        np.testing.assert_allclose(mine["sequence"][1], peer["sequence"][1], atol=1e-4)
        for key, job in JOBS.items():
            (slow, _), (fast, _) = peer[key], mine[key]
            print(f"{job}: peer {slow:.3f} s, banditlab {fast:.3f} s, {slow / fast:.1f}x")

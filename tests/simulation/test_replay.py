from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.policies import BalancedThompson, EpsilonGreedy, LinUCB, Thompson, Uniform

CHANCES = np.array([0.7, 0.2, 0.1])


def means_of(contexts):
    return np.c_[0.5 + 0.2 * contexts, 0.5 - 0.2 * contexts, np.full(len(contexts), 0.45)]


@dataclass(frozen=True)
class Slopes(bl.environments.Environment):
    def blocks(self, truth, rng, sizes):
        for size in sizes:
            contexts = rng.uniform(-(3**0.5), 3**0.5, (size, 1))
            means = means_of(contexts)
            yield bl.environments.Block(contexts, means, rng.random((size, 1)) < means)


def skewed_log(rows, **more):
    """The logger favours the first action where it is good, and the last where it is not."""
    rng = np.random.default_rng(0)
    block = next(Slopes().blocks(rng, rng, [rows]))
    chances = np.where(block.contexts > 0, CHANCES, CHANCES[::-1])
    actions = (rng.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    taken = np.arange(rows), actions
    columns = {
        "action": actions,
        "reward": 1.0 * block.rewards[taken],
        "propensity": chances[taken],
    }
    return bl.Log(**{**columns, "context": block.contexts, **more})


@pytest.mark.parametrize("feedback", [{}, {"batch": 20, "delay": 30}])
def test_replay_agrees_with_the_online_result_and_matching_alone_does_not(feedback):
    log, policies = skewed_log(600_000), [LinUCB(), Thompson(), EpsilonGreedy(0.3), Uniform()]
    online = bl.simulate(Slopes(), policies, rounds=500, replications=240, **feedback).summary

    def errors(summary):
        spread = np.hypot(summary.mean_reward_std_error, online.mean_reward_std_error)
        return ((summary.mean_reward - online.mean_reward) / spread).abs()

    replayed = bl.replay(log, policies, replications=120, **feedback)
    assert replayed.summary.rounds.to_numpy() == pytest.approx(500, rel=0.02)
    assert errors(replayed.summary).max() < 3.5
    matched = bl.replay(log, policies, replications=120, threshold=1, **feedback)
    assert errors(matched.summary).min() > 5
    assert "biased" in matched.warnings[-1]


@dataclass(frozen=True)
class Listening(bl.policies.Policy):
    heard: object = None

    def start(self, problem):
        return self

    def probabilities(self, offer, out):
        out[0] = 1

    def update(self, offer, action, reward, propensity):
        self.heard.append((offer.round, action, reward))


def test_a_learner_hears_its_warm_start_and_then_only_kept_rows_in_order_of_time():
    actions, heard = np.arange(40) % 2, []
    log = bl.Log(
        action=actions, reward=np.arange(40.0), propensity=np.full(40, 0.5), time=-np.arange(40)
    )
    run = bl.replay(log, Listening(heard), replications=1, warm_start=3)
    rewards = [39, 38, 37, *range(36, -1, -2)]
    assert heard == [(round_, reward % 2, reward) for round_, reward in enumerate(rewards)]
    assert run.summary.loc["listening", ["rows_kept", "mean_reward"]].tolist() == [19, 18]
    assert "only 19 rounds" in run.warnings[0]


def test_a_user_stays_within_one_run():
    users = np.arange(3000) % 30
    log = skewed_log(3000, user_id=users, reward=1.0 * users)
    runs = bl.replay(log, Uniform(), replications=3).rewards["uniform"]
    assert sorted(np.concatenate([np.unique(run) for run in runs])) == list(range(30))


def test_runs_without_a_click_claim_no_certainty():
    run = bl.replay(skewed_log(9000, reward=np.zeros(9000)), Uniform())
    assert np.isnan(run.summary.mean_reward_std_error.item())
    assert "only 0 rewards" in run.warnings[-1]


def test_row_weights_count():
    log = skewed_log(60_000)
    run = bl.replay(log.replace(row_weight=np.where(log.reward, 1, 3)), Uniform())
    mean = 1.45 / 3
    assert run.summary.mean_reward.item() == pytest.approx(mean / (3 - 2 * mean), abs=0.025)


def test_a_log_that_cannot_be_replayed_says_why():
    greedy = bl.simulate(Slopes(), LinUCB(), rounds=500, replications=1).log()
    for log, keywords, fault in [
        (greedy, {}, "no probability"),
        (greedy.replace(logging_probabilities=None), {}, "no probability"),
        (skewed_log(50, propensity=None), {}, "propensity="),
        (skewed_log(50, propensity_floor=1e-9), {}, "kept no rounds"),
        (skewed_log(50), {"warm_start": 10}, "a run has 10 rows"),
    ]:
        with pytest.raises(bl.InputError, match=fault):
            bl.replay(log, Uniform(), **keywords)


def test_replay_of_a_real_uniform_log_keeps_one_row_in_as_many_as_there_are_actions(shared):
    roles = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    log = bl.read_log(
        shared / "data/obd/random/men/men.csv.gz", context=["user_feature_*"], **roles
    )
    kept = bl.replay(log, Thompson()).summary.rows_kept.item()
    expected = len(log) / len(log.actions)
    assert abs(kept - expected) < 4 * expected**0.5


@pytest.mark.parametrize(
    ("world", "policy"),
    [
        (bl.environments.Linear(4, 5, availability=0.7), LinUCB()),
        (bl.environments.ActionFeatures(4, 5, features=3, availability=0.7), LinUCB(shared=True)),
        (bl.environments.Classification(), LinUCB(0.3)),
    ],
)
def test_a_warm_start_from_a_log_or_from_random_rounds_helps(world, policy):
    log = bl.simulate(world, Uniform(), rounds=5000, replications=1).log()
    cold, logged, random = (
        bl.simulate(world, policy, rounds=100, replications=5, warm_start=start, batch=3, delay=2)
        for start in (0, log, 5000)
    )
    assert logged.regrets[:, 0, -1].max() < 0.4 * cold.summary.regret.item()
    assert random.regrets[:, 0, -1].max() < 0.4 * cold.summary.regret.item()
    assert logged.log().reward.mean() == pytest.approx(logged.mean_rewards[0, 0])


def test_a_warm_start_is_matched_by_action_id_and_feature_name():
    heard, context = [], pd.DataFrame({"extra": [5.0, 6.0], "x0": [0.0, 1.0]})
    log = bl.Log(action=["2", "1"], reward=[0.25, 0.5], context=context)
    bl.simulate(Slopes(), Listening(heard), rounds=1, replications=1, warm_start=log)
    assert heard[:2] == [(0, 2, 0.25), (1, 1, 0.5)]
    for policy, start, fault in [
        (LinUCB(), log.replace(action=["2", "z"], actions=None), "lacks: z"),
        (LinUCB(), log.replace(context=context[["extra"]]), "lacks this world's x0"),
        (LinUCB(), log.replace(context=context.assign(x1=0.0)), "more features"),
        (BalancedThompson(), log, "without propensities"),
    ]:
        with pytest.raises(bl.InputError, match=fault):
            bl.simulate(Slopes(), policy, rounds=1, warm_start=start)


def test_propensities_that_cannot_be_true_are_refused():
    log = skewed_log(20_000)
    with pytest.raises(bl.InputError, match=r"averages (1\.9|2\.0)\d times"):
        bl.replay(skewed_log(20_000, propensity=log.propensity / 2), LinUCB())
    # The logger chose evenly between two of the three, and the log does not say which two.
    actions = np.random.default_rng(1).integers(2, size=20_000) + (log.context["x0"] > 0)
    with pytest.raises(bl.InputError, match=r"averages 0\.67 times"):
        bl.replay(skewed_log(20_000, action=actions, propensity=np.full(20_000, 0.5)), LinUCB())


def test_true_propensities_with_a_heavy_tail_are_not_refused():
    for seed in range(20):
        drawn = bl.draw_log(Slopes(), Thompson(floor=0.002), rounds=3000, seed=seed)
        log = bl.Log(action=drawn.action, reward=drawn.reward, propensity=drawn.propensity)
        assert (
            bl.replay(log, Uniform(), replications=1, threshold=0.1).summary.notna().any(axis=None)
        )

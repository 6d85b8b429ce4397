import tracemalloc
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special

import banditlab as bl
from banditlab.simulation.loops import sample

WORLD = bl.environments.Linear(actions=4, features=3)
POLICIES = [bl.policies.LinUCB(), bl.policies.Thompson(), bl.policies.EpsilonGreedy()]


def test_numbers_depend_on_neither_cores_nor_company():
    together = bl.simulate(WORLD, POLICIES, rounds=60_000, replications=3, n_jobs=1)
    threaded = bl.simulate(WORLD, POLICIES[::-1], rounds=60_000, replications=3, n_jobs=3)
    alone = bl.simulate(WORLD, POLICIES[1], rounds=60_000, replications=2)
    other_seed = bl.simulate(WORLD, POLICIES[1], rounds=60_000, replications=2, seed=1)
    assert np.array_equal(together.regrets, threaded.regrets[:, ::-1])
    assert np.array_equal(together.regrets[:2, 1], alone.regrets[:, 0])
    assert not np.isin(other_seed.regrets, alone.regrets).any()


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.name)
def test_the_log_is_the_run_that_was_summarised(policy):
    run = bl.simulate(WORLD, policy, rounds=3000, replications=2)
    assert run.log(replication=1).reward.mean() == pytest.approx(run.mean_rewards[1, 0], rel=1e-12)


def test_regret_is_the_gap_to_the_best_expected_reward():
    world = bl.environments.Linear(actions=4, features=3, noise=0)
    run = bl.simulate(world, bl.policies.Uniform(), rounds=1000, replications=1)
    log = run.log()
    contexts, actions = log.context.to_numpy(), log.action.codes
    fits = [np.linalg.lstsq(contexts[actions == a], log.reward[actions == a])[0] for a in range(4)]
    regret = np.cumsum((contexts @ np.transpose(fits)).max(axis=1) - log.reward)
    assert run.curves["regret"].to_numpy() == pytest.approx(regret[run.curves["round"] - 1])
    assert np.isnan(run.summary["regret_std_error"]).all()


def test_action_draws_are_fresh_in_every_block_and_replication():
    run = bl.simulate(WORLD, bl.policies.Uniform(), rounds=150_000, replications=2)
    actions = np.concatenate([run.log(replication=index).action.codes for index in range(2)])
    spectrum = np.fft.rfft(actions - 1.5, 2 * len(actions))
    autocorrelation = np.fft.irfft(np.abs(spectrum) ** 2)[: len(actions)]
    assert np.abs(autocorrelation[1:] / autocorrelation[0]).max() < 6 / np.sqrt(len(actions))


@pytest.mark.parametrize(
    ("world", "link"), [(WORLD, lambda mean: mean), (bl.environments.Logistic(), special.logit)]
)
def test_a_contexts_true_reward_does_not_depend_on_its_block(world, link):
    first, *others = world.blocks(np.random.default_rng(0), np.random.default_rng(1), [50, 1, 700])
    coefficients = np.linalg.lstsq(first.contexts, link(first.means))[0]
    for block in others:
        assert link(block.means) == pytest.approx(block.contexts @ coefficients, abs=1e-9)


def test_memory_is_flat_in_the_rounds():
    def peak(rounds):
        tracemalloc.start()
        bl.simulate(WORLD, POLICIES[2], rounds=rounds, replications=1)
        bytes_at_most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return bytes_at_most

    peak(10)
    assert peak(2_000_000) < 1.1 * peak(200_000)


def test_sampler_never_picks_an_impossible_action_when_the_sum_falls_short():
    assert sample(np.array([0.0, 0.5, 0.4999999, 0.0]), 0.99999999) == 2
    assert sample(np.array([0.0, 1.0]), 0.0) == 1


class Counts(NamedTuple):
    totals: np.ndarray

    def probabilities(self, offer, out):
        out[:] = np.exp(self.totals / 20) / np.exp(self.totals / 20).sum()

    def update(self, offer, action, reward, propensity):
        self.totals[action] += reward * propensity


class CompiledCounts(Counts):
    probabilities = numba.njit(Counts.probabilities)
    update = numba.njit(Counts.update)


@dataclass(frozen=True)
class Given(bl.policies.Policy):
    make: object = None

    def start(self, problem):
        return self.make(np.zeros(problem.actions))


def test_a_users_learner_plays_alike_in_plain_python_and_compiled():
    policies = [Given(Counts, label="plain"), Given(CompiledCounts, label="compiled")]
    run = bl.simulate(WORLD, policies, rounds=300, replications=2, batch=7, delay=3)
    assert run.regrets[:, 0] == pytest.approx(run.regrets[:, 1])


@pytest.mark.parametrize(("batch", "delay"), [(1, 0), (5, 0), (1, 4), (7, 10)])
def test_a_learner_hears_of_each_round_once_and_on_time(batch, delay):
    heard, known = [], []

    class Listener(Counts):
        def probabilities(self, offer, out):
            known.append(len(heard))
            out[:] = 0.25

        def update(self, offer, action, reward, propensity):
            heard.append((offer.round, offer.context[0], action, reward))

    run = bl.simulate(WORLD, Given(Listener), rounds=140, replications=1, batch=batch, delay=delay)
    assert known == [max(round_ // batch * batch - delay, 0) for round_ in range(140)]
    told, log = list(heard), run.log()
    assert told == list(
        zip(range(140 - delay), log.context["x0"], log.action, log.reward, strict=False)
    )


@pytest.mark.parametrize(
    ("chances", "fault"),
    [([np.nan, 1, 0, 0], "NaN"), ([0.5] * 4, "sum to 2"), ([1.5, -0.5, 0, 0], "negative")],
)
def test_invalid_probabilities_stop_the_run_with_name_and_round(chances, fault):
    class Faulty(Counts):
        def probabilities(self, offer, out):
            out[:] = chances if offer.round == 99 else 0.25

    with pytest.raises(bl.InputError, match=f"'mine' .*{fault}.* round 100"):
        bl.simulate(WORLD, Given(Faulty, label="mine"), rounds=200)


def test_two_policies_need_two_names():
    with pytest.raises(bl.InputError, match="label="):
        bl.simulate(WORLD, [bl.policies.LinUCB(1), bl.policies.LinUCB(2)])


def test_a_table_with_text_and_blanks_is_learned_and_logged_in_its_own_labels():
    rng = np.random.default_rng(0)
    colour = rng.choice(["red", "green", None], 600)
    kind = pd.Series(colour).map({"red": "007", "green": "7"}).fillna("NA")
    table = pd.DataFrame({"colour": colour, "size": rng.normal(size=600), "kind": kind})
    world = bl.environments.Classification(table, label="kind")
    run = bl.simulate(world, POLICIES[0], rounds=600, replications=2)
    assert run.summary.loc["linucb", "mean_reward"] > 0.95
    assert set(run.log().actions) == {"007", "7", "NA"}
    assert run.log().context["size"].nunique() == 600


def test_a_column_of_measurements_is_not_a_label():
    table = pd.DataFrame({"x": np.arange(500), "label": np.arange(500) / 7})
    with pytest.raises(bl.InputError, match="500 distinct values in 500 rows"):
        bl.simulate(bl.environments.Classification(table), POLICIES[0])

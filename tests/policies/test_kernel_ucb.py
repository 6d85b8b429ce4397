import numpy as np
import pandas as pd
import policy_twins as twins
import pytest
from sklearn import datasets

import banditlab as bl
from banditlab.policies import KernelUCB, LinUCB, Problem
from banditlab.policies import gaussian_process as gp
from banditlab.simulation.loops import Payoffs
from banditlab.simulation.player import Player
from banditlab.simulation.rounds import Rounds, make_offers


def play(policy, contexts, rewards):
    """The player afterwards, and its actions."""
    player = Player(policy, Problem(rewards.shape[1], contexts.shape[1]))
    payoffs = Payoffs(rewards, rewards.max(axis=1), rewards, np.zeros(len(rewards)))
    rounds = Rounds(None, make_offers(rewards.shape[1], contexts, None, None), payoffs)
    return player, player.play(rounds, np.random.default_rng(0)).decisions.actions


def rings(rows, irrelevant=0):
    contexts = np.random.default_rng(1).normal(size=(rows, 2 + irrelevant))
    return contexts, np.eye(3)[np.digitize((contexts[:, :2] ** 2).sum(axis=1), [0.8, 2.2])]


def mistakes(table, policies, rounds, replications):
    world = bl.environments.Classification(table)
    run = bl.simulate(world, policies, rounds=rounds, replications=replications)
    return 1 - run.summary["mean_reward"]


@pytest.mark.parametrize("capacity", [7, 100])
def test_the_process_matches_dense_solves(capacity):
    rng = np.random.default_rng(0)
    points, probes = rng.normal(size=(120, 3)), rng.normal(size=(20, 3))
    rewards = np.sin(points.sum(axis=1))
    processes = gp.processes(2, 3, capacity, 0.1)
    for x, reward in zip(points, rewards, strict=True):
        gp.observe(processes, 1, x, reward)
    assert 7 <= processes.sizes[1] <= capacity
    expected = twins.projected_process(points, rewards, 0.1, capacity, probes)
    for x, mean, deviation in zip(probes, *expected, strict=True):
        assert gp.locate(processes, 1, x) == pytest.approx(mean, abs=1e-8)
        assert gp.deviation(processes, 1) == pytest.approx(deviation, abs=1e-8)
        assert gp.deviation_bound(processes, 1) >= deviation


def test_choices_after_the_last_rescaling_match_dense_solves():
    contexts, rewards = rings(120, irrelevant=1)
    player, actions = play(KernelUCB(history=64, capacity=20), contexts, rewards)
    points = contexts * player.learner.model.scales
    for row in range(64, 120, 5):
        own = [np.flatnonzero(actions[:row] == action) for action in range(3)]
        fits = [
            twins.projected_process(points[rows], rewards[rows, action], 0.1, 20, points[[row]])
            for action, rows in enumerate(own)
        ]
        assert actions[row] == np.argmax([mean + 0.7 * deviation for mean, deviation in fits])


def test_units_of_features_and_rewards_do_not_matter():
    contexts, rewards = rings(1500)
    stretched = np.c_[contexts * [1e4, 1e-3] + [5e4, 1], np.full(1500, 0.1)]
    plain, other = (
        rewards[np.arange(1500), play(KernelUCB(), *data)[1]].mean()
        for data in ((contexts, rewards), (stretched, 250 * rewards - 1000))
    )
    assert plain > 0.8
    assert other == pytest.approx(plain, abs=0.02)


def test_irrelevant_features_get_little_weight():
    scales = play(KernelUCB(), *rings(2100, irrelevant=10))[0].learner.model.scales
    assert scales[:2].min() > 3 * scales[2:].max()


def test_it_still_learns_when_the_first_reward_comes_after_the_history():
    contexts, rewards = rings(2000)
    rewards[:300] = 0
    _, actions = play(KernelUCB(history=256), contexts, rewards)
    assert rewards[np.arange(2000), actions][-500:].mean() > 0.8


def test_it_beats_linucb_on_digits_and_on_a_table_with_text():
    rng = np.random.default_rng(0)
    colour, size = rng.choice(["red", "green", "blue"], 1500), rng.normal(size=1500)
    table = pd.DataFrame(
        {"colour": colour, "size": 1e3 * size, "city": rng.choice(list("abcdefgh"), 1500)}
    )
    table["label"] = (colour == "red") ^ (size > 0)
    for data in ("digits", table):
        kernel, linear = mistakes(data, [KernelUCB(), LinUCB(0.3)], 1500, 2)
        assert kernel < 0.7 * linear


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_it_learns_small_tables_in_one_pass(load):
    table = load(as_frame=True).frame.rename(columns={"target": "label"})
    assert mistakes(table, KernelUCB(), len(table), 5).item() < 0.1


@pytest.mark.parametrize(
    ("name", "rows", "most"), [("pendigits", 10_992, 0.039), ("letter", 20_000, 0.247)]
)
def test_it_halves_the_mistakes_of_tuned_vowpal_wabbit(shared, name, rows, most):
    assert (
        mistakes(shared / f"data/classification/{name}.csv.gz", KernelUCB(), rows, 1).item() < most
    )

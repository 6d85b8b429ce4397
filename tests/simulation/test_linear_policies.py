from dataclasses import dataclass

import numpy as np
import pytest

import banditlab as bl
import twins
from banditlab.policies import Offer, Problem
from banditlab.policies.quadrature import NODES, chances_of_being_largest
from banditlab.simulation.loops import Decisions
from banditlab.simulation.player import Player
from banditlab.simulation.rounds import make_offers


def sampling(means, widths):
    chances = [twins.chance_of_being_largest(means, 0.7 * widths, a) for a in range(len(means))]
    return np.array(chances)


RULES = {
    bl.policies.Uniform(): lambda means, widths: np.full(len(means), 1 / len(means)),
    bl.policies.EpsilonGreedy(0.2, penalty=2): lambda means, widths: (
        0.2 / len(means) + 0.8 * twins.evenly_on_best(means)
    ),
    bl.policies.LinUCB(0.7, penalty=2): lambda means, widths: twins.evenly_on_best(
        means + 0.7 * widths
    ),
    bl.policies.Thompson(0.7, penalty=2): sampling,
    bl.policies.BalancedThompson(0.7, gamma=0.2, penalty=2): sampling,
}
every_policy = pytest.mark.parametrize("policy", RULES, ids=lambda policy: policy.name)


@every_policy
def test_logged_probabilities_match_a_fresh_solve(policy):
    world = bl.environments.Linear(actions=5, features=6)
    log = bl.simulate(world, policy, rounds=400, replications=1).log()
    twin = twins.FreshRidge(5, penalty=2)
    for row, context in enumerate(log.context.to_numpy()):
        if RULES[policy] is not sampling or row % 100 == 7:
            expected = RULES[policy](*twin.posterior(context))
            assert log.logging_probabilities[row] == pytest.approx(expected, rel=1e-3, abs=1e-6)
        weight = 1 / max(getattr(policy, "gamma", 1), log.propensity[row])
        twin.learn(context, log.action[row], log.reward[row], weight)


@every_policy
def test_logged_probabilities_match_how_often_actions_are_taken(policy):
    world = bl.environments.Logistic(actions=4, features=3)
    log = bl.simulate(world, policy, rounds=30_000, replications=1, delay=50).log()
    chances, taken = log.logging_probabilities, np.eye(4)[log.action.codes]
    for low, high in [(0, 0.02), (0.02, 0.2), (0.2, 0.6), (0.6, 1)]:
        band = (low < chances) & (chances <= high)
        surplus = ((taken - chances) * band).sum(axis=0)
        assert (np.abs(surplus) <= 4 * np.sqrt((chances * (1 - chances) * band).sum(axis=0))).all()


@every_policy
def test_equal_actions_are_equally_likely_and_logged_so(policy):
    run = bl.simulate(bl.environments.Linear(actions=3), policy, rounds=1, replications=300)
    logs = [run.log(replication=index) for index in range(300)]
    assert [log.propensity[0] for log in logs] == pytest.approx([1 / 3] * 300)
    assert np.bincount([log.action[0] for log in logs], minlength=3).min() > 70


@pytest.mark.parametrize("seed", range(6))
def test_quadrature_matches_adaptive_integration(seed):
    rng = np.random.default_rng(seed)
    means, deviations = rng.normal(size=6), 10 ** rng.uniform(-1.5, 0.5, size=6)
    chances = np.zeros(6)
    chances_of_being_largest(means, deviations.copy(), np.empty((6, NODES)), chances)
    expected = [twins.chance_of_being_largest(means, deviations, action) for action in range(6)]
    assert chances == pytest.approx(expected, rel=5e-4, abs=1e-7)
    assert chances.min() > 0


def test_rank_one_updates_do_not_drift_with_badly_scaled_features():
    rng, rounds = np.random.default_rng(0), 2_000_000
    scales = np.array([1e-3, 1, 1e2, 1e4])
    contexts = (rng.normal(size=(rounds, 4)) + 3) * scales
    rewards = contexts @ (1 / scales) + rng.normal(size=rounds)
    player = Player(bl.policies.LinUCB(), Problem(actions=2, features=4))
    decisions = Decisions(np.zeros(rounds, int), rewards, np.ones(rounds))
    player.teach(make_offers(2, contexts, None, None), decisions)

    design = np.c_[contexts, np.ones(rounds)]
    triangle = np.linalg.qr(np.r_[design, np.eye(5)], mode="r")
    solved = np.linalg.solve(triangle.T, design[0])
    model, offer = player.learner.model, Offer(contexts[0], np.empty((2, 0)), np.ones(2, bool), 0)
    model.predict(offer)
    mean = solved @ np.linalg.solve(triangle.T, design.T @ rewards)
    assert model.means[0] == pytest.approx(mean, rel=1e-6)
    assert model.width(offer, 0) == pytest.approx(np.linalg.norm(solved), rel=1e-4)


def test_regret_grows_far_slower_than_the_rounds():
    policies = [bl.policies.LinUCB(), bl.policies.Thompson(), bl.policies.BalancedThompson()]
    curves = bl.simulate(bl.environments.Linear(), policies, rounds=20_000, replications=4).curves
    regret = curves.pivot(index="round", columns="policy", values="regret")
    assert (regret.loc[20_000] < 2.5 * regret.loc[2_000]).all()


@dataclass(frozen=True)
class TakingTurns(bl.environments.Environment):
    """Two sets of actions alternate. The absent ones' features are zero, or unknown."""

    unknown: bool = False

    def blocks(self, truth, rng, sizes):
        for size in sizes:
            eligible = (np.arange(size)[:, None] + np.arange(6)) % 2 == 0
            features = rng.normal(size=(size, 6, 3))
            means = features.sum(axis=2)
            features[~eligible] = np.nan if self.unknown else 0.0
            yield bl.environments.Block(
                rng.normal(size=(size, 2)), means, eligible=eligible, action_features=features
            )


@pytest.mark.parametrize("kind", [bl.policies.LinUCB, bl.policies.Thompson])
def test_an_absent_actions_features_change_no_later_choice(kind):
    zero, unknown = (
        bl.simulate(TakingTurns(unknown), kind(shared=True), rounds=300, replications=3).regrets
        for unknown in (False, True)
    )
    np.testing.assert_array_equal(zero, unknown)

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import banditlab as bl
from banditlab import policies
from banditlab.cli.building import build
from banditlab.cli.presets import SHIPPED, read_yaml

CLICKS = bl.environments.Logistic(4, 3, signal=2)


@pytest.mark.parametrize(
    "path", sorted(SHIPPED.glob("policies/*.yaml")), ids=lambda path: path.stem
)
def test_every_built_in_passes_check_policy(path):
    assert bl.check_policy(build(read_yaml(path), path.stem, policies.Policy)) is None


@pytest.mark.parametrize("kind", [policies.Thompson, policies.LinUCB, policies.SquareCB])
def test_a_floor_holds_and_draws_follow_it(kind):
    bl.check_policy(kind(floor=0.1))
    log = bl.simulate(CLICKS, kind(floor=0.1), rounds=3000, replications=1).log()
    assert log.logging_probabilities.min() >= 0.1
    assert log.logging_probabilities.min() == pytest.approx(0.1, abs=0.005)


class Fair:
    def __init__(self):
        self.scores = np.ones(4)

    def probabilities(self, offer, out):
        out[:] = self.scores * offer.eligible / (self.scores @ offer.eligible)

    def update(self, offer, action, reward, propensity):
        self.scores[action] += reward


class Careless(Fair):
    def probabilities(self, offer, out):
        out[:] = 0.25


class Undefined(Fair):
    def update(self, offer, action, reward, propensity):
        self.scores[action] = np.nan


class Scribbling(Fair):
    def update(self, offer, action, reward, propensity):
        offer.context[0] = 0


class Unseeded(Fair):
    def __init__(self):
        self.scores = np.random.default_rng().random(4)


class Restless(Fair):
    def probabilities(self, offer, out):
        self.scores[0] += 0.01
        super().probabilities(offer, out)


class TwoFaced(Fair):
    def draw(self, offer, rng):
        return rng.choice(np.flatnonzero(offer.eligible))


class Unpicklable(Fair):
    def __init__(self):
        self.scores, self.link = np.ones(4), lambda x: x


class Aliased(Fair):
    def __init__(self):
        self.scores = np.ones(4)
        self.view = self.scores[:]

    def update(self, offer, action, reward, propensity):
        self.view[action] += reward


@dataclass(frozen=True)
class Given(policies.Policy):
    kind: type = Fair

    def start(self, problem):
        return self.kind()


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (Careless, "not eligible in round"),
        (Undefined, "NaN or infinity in round 2"),
        (Scribbling, "wrote to"),
        (Unseeded, "same seed"),
        (Restless, "only asked"),
        (TwoFaced, "drew action"),
        (Unpicklable, "cannot be pickled"),
        (Aliased, "after pickling"),
        (dict, "no probabilities"),
    ],
)
def test_check_policy_names_each_fault(kind, fault):
    with pytest.raises(bl.InputError, match=f"'mine' .*{fault}"):
        bl.check_policy(Given(kind, label="mine"))


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: policies.LinUCB(floor=0.2), "at most 0.1"),
        (policies.EXP3, "rewards from 0 to 1"),
        (policies.BetaThompson, "rewards from 0 to 1"),
        (policies.LogisticUCB, "rewards from 0 to 1"),
        (policies.DRLasso, "needs action features"),
        (lambda: policies.LogisticUCB(window=5), "window must be null"),
        (lambda: policies.Greedy(regressor="forest"), "scikit-learn estimator"),
        (lambda: policies.Greedy(regressor=LogisticRegression()), "is a classifier"),
    ],
)
def test_a_policy_that_does_not_suit_its_world_says_so(make, fault):
    with pytest.raises(bl.InputError, match=fault):
        bl.simulate(bl.environments.Linear(), make(), rounds=300, replications=1)


def test_a_log_does_not_change_a_run_with_a_scikit_learn_classifier():
    policy = policies.EpsilonGreedy(0.3, regressor=LogisticRegression(), refit=70)
    run = bl.simulate(CLICKS, [policy, policies.Uniform()], rounds=600, replications=1, batch=25)
    assert run.log("epsilon_greedy").reward.mean() == pytest.approx(run.mean_rewards[0, 0])
    assert run.regrets[0, 0, -1] < 0.6 * run.regrets[0, 1, -1]


@dataclass(frozen=True)
class Coins(bl.environments.Environment):
    def blocks(self, truth, rng, sizes):
        for size in sizes:
            means = np.tile([0.3, 0.5, 0.7], (size, 1))
            yield bl.environments.Block(np.empty((size, 0)), means, rng.random((size, 1)) < means)


SUBLINEAR = [
    (
        bl.environments.Linear(4, 4),
        [
            policies.EpsilonGreedy(1, decay=0.5),
            policies.SquareCB(),
            policies.BalancedLinUCB(),
            policies.BootstrapThompson(),
        ],
    ),
    (bl.environments.Linear(3, 30, relevant=3), [policies.LassoBandit()]),
    (CLICKS, [policies.LogisticUCB(), policies.LogisticThompson()]),
    (Coins(), [policies.UCB1(), policies.BetaThompson(), policies.EXP3()]),
    (
        bl.environments.ActionFeatures(5, 5),
        [
            policies.LinUCB(shared=True),
            policies.Thompson(shared=True),
            policies.DRThompson(),
            policies.DRLasso(),
        ],
    ),
    (bl.environments.Nonlinear(3, 2), [policies.KernelUCB()]),
]


@pytest.mark.parametrize(("world", "learners"), SUBLINEAR)
def test_regret_is_sublinear(world, learners):
    curves = bl.simulate(world, learners, rounds=10_000, replications=4).curves
    regret = curves.pivot(index="round", columns="policy", values="regret")
    assert (regret.loc[10_000] < 10**0.7 * regret.loc[1_000]).all()


@pytest.mark.parametrize("abrupt", [False, True])
def test_a_window_follows_drift(abrupt):
    learners = [policies.LinUCB(), policies.LinUCB(window=500, label="window")]
    run = bl.simulate(bl.environments.Drifting(4, 4, abrupt=abrupt), learners, replications=4)
    assert run.summary.regret["window"] < 0.5 * run.summary.regret["linucb"]

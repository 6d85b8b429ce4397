from dataclasses import dataclass, replace

import numpy as np
import policy_twins as twins
import pytest
from policy_twins import ContextFree, Laplace, Regression, shared_rows
from scipy import special
from sklearn.linear_model import Ridge

import banditlab as bl
from banditlab import policies
from banditlab.core.linalg import panel_places
from banditlab.core.parallel import stream
from banditlab.policies import Offer, Problem
from banditlab.policies.beta_quadrature import SCRATCH_COLUMNS, beta_chances_of_being_largest
from banditlab.simulation.player import Player
from banditlab.simulation.rounds import draw_rounds, problem_of

FEATURED = bl.environments.ActionFeatures(4, action_features=3, features=2, availability=0.8)
PLAIN = bl.environments.Linear(4, 5, availability=0.8)
CLICKS = bl.environments.Logistic(4, 2, signal=2, availability=0.8)


def ucb(means, widths, t):
    return twins.upper_bound(means, widths)


def thompson(means, widths, t):
    return twins.sampling(means, widths)


def bootstrap():
    learner = policies.BootstrapThompson(members=5).start(Problem(4, 5))
    starts = learner.model.coefficients[panel_places(20, 6)].reshape(5, -1)
    return twins.Bootstrap(starts, int(learner.coin[0]))


CASES = {
    "greedy": (
        policies.Greedy(),
        PLAIN,
        lambda: Regression(lambda m, w, t: twins.epsilon_greedy(m, 0)),
    ),
    "decaying": (
        policies.EpsilonGreedy(0.9, decay=0.4),
        PLAIN,
        lambda: Regression(lambda m, w, t: twins.epsilon_greedy(m, 0.9 / t**0.4)),
    ),
    "floor": (
        policies.LinUCB(floor=0.05),
        PLAIN,
        lambda: Regression(lambda m, w, t: twins.epsilon_greedy(m + w, 0.05 * len(m))),
    ),
    "softmax": (
        policies.Softmax(2, decay=0.5),
        PLAIN,
        lambda: Regression(lambda m, w, t: special.softmax(m * t**0.5 / 2)),
    ),
    "squarecb": (
        policies.SquareCB(),
        PLAIN,
        lambda: Regression(lambda m, w, t: twins.inverse_gaps(m, 10 * t**0.5)),
    ),
    "window": (policies.LinUCB(window=25), PLAIN, lambda: Regression(ucb, window=25)),
    "shared": (policies.LinUCB(shared=True), FEATURED, lambda: Regression(ucb, shared_rows)),
    "shared without features": (policies.LinUCB(shared=True), PLAIN, lambda: Regression(ucb)),
    "shared window": (
        policies.LinUCB(shared=True, window=25),
        FEATURED,
        lambda: Regression(ucb, shared_rows, window=25),
    ),
    "shared thompson": (
        policies.Thompson(shared=True),
        FEATURED,
        lambda: Regression(thompson, shared_rows),
    ),
    "balanced ucb": (policies.BalancedLinUCB(), PLAIN, twins.BalancedByHabit),
    "logistic ucb": (policies.LogisticUCB(), CLICKS, lambda: Laplace(twins.upper_bound)),
    "logistic thompson": (policies.LogisticThompson(), CLICKS, lambda: Laplace(twins.sampling)),
    "bootstrap": (policies.BootstrapThompson(members=5), PLAIN, bootstrap),
    "ucb1": (policies.UCB1(), CLICKS, lambda: ContextFree(twins.ucb1)),
    "exp3": (policies.EXP3(), CLICKS, lambda: ContextFree(twins.exp3)),
    "beta thompson": (policies.BetaThompson(), CLICKS, lambda: ContextFree(twins.beta_thompson)),
    "lasso bandit": (
        policies.LassoBandit(forced=2, margin=1),
        PLAIN,
        lambda: twins.LassoBandit(4, forced=2, margin=1),
    ),
    "dr lasso": (policies.DRLasso(), FEATURED, twins.DRLasso),
    "dr thompson": (policies.DRThompson(), FEATURED, twins.DRThompson),
    "dr thompson without features": (policies.DRThompson(), PLAIN, twins.DRThompson),
}


def played_rounds(policy, world, count):
    """Each round's offer, outcome and probabilities."""
    blocks, rng = list(draw_rounds(world, stream(0, 0), stream(0, 1), count)), stream(0, 2)
    player = Player(policy, problem_of(blocks[0].offers))
    for rounds in blocks:
        played = player.play(rounds, rng, record=True)
        for row in range(len(rounds)):
            offer = [part[row % len(part)] for part in rounds.offers]
            yield offer, [part[row] for part in played.decisions], played.chances[row]


@pytest.mark.parametrize("case", CASES)
def test_probabilities_match_the_slow_twin(case):
    policy, world, make_twin = CASES[case]
    twin, is_integrated = make_twin(), "thompson" in case
    for row, (offer, outcome, chances) in enumerate(played_rounds(policy, world, 150)):
        if not is_integrated or row % 48 == 5:
            assert chances == pytest.approx(twin.chances(*offer), rel=1e-3, abs=1e-6), row
        twin.learn(*offer, *outcome)


def test_a_scikit_learn_model_decides_from_its_last_fit():
    policy = policies.Softmax(1, regressor=Ridge(), refit=50)
    seen = []
    for offer, (action, reward, _), chances in played_rounds(policy, FEATURED, 250):
        context, features, eligible = offer
        if len(seen) >= 150 and len(seen) % 10 in (0, 9):
            x, actions, y = map(np.array, zip(*seen[: len(seen) // 50 * 50], strict=True))
            fits = [Ridge().fit(x[actions == a], y[actions == a]) for a in range(4)]
            means = np.array([fits[a].predict([[*context, *features[a]]])[0] for a in range(4)])
            assert chances == pytest.approx(twins.among(eligible, special.softmax, means))
        seen.append(([*context, *features[action]], action, reward))


@pytest.mark.parametrize(
    ("successes", "failures"),
    [
        ([1, 1, 1], [1, 1, 1]),
        ([0.1, 1.3, 50, 2], [0.1, 0.7, 20, 900]),
        ([5_000, 51, 1, 4], [1e6, 1e4, 300, 700]),
        ([3e6, 3e6 + 900, 1], [1e6, 1e6, 1]),
        ([400] * 30, list(range(380, 410))),
    ],
)
def test_beta_quadrature_matches_adaptive_integration(successes, failures):
    a, b = np.array([successes, failures], float)
    chances, scratch = np.zeros(len(a)), np.zeros((len(a), SCRATCH_COLUMNS))
    beta_chances_of_being_largest(a, b, np.ones(len(a), bool), scratch, chances)
    assert chances == pytest.approx(twins.beta_chances(a, b), rel=1e-3, abs=1e-6)
    assert chances.min() > 0


@dataclass(frozen=True)
class Stretched(bl.environments.Linear):
    def pay(self, scored, rng):
        return replace(super().pay(scored, rng), contexts=(scored.contexts + 3) * [0.01, 1, 100])


def test_a_window_does_not_drift_in_half_a_million_rounds():
    player, rng = Player(policies.LinUCB(window=200), Problem(2, 3)), stream(0, 2)
    for rounds in draw_rounds(Stretched(2, 3), stream(0, 0), stream(0, 1), 500_000):
        actions, rewards, _ = player.play(rounds, rng).decisions
    last = np.flatnonzero(actions[-200:] == 0) - 200
    x = np.c_[rounds.offers.contexts[last], np.ones(len(last))]
    expected, _ = twins.ridge(x, list(zip(x, rewards[last], np.ones(len(x)), strict=True)))
    (found,) = player.learner.model.model.coefficients[panel_places(1, 4)]
    assert x @ found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("settings", [{}, {"intercept": False}, {"window": 50}, {"shared": True}])
def test_no_width_exceeds_its_bound(settings):
    player, rng = Player(policies.LinUCB(**settings), Problem(3, 3)), stream(1, 2)
    model = player.learner.model
    for replication in range(40):
        [rounds] = draw_rounds(Stretched(3, 3), stream(1, 0), stream(1, 1, replication), 20)
        player.play(rounds, rng)
        for context in rng.normal(size=(5, 3)) * [0.01, 1, 100]:
            offer = Offer(context, np.empty((3, 0)), np.ones(3, bool), 0)
            model.predict_with_bounds(offer)
            assert all(model.width(offer, action) <= model.bounds[action] for action in range(3))

"""Logs with known truth, each hard for an interval in its own way.

A regime is a function of a generator that returns a `Case`. Its world has sixty kinds of context
and is fixed by `world`, so that true values are exact sums.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, softmax

import banditlab as bl

TYPES, FEATURES = 60, 4


@dataclass(frozen=True)
class Case:
    log: bl.Log  # with the logging policy's whole distribution
    target: np.ndarray
    value: float
    logged_value: float


def _world(actions, world):
    rng = np.random.default_rng([world, actions])
    contexts = rng.normal(size=(TYPES, FEATURES))
    scores = contexts @ rng.normal(size=(3, FEATURES, actions)) / np.sqrt(FEATURES)
    return rng, contexts, scores


def _greedy(scores, epsilon=0.0):
    actions = scores.shape[-1]
    return (1 - epsilon) * np.eye(actions)[scores.argmax(axis=-1)] + epsilon / actions


def _sample(rng, chances):
    picks = (chances.cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1)
    return picks.clip(max=chances.shape[1] - 1)


def _clicks(rng, means):
    return (rng.random(len(means)) < means).astype(float)


def _case(rng, rows, contexts, means, logger, target, pay=_clicks, **roles):
    types = rng.integers(TYPES, size=rows)
    actions = _sample(rng, logger[types])
    log = bl.Log(
        action=actions,
        reward=pay(rng, means[types, actions]),
        context=contexts[types],
        logging_probabilities=logger[types],
        **roles,
    )
    values = ((policy * means).sum(axis=1).mean() for policy in (target, logger))
    return Case(log, target[types], *values)


def _mild_policies(truth, other):
    logger = 0.5 * softmax(other, axis=1) + 0.5 / truth.shape[1]
    return logger, softmax(2 * truth + other, axis=1)


def benign(rng, world=0):
    _, contexts, (truth, other, _) = _world(5, world)
    return _case(rng, 2000, contexts, expit(truth), *_mild_policies(truth, other))


def good_model(rng, world=0, bounded=False):
    """Real rewards, of whose variance the model explains about 95%."""
    _, contexts, (truth, other, _) = _world(5, world)
    means = 0.5 + 0.42 * truth / np.abs(truth).max()

    def pay(rng, mean):
        if bounded:
            return mean + rng.uniform(-0.04, 0.04, len(mean))
        return mean + rng.normal(0, 0.025, len(mean))

    logger, target = _mild_policies(truth, other)
    return _case(
        rng, 2000, contexts, means, logger, target, pay, reward_range=(0, 1) if bounded else None
    )


def wrong_model(rng, world=0):
    _, contexts, (first, other, third) = _world(5, world)
    truth = 2 * np.sin(3 * first) + third**2 - 1
    return _case(rng, 2000, contexts, expit(truth), *_mild_policies(truth, other))


def heavy(rng, world=0, rows=1000):
    """The propensity of the target's action runs from 0.5 down to 0.001."""
    world_rng, contexts, (truth, other, _) = _world(5, world)
    target = _greedy(other)
    on_target = world_rng.permutation(np.geomspace(0.001, 0.5, TYPES))[:, None]
    logger = target * on_target + (1 - target) * (1 - on_target) / 4
    means = expit(truth - 1.5 + 2 * target * (on_target < 0.004))
    return _case(rng, rows, contexts, means, logger, target)


def blind_spot(rng, world=0, rows=1000):
    """In a quarter of the contexts the target's action has propensity 0.001, and pays well."""
    _, contexts, (truth, other, _) = _world(5, world)
    target, rare = _greedy(other), np.arange(TYPES) % 4 == 0
    on_target = np.where(rare, 0.001, 0.3)[:, None]
    logger = target * on_target + (1 - target) * (1 - on_target) / 4
    means = expit(truth - 1 + 2.5 * target * rare[:, None])
    return _case(rng, rows, contexts, means, logger, target)


def rare_clicks(rng, world=0):
    _, contexts, (truth, other, third) = _world(80, world)
    means = 0.005 * np.exp(0.6 * truth - 0.18)
    logger = 0.5 * softmax(other, axis=1) + 0.5 / 80
    return _case(rng, 10_000, contexts, means, logger, _greedy(truth + 2 * third, 0.1))


def thompson(rng, world=0, rows=4000, batch=50):
    """A learning logger with a shrinking floor; the target always plays its worst action."""
    _, contexts, (truth, _, _) = _world(4, world)
    means = expit(0.4 * truth + np.array([-0.6, 0, 0.3, 0.6]))
    types, chances = rng.integers(TYPES, size=rows), np.empty((rows, 4))
    actions, rewards, wins, losses = np.empty(rows, int), np.empty(rows), np.ones(4), np.ones(4)
    for start in range(0, rows, batch):
        now, floor = slice(start, start + batch), (start + 1) ** -0.7 / 4
        leads = _greedy(rng.beta(wins, losses, (100, 4))).mean(axis=0)
        chances[now] = floor + (1 - 4 * floor) * leads
        actions[now] = _sample(rng, chances[now])
        rewards[now] = _clicks(rng, means[types[now], actions[now]])
        wins += np.bincount(actions[now], rewards[now], 4)
        losses += np.bincount(actions[now], 1 - rewards[now], 4)
    log = bl.Log(
        action=actions, reward=rewards, context=contexts[types], logging_probabilities=chances
    )
    target = np.eye(4)[np.zeros(rows, int)]
    return Case(log, target, means[:, 0].mean(), (chances @ means.mean(axis=0)).mean())


def repeated_users(rng, world=0, rows=4000, users=200):
    """A few users make many of the rows, and each has tastes that the context does not show."""
    _, contexts, (truth, other, _) = _world(5, world)
    logger, target = _mild_policies(truth, other)
    activity = rng.lognormal(0, 1.2, users)
    user = rng.choice(users, rows, p=activity / activity.sum())
    types = rng.integers(TYPES, size=users)[user]
    tastes = rng.choice([-0.15, 0.15], (users, 1)) + rng.choice([-0.12, 0.12], (users, 5))
    actions, means = _sample(rng, logger[types]), 0.3 + 0.4 * expit(truth)
    log = bl.Log(
        action=actions,
        reward=_clicks(rng, means[types, actions] + tastes[user, actions]),
        context=contexts[types],
        logging_probabilities=logger[types],
        user_id=user,
    )
    values = ((policy * means).sum(axis=1).mean() for policy in (target, logger))
    return Case(log, target[types], *values)


def revenue(rng, world=0, sales=400, spread=1.0, weights="graded"):
    """2% of rows buy, for a log-normal amount with no declared bound. Weights reach 50."""
    world_rng, contexts, (truth, other, _) = _world(5, world)
    target = _greedy(truth + other)
    if weights == "graded":
        on_target = np.append(world_rng.uniform(0.02, 0.6, TYPES - 1), 0.02)[:, None]
    else:  # an epsilon-greedy logger that the target leaves in a third of the contexts
        on_target = np.where(np.arange(TYPES) % 3 == 0, 0.02, 0.92)[:, None]
    logger = target * on_target + (1 - target) * (1 - on_target) / 4
    amount = 30 * np.exp(spread**2 / 2)

    def pay(rng, mean):
        return _clicks(rng, mean / amount) * 30 * rng.lognormal(0, spread, len(mean))

    means = amount * 0.02 * np.exp(0.3 * truth) / (logger * np.exp(0.3 * truth)).sum(axis=1).mean()
    return _case(rng, 50 * sales, contexts, means, logger, target, pay)


def equal_candidate(rng, world=0):
    """The target acts very differently, and is worth exactly as much."""
    _, contexts, (truth, other, third) = _world(5, world)
    means, logger = expit(truth - 2), _greedy(other, 0.3)
    good, bad = _greedy(2 * truth + third), _greedy(third - 2 * truth)
    high, low, logged = ((policy * means).sum() for policy in (good, bad, logger))
    share = (logged - low) / (high - low)
    return _case(rng, 3000, contexts, means, logger, share * good + (1 - share) * bad)


REGIMES = {
    "benign": benign,
    "good model": good_model,
    "good model, bounded": partial(good_model, bounded=True),
    "wrong model": wrong_model,
    "heavy weights, 1k rows": heavy,
    "heavy weights, 10k rows": partial(heavy, rows=10_000),
    "a blind spot": blind_spot,
    "rare clicks": rare_clicks,
    "Thompson-collected": thompson,
    "repeated users": repeated_users,
    "equal candidate": equal_candidate,
    "revenue, 5 sales": partial(revenue, sales=5),
    "revenue, 40 sales": partial(revenue, sales=40),
    "revenue, 400 sales": revenue,
    "revenue, 400 sales, wide amounts": partial(revenue, spread=1.5),
    "revenue, 400 sales, two weights": partial(revenue, weights="two"),
}

"""Slow, obvious policies. Each keeps every round and starts from scratch when asked.

They import nothing from banditlab. A round is (context, action features, eligible).
"""

import numpy as np
from scipy import integrate, optimize, special, stats
from sklearn.linear_model import Lasso

from twins import chance_of_being_largest, evenly_on_best


def among(eligible, rule, *columns):
    chances = np.zeros(len(eligible))
    chances[eligible] = rule(*(column[eligible] for column in columns))
    return chances


def own_rows(context, features):
    """A block of regressors for each action."""
    return np.kron(np.eye(len(features)), np.append(context, 1))


def shared_rows(context, features):
    if not features.size:
        return own_rows(context, features)
    return np.array([np.outer([1, *z], [1, *context]).ravel() for z in features])


def ridge(rows, seen, penalty=1.0):
    """Means and widths at `rows`, from (x, y, weight) triples."""
    size = rows.shape[1]
    inverse = np.linalg.inv(penalty * np.eye(size) + sum(w * np.outer(x, x) for x, _, w in seen))
    means = rows @ inverse @ (np.zeros(size) + sum(w * y * x for x, y, w in seen))
    return means, np.sqrt(np.diag(rows @ inverse @ rows.T))


def upper_bound(means, widths, alpha=1.0):
    return evenly_on_best(means + alpha * widths)


def sampling(means, widths):
    return np.array([chance_of_being_largest(means, widths, a) for a in range(len(means))])


def epsilon_greedy(means, epsilon):
    return epsilon / len(means) + (1 - epsilon) * evenly_on_best(means)


def inverse_gaps(means, gamma):
    best = evenly_on_best(means)
    others = (best == 0) / (len(means) + gamma * (means.max() - means))
    return others + best * (1 - others.sum())


class Regression:
    """`rule(means, widths, t)` over weighted least squares on the latest `window` rounds."""

    def __init__(self, rule, rows=own_rows, window=10**9, gamma=1.0):
        self.rule, self.rows, self.window, self.gamma, self.seen = rule, rows, window, gamma, []

    def chances(self, context, features, eligible):
        fit = ridge(self.rows(context, features), self.seen[-self.window :])
        return among(eligible, lambda *fit: self.rule(*fit, len(self.seen) + 1), *fit)

    def learn(self, context, features, eligible, action, reward, propensity):
        weight = 1 / max(self.gamma, propensity)
        self.seen.append((self.rows(context, features)[action], reward, weight))


class Laplace:
    """A logistic regression whose Gaussian posterior is moved to its new mode each round."""

    def __init__(self, rule=None):
        self.rule, self.mode, self.precision = rule, None, None

    def posterior(self, context, features):
        rows = own_rows(context, features)
        if self.mode is None:
            self.mode, self.precision = np.zeros(rows.shape[1]), np.eye(rows.shape[1])
        return rows @ self.mode, np.sqrt(np.diag(rows @ np.linalg.solve(self.precision, rows.T)))

    def chances(self, context, features, eligible):
        return among(eligible, self.rule, *self.posterior(context, features))

    def learn(self, context, features, eligible, action, reward, propensity):
        self.posterior(context, features)
        x = own_rows(context, features)[action]

        def gradient(theta):
            return self.precision @ (theta - self.mode) - (reward - special.expit(x @ theta)) * x

        self.mode = optimize.root(gradient, self.mode, tol=1e-12).x
        chance = special.expit(x @ self.mode)
        self.precision = self.precision + chance * (1 - chance) * np.outer(x, x)


class BalancedByHabit(Regression):
    def __init__(self):
        super().__init__(lambda means, widths, t: upper_bound(means, widths), gamma=0.1)
        self.habits = Laplace()

    def learn(self, context, features, eligible, action, reward, propensity):
        habits = special.expit(self.habits.posterior(context, features)[0]) * eligible
        for other in np.flatnonzero(eligible):
            self.habits.learn(context, features, eligible, other, other == action, None)
        super().learn(context, features, eligible, action, reward, habits[action] / habits.sum())


class Bootstrap:
    def __init__(self, starts, coin):
        self.starts, self.coin, self.seen = starts, coin, [[] for _ in starts]

    def chances(self, context, features, eligible):
        rows = own_rows(context, features)
        fits = [rows @ b + ridge(rows, s)[0] for b, s in zip(self.starts, self.seen, strict=True)]
        return np.mean([among(eligible, evenly_on_best, means) for means in fits], axis=0)

    def learn(self, context, features, eligible, action, reward, propensity):
        x = own_rows(context, features)[action]
        for start, seen in zip(self.starts, self.seen, strict=True):
            self.coin = (self.coin * 6364136223846793005 + 1) % 2**64
            seen += [(x, reward - x @ start, 1)] * (2 if self.coin >= 2**63 else 0)


class ContextFree:
    """`rule(rounds of each eligible action, t, K)`, where a round is (reward, propensity)."""

    def __init__(self, rule):
        self.rule, self.seen = rule, []

    def chances(self, context, features, eligible):
        def rule(actions):
            own = [[(r, p) for a, r, p in self.seen if a == action] for action in actions]
            return self.rule([np.reshape(o, (-1, 2)) for o in own], len(self.seen), len(eligible))

        return among(eligible, rule, np.arange(len(eligible)))

    def learn(self, context, features, eligible, action, reward, propensity):
        self.seen.append((action, reward, propensity))


def ucb1(rounds, played, actions):
    bounds = [
        o[:, 0].mean() + np.sqrt(2 * np.log(played) / len(o)) if len(o) else 1e9 for o in rounds
    ]
    return evenly_on_best(np.array(bounds))


def exp3(rounds, played, actions):
    losses = np.array([((1 - o[:, 0]) / o[:, 1]).sum() for o in rounds])
    return special.softmax(-np.sqrt(np.log(actions) / (actions * (played + 1))) * losses)


def beta_chances(successes, failures):
    def integrand(quantile, action):
        x = special.betaincinv(successes[action], failures[action], quantile)
        return np.delete(special.betainc(successes, failures, x), action).prod()

    edges = stats.norm.cdf(np.arange(-6, 7))
    return np.array(
        [
            integrate.quad(integrand, 0, 1, (a,), points=edges, epsabs=1e-8, limit=200)[0]
            for a in range(len(successes))
        ]
    )


def beta_thompson(rounds, played, actions):
    clicks = np.array([o[:, 0].sum() for o in rounds])
    return beta_chances(1 + clicks, 1 + np.array([len(o) for o in rounds]) - clicks)


def lasso(rounds, penalty, at):
    if not rounds:
        return np.zeros(len(at))
    x, y = map(np.array, zip(*rounds, strict=True))
    return Lasso(penalty, tol=1e-12, max_iter=100_000).fit(x, y).predict(at)


def rate(t, features):
    return np.sqrt((np.log(t) + np.log(features)) / t)


class LassoBandit:
    def __init__(self, actions, forced, margin):
        self.t, self.margin, self.penalties = 1, margin, np.ones(actions)
        self.screens, self.fits = [[] for _ in range(actions)], [[] for _ in range(actions)]
        self.schedule = {
            (2**n - 1) * actions * forced + j: (j - 1) // forced
            for n in range(10)
            for j in range(1, actions * forced + 1)
        }

    def chances(self, context, features, eligible):
        if self.t in self.schedule and eligible[self.schedule[self.t]]:
            return np.eye(len(eligible))[self.schedule[self.t]]
        rough = np.array([lasso(rounds, 0.05, [context])[0] for rounds in self.screens])
        fine = [lasso(*fit, [context])[0] for fit in zip(self.fits, self.penalties, strict=True)]
        near = eligible & (rough >= rough[eligible].max() - self.margin / 2)
        return among(near, evenly_on_best, np.array(fine))

    def learn(self, context, features, eligible, action, reward, propensity):
        if self.schedule.get(self.t) == action:
            self.screens[action].append((context, reward))
        self.fits[action].append((context, reward))
        self.penalties[action] = 0.05 * rate(self.t, len(context))
        self.t += 1


class DRLasso:
    def __init__(self):
        self.seen = []

    def means(self, rows):
        return lasso(self.seen, 0.5 * rate(max(len(self.seen), 1), rows.shape[1]), rows[:, 1:])

    def chances(self, context, features, eligible):
        rows, t = shared_rows(context, features), len(self.seen) + 1
        epsilon = 1 if t <= 10 else min(rate(t, rows.shape[1]), 1)
        return among(eligible, lambda means: epsilon_greedy(means, epsilon), self.means(rows))

    def learn(self, context, features, eligible, action, reward, propensity):
        rows = shared_rows(context, features)
        means = self.means(rows)
        pseudo = means[eligible].mean() + (reward - means[action]) / (eligible.sum() * propensity)
        self.seen.append((rows[eligible, 1:].mean(axis=0), np.clip(pseudo, -3, 3)))


class DRThompson:
    def __init__(self):
        self.taken, self.imputed = [], []

    def chances(self, context, features, eligible):
        penalty = np.sqrt(max(len(self.taken), 1))
        fit = ridge(shared_rows(context, features), self.imputed, penalty)
        chances = among(eligible, sampling, *fit)
        chances[chances <= 1 / (eligible.sum() + 1)] = 0
        return chances / chances.sum()

    def learn(self, context, features, eligible, action, reward, propensity):
        rows = shared_rows(context, features)
        rewards = ridge(rows, self.taken)[0]
        rewards[action] += (reward - rewards[action]) / propensity
        self.imputed += [(rows[a], rewards[a], 1) for a in np.flatnonzero(eligible)]
        self.taken.append((rows[action], reward, 1))


def similarity(left, right):
    return np.exp(-0.5 * ((left[:, None] - right) ** 2).sum(axis=2))


def projected_process(points, rewards, noise, capacity, at):
    """The mean and deviation at `at`, from dense solves.

    A round that does not join the basis is a noisy look at its projection on the basis of its time.
    """
    basis, looks, noises = np.empty((0, points.shape[1])), np.empty((0, 0)), []

    def posterior(x):
        covariance = looks @ similarity(basis, basis) @ looks.T + np.diag(noises)
        cross = looks @ similarity(basis, x)
        solved = np.linalg.solve(covariance, cross)
        return rewards[: len(looks)] @ solved, np.sqrt(1 - (cross * solved).sum(axis=0))

    for x, reward in zip(points[:, None], rewards, strict=True):
        (mean,), (deviation,) = posterior(x)
        k = similarity(basis, x)[:, 0]
        look = np.linalg.solve(similarity(basis, basis), k)
        novelty = 1 - k @ look
        if novelty > 0.01 and abs(reward - mean) + deviation > 0.25 and len(basis) < capacity:
            basis, looks = np.vstack([basis, x]), np.pad(looks, ((0, 0), (0, 1)))
            look, novelty = np.eye(len(basis))[-1], 0
        looks, noises = np.vstack([looks, look]), [*noises, noise + novelty]
    return posterior(at)

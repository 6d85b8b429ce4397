"""Slow, obvious versions of the fast code. They import nothing from banditlab."""

import numpy as np
from scipy import integrate, stats


class FreshRidge:
    """Keeps every round, and solves each action's regression from scratch when asked."""

    def __init__(self, actions, penalty=1.0):
        self.penalty = penalty
        self.seen = [[] for _ in range(actions)]

    def learn(self, context, action, reward, weight=1.0):
        self.seen[action].append((np.append(context, 1.0), reward, weight))

    def posterior(self, context):
        x = np.append(context, 1.0)
        means, widths = [], []
        for rounds in self.seen:
            gram = self.penalty * np.eye(len(x)) + sum(w * np.outer(z, z) for z, _, w in rounds)
            moment = np.zeros(len(x)) + sum(w * r * z for z, r, w in rounds)
            means.append(x @ np.linalg.solve(gram, moment))
            widths.append(np.sqrt(x @ np.linalg.solve(gram, x)))
        return np.array(means), np.array(widths)


def evenly_on_best(scores):
    best = np.isclose(scores, scores.max(), rtol=0, atol=1e-12)
    return best / best.sum()


def chance_of_being_largest(means, deviations, action):
    others = np.arange(len(means)) != action

    def density(z):
        y = means[action] + deviations[action] * z
        return stats.norm.pdf(z) * stats.norm.cdf(y, means[others], deviations[others]).prod()

    kinks = np.clip((means - means[action]) / deviations[action], -8, 8)
    return integrate.quad(density, -9, 9, points=np.unique(kinks), limit=200, epsabs=1e-10)[0]

"""Logs for the estimators' jobs, as the plain arrays that both we and the peers are given."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

KINDS = 3  # of action, for the estimators that group them
SLOTS = 3
LEVELS = {"country": 40, "device": 5, "page": 3_000}


def _policy(rng, context, actions):
    scores = rng.random((len(context), actions)) + 0.2
    scores[:, ::2] += context[:, -1:] > 0
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


@dataclass(frozen=True)
class Shape:
    actions: int = 10
    features: int = 10
    texts: bool = False  # text in the context, and users who return, with text ids
    certain: bool = False  # the target names one action a row, and the logger is uniform

    @property
    def file(self):
        return f"{self.actions}x{self.features}{'-texts' * self.texts}{'-one' * self.certain}.csv"

    def draw(self, rows):
        rng = np.random.default_rng(0)
        context = rng.normal(size=(rows, self.features))
        appeal = rng.uniform(0.2, 0.5, self.actions)
        log = SimpleNamespace(context=context, actions=self.actions, logging=None, texts={})
        if self.certain:
            log.action, log.target = rng.integers(self.actions, size=(2, rows))
            log.propensity = np.full(rows, 1 / self.actions)
        else:
            log.logging, log.target = (_policy(rng, context, self.actions) for _ in range(2))
            log.action = (log.logging.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
            log.propensity = log.logging[np.arange(rows), log.action]
            log.predictions = appeal + 0.2 * np.tanh(context[:, :1])
        log.reward = 1.0 * (rng.random(rows) < appeal[log.action] + 0.2 * np.tanh(context[:, 0]))
        log.logger_id = np.arange(rows) % 2
        log.kinds = np.arange(self.actions)[:, None] % KINDS
        for name, count in (LEVELS | {"user_id": rows // 5}).items() if self.texts else ():
            names = np.array([f"{name}-{number:07x}" for number in range(count)], object)
            log.texts[name] = names[(count * rng.random(rows) ** 2).astype(int)]
        return log

    def write(self, rows, folder):
        import pandas as pd

        if (folder / self.file).exists():
            return
        log = self.draw(rows)
        columns = {name: getattr(log, name) for name in ("action", "reward", "propensity")}
        if self.certain:
            columns["target_action"] = log.target
        else:
            columns |= {f"target_{action}": own for action, own in enumerate(log.target.T)}
        columns |= {f"x{index}": own.round(4) for index, own in enumerate(log.context.T)}
        write_csv(pd.DataFrame(columns | log.texts), folder / self.file)


def write_csv(table, path):
    import pyarrow.csv

    pyarrow.csv.write_csv(pyarrow.table(table), path)  # ten times as fast as pandas


def slots(rows):
    """Slates whose slots are filled independently, one row a slot."""
    log = Shape(features=3).draw(rows - rows % SLOTS)
    log.slate_id, log.position = np.divmod(np.arange(len(log.action)), SLOTS)
    log.context = log.context[log.slate_id * SLOTS]
    log.chance = log.target[np.arange(len(log.action)), log.action]
    return log


def prices(rows):
    rng = np.random.default_rng(0)
    context, steps = rng.normal(size=(rows, 3)), rng.normal(size=rows)
    price = 10 + 2 * steps
    return {
        "action": price,
        "reward": price * (price < 11 + context[:, 0] + rng.logistic(size=rows)),
        "propensity": np.exp(-(steps**2) / 2) / (2 * np.sqrt(2 * np.pi)),
        "target_action": 10 + 0.7 * context[:, 0],
        **{f"x{index}": column for index, column in enumerate(context.T)},
    }

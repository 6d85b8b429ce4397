"""How often the intervals of continuous actions hold the truth, over random designs.

    python benchmarks/kernel_intervals.py [SEED [DESIGNS [LOGS]]]

The rule was chosen on the designs of seeds 0 to 2.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import banditlab as bl

CURVES = {
    "price": lambda gap, action: (10 + 2 * action) * expit(1.5 - 2 * gap),
    "peak": lambda gap, action: np.exp(-2 * gap**2),
    "bowl": lambda gap, action: 2 - gap**2 / 2,
    "wave": lambda gap, action: 1 + np.sin(3 * gap) / 2,
    "kink": lambda gap, action: 2 - np.abs(gap),
    "slope": lambda gap, action: expit(gap),
}
LOGGERS = {
    "normal": stats.norm(),
    "uniform": stats.uniform(-2.5, 5),
    "laplace": stats.laplace(),
    "skewed": stats.gumbel_r(-0.3, 0.9),
}
NOISES = {
    "quiet": lambda rng, mean: mean + rng.normal(0, 0.1 * mean.std(), len(mean)),
    "loud": lambda rng, mean: mean + rng.normal(0, 2 * mean.std(), len(mean)),
    "often": lambda rng, mean: mean * (rng.random(len(mean)) < 0.8) / 0.8,
    "seldom": lambda rng, mean: mean * (rng.random(len(mean)) < 0.1) / 0.1,
}


class Design:
    """The best action follows the context. So, less well, do the logger and the target."""

    def __init__(self, seed, number):
        rng = self.rng = np.random.default_rng([seed, number])
        self.curve, self.logger, self.noise = (
            rng.choice(list(k)) for k in (CURVES, LOGGERS, NOISES)
        )
        self.rows, self.context = rng.choice([300, 1000, 5000]), ["x*"] * (rng.random() < 0.75)
        self.contexts = rng.uniform(-1, 1, (200, 3))
        self.best = rng.uniform(0, 1) * self.contexts[:, 0]
        self.centre = rng.uniform(-0.4, 0.4) * self.contexts[:, 1]
        self.target = rng.uniform(0, 1) * self.best + rng.uniform(-1, 1)
        self.truth = CURVES[self.curve](self.target - self.best, self.target).mean()
        actions = self.centre[:, None] + LOGGERS[self.logger].ppf((np.arange(2000) + 0.5) / 2000)
        self.lift = self.truth - CURVES[self.curve](actions - self.best[:, None], actions).mean()

    def table(self):
        kinds, logger = self.rng.integers(200, size=self.rows), LOGGERS[self.logger]
        steps = logger.rvs(self.rows, self.rng)
        action = self.centre[kinds] + steps
        mean = CURVES[self.curve](action - self.best[kinds], action)
        return pd.DataFrame(self.contexts[kinds], columns=["x0", "x1", "x2"]).assign(
            action=action,
            reward=NOISES[self.noise](self.rng, mean),
            propensity=logger.pdf(steps),
            target_action=self.target[kinds],
        )


def main(seed=3, designs=40, logs=100):
    found = {}
    for number in range(designs):
        design = Design(seed, number)
        runs = pd.concat(
            bl.evaluate_continuous(design.table(), context=design.context).estimates
            for _ in range(logs)
        )
        figures = {
            "normal": (runs["value"] - design.truth).abs() <= 1.96 * runs["std_error"],
            "value": (runs["value_low"] <= design.truth) & (design.truth <= runs["value_high"]),
            "lift": (runs["lift_low"] <= design.lift) & (design.lift <= runs["lift_high"]),
            "width": (runs["value_high"] - runs["value_low"]) / (3.92 * runs["std_error"]),
        }
        found[number] = pd.DataFrame(figures).groupby("estimator").mean()
    print(pd.concat(found).groupby("estimator").agg(["mean", "min"]).round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Mistakes of `kernel_ucb`, with its defaults, in one shuffled pass over labelled tables.

    python benchmarks/real_data.py [FOLDER]

FOLDER holds letter.csv.gz, pendigits.csv.gz and mushroom.csv.gz, each with a `label` column.
LinUCB is given its best alpha for each table, in hindsight.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

import banditlab as bl
from banditlab.reports.document import with_error

SHUFFLES = 5
LINEAR = [bl.policies.LinUCB(alpha, label=str(alpha)) for alpha in (0.03, 0.1, 0.3, 1.0)]


def labelled(features: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(features).add_prefix("c").assign(label=labels)


def tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for path in sorted(folder.glob("*.csv.gz")):
        yield path.name.removesuffix(".csv.gz"), pd.read_csv(path)
    for name in ("digits", "wine", "breast_cancer", "iris"):
        yield name, labelled(*getattr(datasets, f"load_{name}")(return_X_y=True))
    rng, rows = np.random.default_rng(0), 4000
    moons, side = datasets.make_moons(rows, noise=0.15, random_state=0)
    yield "moons, 20 irrelevant columns", labelled(np.c_[moons, rng.normal(size=(rows, 20))], side)
    x, y = datasets.make_classification(
        rows, 40, n_informative=6, n_classes=5, flip_y=0.1, scale=None, random_state=0
    )
    yield "5 classes, 32 irrelevant columns, 10% random labels", labelled(x, y)
    plan, income = rng.choice(list("abcd"), rows), rng.lognormal(10, 1, rows)
    kind = np.isin(plan, ["a", "b"]) ^ (income > 25_000)
    town = rng.zipf(1.5, rows).astype(str).astype(object) + "ville"
    yield (
        "text, and a skewed income",
        pd.DataFrame({"plan": plan, "income": income, "town": town, "label": kind}),
    )
    x = rng.normal(size=(rows, 30))
    yield "linear, 30 relevant columns", labelled(x, (x @ rng.normal(size=(30, 4))).argmax(axis=1))


def main() -> None:
    print("| table | rows | `kernel_ucb` | LinUCB, tuned | µs a round |")
    print("| --- | --- | --- | --- | --- |")
    bl.simulate(bl.environments.Linear(), bl.policies.KernelUCB(), rounds=1)  # compiles
    for name, table in tables(
        Path(sys.argv[1] if sys.argv[1:] else "../shared/data/classification")
    ):
        world = bl.environments.Classification(table)
        size = {"rounds": len(table), "replications": SHUFFLES, "n_jobs": 1}
        linear = bl.simulate(world, LINEAR, **size).summary.sort_values("mean_reward").iloc[-1]
        start = time.process_time()
        kernel = bl.simulate(world, bl.policies.KernelUCB(), **size).summary.iloc[0]
        cost = 1e6 * (time.process_time() - start) / (SHUFFLES * len(table))
        cells = [with_error(1 - r.mean_reward, r.mean_reward_std_error) for r in (kernel, linear)]
        print(f"| {name} | {len(table):,} | {' | '.join(cells)} | {cost:.0f} |", flush=True)


if __name__ == "__main__":
    main()

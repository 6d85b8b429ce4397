"""How often a 95% confidence sequence is wrong at any row, beside a daily normal interval.

python benchmarks/sequences.py [RUNS]

A day is 50 rows. The regimes are those of regimes.py that have bounded rewards and no users.
"""

import sys

import numpy as np
from regimes import REGIMES

from banditlab.estimators import IPS
from banditlab.estimators.uncertainty.sequences import confidence_sequence
from banditlab.experiments.trials import terms_on_log

NAMES = ["benign", "heavy weights, 1k rows", "a blind spot", "Thompson-collected"]
DAY = 50


def trial(case):
    (terms,) = terms_on_log(case.log, case.target, [IPS()], None, 0)
    bands = confidence_sequence(case.log, terms, 0.95, looks=len(terms))
    errors, rows = terms.weight * terms.reward - case.value, bands["rows"].to_numpy()
    mean = errors.cumsum() / rows
    reach = 1.96 * np.sqrt(((errors**2).cumsum() / rows - mean**2).clip(0) / rows)
    return (
        ((bands["value_low"] > case.value) | (bands["value_high"] < case.value)).any(),
        (np.abs(mean) > reach)[DAY - 1 :: DAY].any(),
        (bands["value_high"] - bands["value_low"]).iloc[-1],
        2 * reach[-1],
    )


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| regime | sequence ever wrong | normal ever wrong | last width | normal's last width |")
    print("| --- " * 5 + "|")
    for name in NAMES:
        cases = (REGIMES[name](np.random.default_rng(run)) for run in range(runs))
        ours, normal, width, usual = np.mean([trial(case) for case in cases], axis=0)
        print(f"| {name} | {ours:.1%} | {normal:.1%} | {width:.3f} | {usual:.3f} |", flush=True)

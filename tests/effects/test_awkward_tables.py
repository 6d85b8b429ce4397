"""Tables that are valid, but unlike a textbook's."""

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.core.errors import InputError


def confounded(rows=1500):
    """The effect is 2, and the plain difference about 4.5."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    treated = rng.random(rows) < 1 / (1 + np.exp(-x))
    outcome = 2 * treated + 3 * x + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "treatment": treated * 1, "outcome": outcome})


@pytest.mark.parametrize("kind", ["purchases", "revenue", "failures"])
def test_a_small_holdout_with_rare_events_keeps_its_coverage(kind):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        events = (rng.random(4200) < 0.012) * 1.0
        outcomes = {"revenue": events * rng.lognormal(3, 0.7, 4200), "failures": 1 - events}
        table = pd.DataFrame(
            {"treatment": np.arange(4200) >= 200, "outcome": outcomes.get(kind, events)}
        )
        low, high = bl.effect(table, randomised=True, refute=False).interval
        covered.append(low <= 0 <= high)
    assert np.mean(covered) >= 0.93


def test_no_events_in_an_action_gives_newcombes_limit():
    table = pd.DataFrame({"treatment": [0] * 2000 + [1] * 40, "outcome": [1] * 40 + [0] * 2000})
    result = bl.effect(table, randomised=True, refute=False)
    wilson = 1.96**2 / (40 + 1.96**2)
    assert result.interval[1] == pytest.approx(wilson - 0.02, abs=0.001)

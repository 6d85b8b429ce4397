"""Logs and settings at the edges of what `evaluate` meets."""

import numpy as np
import pytest

import banditlab as bl


def test_actions_that_are_offered_once_each_do_not_count_as_missing_support():
    rng, rows = np.random.default_rng(0), 2000
    place = rng.integers(4, size=rows)
    offered = [[f"{row}_{slot}" for slot in range(4)] for row in range(rows)]
    log = bl.Log(
        action=[ids[slot] for ids, slot in zip(offered, place, strict=True)],
        reward=rng.random(rows) < 0.2 + 0.4 * (place == 0),
        propensity=np.full(rows, 0.25),
        eligible=offered,
    )
    result = bl.evaluate(log, [ids[0] for ids in offered])
    assert (result.verdict, result.leader.diagnostics.unsupported) == ("better", 0)
    assert result.value == pytest.approx(0.6, abs=0.07)

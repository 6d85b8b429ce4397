import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import banditlab as bl
from banditlab.estimators.confounding import extreme_value
from banditlab.estimators.terms import Terms


@pytest.mark.parametrize("seed", range(3))
def test_bounds_equal_a_search_over_every_corner(seed):
    rng = np.random.default_rng(seed)
    propensity, chance, reward = rng.uniform(0.1, 0.9, 8), rng.random(8), rng.normal(size=8)
    terms = Terms(chance / propensity, propensity, reward, reward * 0, reward * 0)
    values = [
        np.average(reward, weights=chance * (1 + (1 / propensity - 1) * np.array(factors)))
        for factors in itertools.product([1 / 2.5, 2.5], repeat=8)
    ]
    assert extreme_value(terms, 2.5, -1) == pytest.approx(min(values))
    assert extreme_value(terms, 2.5, 1) == pytest.approx(max(values))


def test_bounds_hold_the_truth_that_the_plain_interval_misses(cli):
    rng = np.random.default_rng(0)
    keen = rng.random(5_000) < 0.5  # unlogged; it changes the odds of action 1 threefold
    action = (rng.random(5_000) < np.where(keen, 0.75, 0.25)) * 1
    reward = (rng.random(5_000) < np.where(keen, 0.6, 0.2)) * 1.0
    log = bl.Log(action=action, reward=reward, propensity=np.full(5_000, 0.5))
    always = np.ones(5_000, int)
    found = bl.evaluate(log, always, confounder_odds=3).leader
    assert found.confounded_interval[0] < 0.4 < found.interval[0]
    none = bl.evaluate(log, always, confounder_odds=1).leader
    assert none.confounded_interval == pytest.approx(none.interval)

    bl.write_log(log, "log.csv")
    ran = cli("evaluate log=log.csv target=uniform confounder_odds=2 out=out")
    assert "hidden confounder" in ran.stdout
    target = json.loads(Path("out/result.json").read_text())["targets"]["uniform"]
    assert target["confounded_interval"][0] < target["interval"][0]

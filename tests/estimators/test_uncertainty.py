"""Intervals on request, and the distribution of the reward."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import banditlab as bl
from banditlab.estimators import SNDR, SNIPS, Terms
from banditlab.estimators.uncertainty.distribution import reward_distribution
from banditlab.estimators.uncertainty.intervals import bootstrap
from made_up import shop


def terms_of(weight, reward, **more):
    nothing = np.zeros(len(reward))
    return Terms(weight, nothing + 0.5, reward, nothing, nothing, **more)


def test_a_bootstrap_recomputes_the_ratio():
    weight = np.random.default_rng(0).exponential(size=300)
    assert bootstrap(SNIPS(), terms_of(weight, np.ones(300)), 0.95, 0) == pytest.approx((1, 1))


@pytest.mark.parametrize("users", [60, 3000])
def test_the_bootstrap_matches_a_plain_one_over_users(users):
    rng = np.random.default_rng(users)
    user = np.repeat(np.arange(users), 4)
    weight, reward = rng.exponential(size=4 * users), rng.normal(size=users)[user]
    tops, bottoms = np.bincount(user, weight * reward), np.bincount(user, weight)
    draws = rng.integers(users, size=(2000, users))
    plain = np.quantile(tops[draws].sum(axis=1) / bottoms[draws].sum(axis=1), [0.025, 0.975])
    found = bootstrap(SNDR(), terms_of(weight, reward, users=user), 0.95, 0)
    assert found == pytest.approx(plain, abs=0.08 * np.ptp(plain))
    assert np.ptp(bootstrap(SNDR(), terms_of(weight, reward), 0.95, 0)) < 0.8 * np.ptp(plain)


def test_intervals_come_on_request_and_leave_the_headline_alone(cli):
    shop().to_csv("log.csv", index=False)
    found = {}
    for method in ("normal", "bootstrap"):
        line = f"evaluate log=log.csv target.column=best intervals={method} out={method}"
        assert cli(f"{line} estimators=[snips,dm,switch_dr] quantiles=[0.5]").failure is None
        found[method] = json.loads(Path(method, "result.json").read_text())["targets"]["best"]
    normal, resampled = (found[method]["estimates"] for method in found)
    assert normal["headline"] == resampled["headline"]
    assert resampled["dm"]["value_low"] is None
    assert resampled["snips"] != normal["snips"]
    assert resampled["snips"] == pytest.approx(normal["snips"], abs=0.004)
    assert found["normal"]["quantiles"][0]["quantile"] == 1


def test_quantiles_and_cvar_are_those_of_rows_repeated_by_their_weights():
    rng = np.random.default_rng(0)
    weight, reward = rng.permutation(np.repeat([0, 1, 2], 100)), rng.normal(size=300)
    repeated = np.sort(np.repeat(reward, weight))
    table, curve = reward_distribution(
        terms_of(1.0 * weight, reward, largest_weight=2), [0.1, 0.5], 0.95
    )
    assert table["quantile"].tolist() == [repeated[29], repeated[149]]
    assert table["cvar"].tolist() == pytest.approx([repeated[:30].mean(), repeated[:150].mean()])
    assert table.loc[0.1, "logged_cvar"] == pytest.approx(np.sort(reward)[:30].mean())
    assert curve["under_target"].tolist() == pytest.approx(
        [np.mean(repeated <= r) for r in curve.index]
    )


def test_their_intervals_cover():
    rng, truth = (
        np.random.default_rng(0),
        {"quantile": norm.ppf(0.2), "cvar": -norm.pdf(norm.ppf(0.2)) / 0.2},
    )
    hits = []
    for _ in range(80):
        taken = rng.random(600) < 0.25
        terms = terms_of(4.0 * taken, rng.normal(2.0 * ~taken), largest_weight=4)
        row = reward_distribution(terms, [0.2], 0.95)[0].loc[0.2]
        hits.append([row[f"{k}_low"] <= value <= row[f"{k}_high"] for k, value in truth.items()])
        assert row["quantile_high"] - row["quantile_low"] < 1.2
    assert np.mean(hits, axis=0).min() >= 0.95 - 3 * 0.0244


def test_a_quantile_that_missing_support_hides_has_an_open_interval():
    rng = np.random.default_rng(0)
    logger = np.tile([0.5, 0.5, 0], (2000, 1))
    log = bl.Log(
        action=rng.integers(2, size=2000),
        reward=rng.normal(size=2000),
        logging_probabilities=logger,
    )
    table = bl.evaluate(log, {0: 0.8, 2: 0.2}, quantiles=[0.1, 0.5]).quantiles
    assert table.loc[0.1, "quantile_low"] == -np.inf
    assert -0.6 < table.loc[0.5, "quantile_low"] < norm.ppf(0.3 / 0.8)

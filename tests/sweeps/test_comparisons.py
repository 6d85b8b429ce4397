"""The best setting and the paired differences, where the truth is known."""

import numpy as np
import pytest
from scipy import stats

import banditlab as bl
from banditlab.experiments.comparisons import CONTESTS, Contender, interval_of_mean, judge

REGRET = CONTESTS["simulate"]


def test_the_best_of_equal_settings_is_not_flattered():
    rng = np.random.default_rng(0)
    best, naive, false_alarms = [], [], 0
    for scores in rng.normal(size=(600, 10, 20)):
        entries = [Contender("a", str(index), row) for index, row in enumerate(scores)]
        (winner,), pairs = judge(REGRET, entries)
        best.append((winner["regret"], winner["regret_low"] < 0 < winner["regret_high"]))
        naive.append(scores.mean(axis=1).min())
        false_alarms += any(pair["verdict"] != "cannot_tell" for pair in pairs)
    means, covered = np.array(best).T
    assert np.mean(naive) < -0.3
    assert abs(means.mean()) < 3 / np.sqrt(10 * 600)
    assert covered.mean() > 0.93
    assert false_alarms / 600 < 0.07


@pytest.mark.parametrize("sign", [1, -1])
def test_intervals_allow_for_skew(sign):
    samples = sign * (np.random.default_rng(0).chisquare(1, size=(3000, 20)) - 1)
    low, high = np.array([interval_of_mean(sample) for sample in samples]).T
    assert np.mean((low < 0) & (high > 0)) > 0.94
    assert np.mean(stats.ttest_1samp(samples, 0, axis=1).pvalue > 0.05) < 0.91


def test_symmetric_differences_get_the_paired_t_interval():
    common = np.random.default_rng(0).normal(0, 100, 7)
    gaps = np.array([1.0, 2, 3, 4, 5, 6, 7])
    entries = [Contender("a", "", common + gaps), Contender("b", "", common)]
    _, (pair,) = judge(REGRET, entries)
    expected = stats.ttest_rel(common + gaps, common).confidence_interval()
    assert (pair["difference_low"], pair["difference_high"]) == pytest.approx(expected)
    assert pair["verdict"] == "worse"
    assert judge(CONTESTS["replay"], entries)[1][0]["verdict"] == "better"


def test_too_few_replications_choose_nothing():
    entries = [Contender("a", str(index), np.arange(3.0) + index) for index in range(2)]
    assert judge(REGRET, entries) == ([], [])


def test_tables_follow_from_the_replications(cli):
    cli(
        "simulate -m policies=[linucb,uniform] policies.linucb.label=mine rounds=300 n_jobs=1"
        " policies.linucb.alpha=0,1,30 environments.features=2,3 replications=8 figures=[] out=out"
    )
    sweep = bl.load("out")
    for features, table in sweep.replications.groupby("environments.features"):
        grid = table.pivot(index="replication", columns=["policy", "policies.linucb.alpha"])[
            "regret"
        ]
        alpha = grid["mine"][:4].mean().idxmin()
        best = sweep.best.set_index(["environments.features", "policy"]).loc[features]
        assert list(best["setting"]) == [f"alpha={alpha}", ""]
        assert best.loc["mine", "regret"] == pytest.approx(grid["mine"][alpha][4:].mean())
        pair = sweep.comparisons.set_index(["environments.features", "against"]).sort_index()
        gap = (grid["mine"][alpha] - grid["uniform"][0])[4:].mean()
        assert pair.loc[[(features, "uniform")], "difference"].item() == pytest.approx(gap)
    rows = sweep.summary.query("policy == 'mine' and `environments.features` == 3")["regret"]
    effect = sweep.sensitivity.query(
        "setting == 'environments.features' and policy == 'mine' and measure == 'regret'"
    ).iloc[1]
    assert list(effect[["value", "mean", "min", "max"]]) == pytest.approx(
        [3, rows.mean(), rows.min(), rows.max()]
    )


def test_a_study_compares_squared_errors_at_each_size(cli):
    cli(
        "study -m reward_model=truth,action_means estimators=[ips,dm] rows=[50,100] replications=8"
        " target=uniform logger=uniform environments=linear n_jobs=1 figures=[] out=out"
    )
    sweep = bl.load("out")
    best = sweep.best.set_index(["estimator", "rows"])
    assert list(best.loc["ips", "setting"]) == ["any", "any"]
    assert list(best.loc["dm", "settings_tried"]) == [2, 2]
    ips = sweep.estimates.query("estimator == 'ips' and rows == 50 and reward_model == 'truth'")
    truth = ips["value"].mean() - sweep.summary["bias"][0]
    errors = ips["value"][4:] - truth
    assert best.loc[("ips", 50), "squared_error"] == pytest.approx((errors**2).mean())

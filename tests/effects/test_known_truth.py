"""Answers, intervals and checks, on tables whose truth is known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from effects import ridges, ripples, spenders
from roles import CLICKS, TEST
from scipy.stats import binom
from sklearn.tree import DecisionTreeRegressor

import banditlab as bl
from banditlab import effects as fx
from banditlab.effects import simulators as made

LINEAR = {"covariates": "x*", "outcome_model": "linear", "treatment_model": "linear"}
ADJUSTING = ["aipw", "regression", "matching", "stratification", "weighting", "residual_balancing"]


def assert_covers(simulate, replications, **keywords):
    """Fails one time in a thousand if coverage is 95%. benchmarks/effects.py measures it finely."""
    hits = 0
    for seed in range(replications):
        table = simulate(seed)
        low, high = bl.effect(table, refute=False, n_jobs=1, **keywords).interval
        hits += low <= table.attrs["effect"] <= high
    assert hits >= binom.ppf(0.001, replications, 0.95)


def test_the_naive_comparison_of_recommenders_has_the_wrong_sign():
    result = bl.effect(made.recommenders(), refute=False, **CLICKS)
    assert result.estimates.loc["naive", "value_high"] < 0 < result.interval[0]
    assert result.interval[0] < 0.03 < result.interval[1]
    assert (result.control, result.warnings) == ("old", [])


def test_default_intervals_cover_under_nonlinear_confounding_and_linear_models_do_not():
    assert_covers(lambda seed: made.confounded(1500, 4, seed=seed), 12, covariates="x*")
    assert bl.effect(made.confounded(1500, 4), refute=False, **LINEAR).interval[0] > 1.2


def test_the_interval_reaches_toward_what_the_model_has_yet_to_learn():
    """The model of ripples stays biased upward, and one with a quarter of the rows shows that."""
    results = [bl.effect(ripples(2000, seed), covariates="x*", refute=False) for seed in range(4)]
    errors = np.array([(r.value - 1, r.details["extrapolated"] - 1) for r in results])
    assert errors.mean(axis=0)[1] < errors.mean(axis=0)[0] > 0
    assert all(r.interval[0] < r.details["extrapolated"] - 1.9 * r.std_error for r in results)


def test_stratification_leaves_no_bias_within_its_bands():
    bands = LINEAR | {"estimators": "stratification"}
    assert_covers(lambda seed: made.confounded(500, nonlinear=False, seed=seed), 60, **bands)
    for folds in (1, 5):  # ten plain bands miss in most tables of this size
        assert_covers(lambda seed: spenders(20_000, seed), 5, folds=folds, **bands)
    found = bl.effect(made.confounded(50_000, nonlinear=False), refute=False, **bands)
    assert found.details["uncorrected"] == pytest.approx(1, abs=0.04)


def test_default_bands_leave_no_row_out():
    """The outer bands lack one action each."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    treated = 4 * x + rng.logistic(size=len(x)) > 0
    table = pd.DataFrame({"x": x, "treatment": treated, "outcome": rng.normal(x + treated)})
    keywords = LINEAR | {"trim": 0, "refute": False}
    given = bl.effect(table, estimators=fx.Stratification(19), **keywords)
    assert any("stratification left out" in text for text in given.warnings)
    found = bl.effect(table, estimators="stratification", **keywords)
    assert not any("stratification left out" in text for text in found.warnings)
    assert found.estimand.endswith("all 3,000 rows")


def test_a_covariate_that_varies_only_in_trimmed_rows_is_balanced():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    treated = x + rng.logistic(size=len(x)) > 0
    marks = {f"x{at}": 1.0 * (treated & (x > limit)) for at, limit in enumerate((1, 1.3, 1.6))}
    table = pd.DataFrame({"x": x, "treatment": treated, "outcome": rng.normal(x)} | marks)
    balance = bl.effect(table, refute=False, **LINEAR).tables["balance"]
    assert balance["p_value"][1:].tolist() == [1, 1, 1]


def test_weighting_allows_for_what_the_treatments_model_missed():
    found = bl.effect(ridges(2000, 0), covariates="x*", estimators="weighting", refute=False)
    assert found.interval[0] < 1 < found.value - 3 * found.std_error
    assert any("Prefer aipw" in text for text in found.warnings)


def test_a_skewed_mean_is_missed_less_often_than_by_its_standard_error():
    rng, ours, plain = np.random.default_rng(0), [], []
    for _ in range(200):
        treated = np.arange(400) < 40
        outcome = np.where(treated, rng.lognormal(-0.72, 1.2, 400), rng.normal(1, 0.1, 400))
        table = pd.DataFrame({"treatment": treated, "outcome": outcome})
        result = bl.effect(table, randomised=True, refute=False)
        ours.append(result.interval[0] < 0 < result.interval[1])
        plain.append(abs(result.value) < 2.02 * result.std_error)
    assert sum(plain) < sum(ours) >= binom.ppf(0.001, 200, 0.95)


def test_intervals_cover_with_few_clusters_and_not_if_they_are_ignored():
    assert_covers(lambda seed: made.ab_test(10, 20, seed=seed), 150, cluster="user", **TEST)
    with pytest.raises(AssertionError):
        assert_covers(lambda seed: made.ab_test(10, 20, seed=seed), 20, **TEST)
    assert "give cluster=user" in bl.effect(made.ab_test(10, 20), **TEST).warnings[0]


@pytest.mark.parametrize("estimand", ["average", "treated"])
def test_every_estimator_finds_each_of_three_actions_effects(estimand):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    arm = np.argmax(np.outer(x, [0, 0.6, -0.6]) + rng.gumbel(size=(4000, 3)), axis=1)
    effects = np.column_stack([0 * x, 1 + x, -2 + x])
    outcome = x + effects[np.arange(4000), arm] + rng.normal(size=4000)
    table = pd.DataFrame(
        {"x": x, "treatment": np.array(["none", "a", "b"])[arm], "outcome": outcome}
    )
    result = bl.effect(table, estimators=ADJUSTING, estimand=estimand, refute=False, **LINEAR)
    for code, name in ((1, "a"), (2, "b")):
        truth = effects[(arm == code) | (estimand == "average"), code].mean()
        found = result.contrasts[name].estimates
        errors = (found["value"] - truth).abs() / found["std_error"]
        assert errors[ADJUSTING].max() < 3.3 < errors["naive"]


def test_the_models_do_not_memorise_clusters_that_share_a_treatment():
    rng, cluster = np.random.default_rng(0), np.arange(1500) % 30
    size = rng.normal(size=30)
    treated, luck = size + rng.logistic(size=30) * 1.5 > 0, rng.normal(size=30)
    table = pd.DataFrame({"cluster": cluster, "x": size[cluster], "treatment": treated[cluster]})
    table["outcome"] = (size + treated + luck)[cluster] + rng.normal(size=1500)
    result = bl.effect(table, covariates="x", refute=False)
    assert result.interval[0] < 1 < result.interval[1]
    assert result.std_error < 2 * (4 / 30) ** 0.5  # twice that of a test randomised by cluster


def test_an_amount_gets_the_partially_linear_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    dose = x**2 + rng.normal(size=1500)
    table = pd.DataFrame(
        {"x": x, "treatment": dose, "outcome": 2 * dose + 3 * x**2 + rng.normal(size=1500)}
    )
    result = bl.effect(table, covariates="x", refute=False)
    assert result.first.lead == "partially_linear"
    assert result.value == pytest.approx(2, abs=0.09)


def test_results_do_not_depend_on_threads_units_or_column_order():
    table = made.confounded(600, 4)
    first = bl.effect(table, covariates="x*", refute=False, n_jobs=1)
    moved = table.assign(outcome=1e6 * table["outcome"] + 5e9, x0=1e-3 * table["x0"] + 7)
    second = bl.effect(moved, covariates="x*", refute=False, n_jobs=2)
    assert second.value == pytest.approx(1e6 * first.value, rel=1e-3)


def test_trimming_is_counted_and_changes_the_estimand():
    table = made.confounded(2000, nonlinear=False)
    table["x4"] = (np.arange(2000) < 500) * 1
    table.loc[table["x4"] == 1, "treatment"] = 0
    result = bl.effect(table, refute=False, **LINEAR)
    assert "only the 1,500 of 2,000 rows" in result.estimand
    assert "Poor overlap. 500 of 2,000 rows" in result.warnings[0]
    assert bl.effect(table, estimand="treated", refute=False, **LINEAR).checks["overlap"].passed


def test_a_deterministic_rule_is_refused():
    table = made.confounded(1000, 4).assign(treatment=lambda t: (t["x0"] > 0) * 1)
    with pytest.raises(bl.InputError, match=r"(?s)no overlap.*running="):
        bl.effect(table, covariates="x*")


def test_every_check_passes_on_a_sound_analysis():
    result = bl.effect(made.confounded(2000, nonlinear=False), **LINEAR)
    passed = [name for name, check in result.checks.items() if check.passed]
    assert passed == ["overlap", "balance", "placebo_treatment", "random_common_cause", "subsets"]
    assert result.warnings == []


def test_the_placebo_fails_an_estimator_that_invents_effects():
    @dataclass(frozen=True)
    class DropsTheWorstTreated(fx.EffectEstimator):
        def estimate(self, comparison):
            outcome, treated = comparison.sample.outcome, comparison.treated
            value = outcome[treated & (outcome > -1)].mean() - outcome[~treated].mean()
            return replace(fx.Naive().estimate(comparison), value=value)

    result = bl.effect(made.confounded(), estimators=[DropsTheWorstTreated()], **LINEAR)
    assert result.checks["placebo_treatment"].passed is False


def test_a_random_common_cause_fails_matching_that_has_no_room_for_another_column():
    rng = np.random.default_rng(0)
    treated = np.arange(600) < 300
    x = np.concatenate([np.arange(304) % 4 / 3, rng.random(296)])  # each treated row has one twin
    outcome = 10 * np.isclose(x * 3, np.round(x * 3)) + rng.normal(0, 0.1, 600)
    table = pd.DataFrame({"x": x, "treatment": treated, "outcome": outcome})
    estimators = [fx.Matching(bias_correction=False, errors="classical")]
    result = bl.effect(table, estimators=estimators, estimand="treated", **LINEAR)
    assert result.checks["random_common_cause"].passed is False


def test_subsets_fail_when_the_effect_drifts():
    table = made.confounded(2000, nonlinear=False)
    table["outcome"] += 1.0 * table["treatment"] * (table.index > 1000)
    assert bl.effect(table, **LINEAR).checks["subsets"].passed is False


def test_balance_fails_when_the_treatment_model_misses_a_confounder():
    stump = DecisionTreeRegressor(max_depth=1)
    table = made.confounded(4000, nonlinear=False)
    result = bl.effect(table, refute=False, **LINEAR | {"treatment_model": stump})
    assert result.checks["balance"].passed is False


def test_named_placebos_and_bounds_reveal_a_hidden_confounder():
    table, rng = made.confounded(4000, nonlinear=False), np.random.default_rng(1)
    table["earlier_outcome"] = table["x0"] + rng.normal(size=4000)
    table["dud"] = (table["x0"] + rng.logistic(size=4000) > 0) * 1
    settings = LINEAR | {"placebo_outcome": "earlier_outcome", "placebo_treatment": "dud"}
    names = ["placebo_outcome", "named_placebo_treatment"]
    whole = bl.effect(table, refute=False, **settings)
    assert [whole.checks[name].passed for name in names] == [True, True]
    hidden = bl.effect(table.drop(columns="x0"), refute=False, **settings)
    assert [hidden.checks[name].passed for name in names] == [False, False]

    # For least squares the bound at a confounder's true strength is exactly its bias.
    settings = LINEAR | {"estimators": [fx.Regression(interactions=False)], "refute": False}
    whole = bl.effect(table, **settings)
    strength = whole.tables["sensitivity"].set_index("covariate").loc["x0"].iloc[:2]
    hidden = bl.effect(table.drop(columns="x0"), confounder_strength=strength, **settings)
    assert hidden.sensitivity["bounds"][0] == pytest.approx(whole.value)
    assert hidden.checks["hidden_confounder"].passed
    doubted = bl.effect(table, confounder_strength=0.5, **settings)
    assert doubted.checks["hidden_confounder"].passed is False


def test_adjustment_saves_variance_and_a_flexible_model_saves_more():
    settings = {"covariates": "spend_before", "estimators": ["ml_adjusted", "cuped"]}
    result = bl.effect(made.ab_test(), refute=False, **settings | TEST)
    saved = {n: e.details.get("variance_saved") for n, e in result.first.by_estimator.items()}
    assert 0.8 < saved["cuped"] < saved["ml_adjusted"] < 0.97
    assert result.value == pytest.approx(0.5, abs=3 * result.std_error)


def test_sample_ratio_mismatch_counts_clusters_and_heeds_the_plan():
    table = made.ab_test(2000, 2)
    settings = TEST | {"cluster": "user", "refute": False}
    chatty = pd.concat([table, table[table["variant"] == "B"]])
    assert bl.effect(chatty, **settings).checks["sample_ratio"].passed
    lossy = table[(table["variant"] == "A") | (table["user"] % 4 > 0)]
    assert "Sample-ratio mismatch" in bl.effect(lossy, **settings).warnings[0]
    assert bl.effect(lossy, shares=[4, 3], **settings).checks["sample_ratio"].passed


def test_segments_find_where_the_effect_is():
    table = made.ab_test(effect=0)
    table["spend"] += 5 * ((table["country"] == "FR") & (table["variant"] == "B"))
    result = bl.effect(table, segments="country", refute=False, **TEST)
    segments = result.tables["segments"].set_index("segment")
    assert list(segments.index[segments["value_low"] > 0]) == ["FR"]
    assert "differs" in result.checks["segments"].finding


def test_bayesian_chances_are_calibrated_and_undo_the_winners_curse():
    past, new = made.past_experiments(1500), made.past_experiments(1500, seed=1)
    prior = fx.Prior.learn(past["effect"], past["std_error"])
    assert prior.chance_of_no_effect == pytest.approx(0.7, abs=0.07)
    assert prior.spread == pytest.approx(0.4, abs=0.06)
    found = pd.DataFrame(list(map(prior.posterior, new["effect"], new["std_error"])))
    real = new["true_effect"] != 0
    for _, band in found["chance_real"].groupby(pd.cut(found["chance_real"], 3), observed=True):
        assert real[band.index].mean() == pytest.approx(band.mean(), abs=3 * real[band.index].sem())
    low, high = np.array(list(found["interval"])).T
    assert new["true_effect"].between(low, high).mean() > 0.93
    winners = new["effect"] > 1.96 * new["std_error"]
    raw, shrunk = ((v - new["true_effect"])[winners] for v in (new["effect"], found["value"]))
    assert abs(shrunk.mean()) < 3 * shrunk.sem() < raw.mean()

"""Tables that are valid, but unlike a textbook's."""

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.core.errors import InputError
from banditlab.core.features import Encoder
from banditlab.learning.heterogeneity import Ridge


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


def dated(table):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta((table["x"] * 200).round(), "D")


@pytest.mark.parametrize("pattern", [None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%b %d, %Y"])
def test_a_date_that_confounds_is_adjusted_for(pattern):
    table = confounded()
    table["x"] = dated(table).dt.strftime(pattern) if pattern else dated(table)
    result = bl.effect(table, covariates=["x"], refute=False)
    assert result.value == pytest.approx(2, abs=0.2)
    assert not result.warnings


def test_a_forest_adjusts_for_a_typed_date():
    table = confounded()
    contexts = dated(table).to_frame()
    forest = bl.learning.CausalForest(n_estimators=48)
    forest.fit(contexts, table["outcome"], treatment=table["treatment"])
    assert forest.average_effect().value == pytest.approx(2, abs=0.3)
    assert forest.predict(contexts).mean() == pytest.approx(2, abs=0.3)
    assert contexts["x"].dtype.kind == "M"


def test_a_log_warns_of_dates_in_its_context():
    table = confounded().assign(x=lambda t: dated(t).astype(str), propensity=0.5)
    log = bl.read_log(table, action="treatment", reward="outcome", context=["x"])
    assert any("unrelated categories" in warning for warning in log.warnings)


def test_one_stray_word_does_not_switch_a_covariate_off():
    table = confounded().astype({"x": str})
    table.loc[5, "x"] = "unknown"
    with pytest.raises(InputError, match=r"'x' is not a number in 1 row.*categorical="):
        bl.effect(table, covariates=["x"])


@pytest.mark.filterwarnings("error")
def test_a_repeated_covariate_changes_nothing():
    result = bl.effect(confounded().eval("z = 2 * x"), covariates=["x", "z"], refute=False)
    assert result.value == pytest.approx(2, abs=0.2)


def test_periods_may_be_named_months():
    table, roles = bl.effects.simulators.rollout(), {"treatment": "launched", "outcome": "orders"}
    months = pd.date_range("2020-07-01", periods=60, freq="MS").strftime("%B %Y")
    table["month"] = months[pd.factorize(table["week"], sort=True)[0]]
    weekly, monthly = (bl.effect(table, unit="city", time=t, **roles) for t in ("week", "month"))
    assert monthly.value == pytest.approx(weekly.value)


@pytest.mark.parametrize(
    ("control", "treated"),
    [
        ("unexposed", "exposed"),
        ("before", "after"),
        ("control", "No ads"),
        ("non-member", "member"),
        ("unvaccinated", "Vaccinated"),
        ("group_control", "group_ad"),
        ("original", "challenger"),
    ],
)
def test_the_control_is_known_by_its_name(control, treated):
    table = confounded(200)
    table["treatment"] = np.where(table["treatment"], treated, control)
    result = bl.effect(table, refute=False)
    assert (result.control, result.value > 0) == (control, True)


def test_slips_in_a_table_are_named():
    table = confounded(300).eval("copy = outcome")
    assert "repeats the outcome" in str(
        bl.effect(table, covariates=["copy"], refute=False).warnings
    )
    table["treatment"] = np.resize(["control", "test", "Test"], 300)
    assert "look alike" in str(bl.effect(table, refute=False).warnings)


def test_prices_that_never_moved_are_named():
    table = bl.effects.simulators.shoppers()
    table["price"] = table.groupby("item")["price"].transform("mean")
    with pytest.raises(InputError, match="same price on every occasion"):
        bl.effect(table, unit="visit", treatment="item", outcome="chosen", price="price")


def stores(is_amount=False):
    rng = np.random.default_rng(0)
    store = rng.integers(250, size=3000)
    quality = rng.normal(size=250)[store]
    x = quality + rng.normal(size=3000)
    dose = 0.6 * quality + 0.3 * x + rng.logistic(size=3000)
    dose = dose if is_amount else (dose > 0) * 1
    outcome = 2 * dose + 3 * quality + x + rng.normal(size=3000)
    return pd.DataFrame({"store_id": store, "x": x, "treatment": dose, "outcome": outcome})


@pytest.mark.parametrize("is_amount", [False, True])
def test_hundreds_of_categories_are_adjusted_for(is_amount):
    result = bl.effect(
        stores(is_amount), covariates=["store_id", "x"], categorical=["store_id"], refute=False
    )
    assert result.value == pytest.approx(2, abs=0.15)
    assert result.covariates == ["store_id", "x"]


def test_an_id_taken_as_an_amount_is_named():
    result = bl.effect(stores().head(300), covariates=["store_id"], refute=False)
    assert "categorical=[store_id]" in str(result.warnings)


@pytest.mark.parametrize(("scale", "warned"), [(0.001, True), (20, False)])
def test_a_history_on_another_scale_is_caught(scale, warned):
    past = bl.effects.simulators.past_experiments() * scale
    result = bl.effect(confounded(300), randomised=True, past_experiments=past, refute=False)
    assert ("another scale" in str(result.warnings)) == warned


def test_a_test_with_a_time_column_is_told_about_time():
    with pytest.raises(InputError, match=r"^time= has no part"):
        bl.effect(confounded(50), randomised=True, time="x")


def test_models_that_pool_a_confounders_categories_say_so():
    table = stores().astype({"store_id": str})
    contexts = table[["store_id"]].astype("category")
    for learner in (bl.learning.CausalForest(n_estimators=8), bl.learning.TLearner(Ridge())):
        with pytest.warns(UserWarning, match="depends on store_id"):
            learner.fit(contexts, table["outcome"], treatment=table["treatment"])
    log = bl.Log(action=table["treatment"], reward=table["outcome"], context=contexts)
    with pytest.raises(InputError, match="depends on store_id"):
        bl.evaluate(log, {1: 1}, estimate_propensity=True)


def test_pooled_categories_that_do_not_matter_raise_no_alarm():
    rng, contexts = np.random.default_rng(0), stores()[["store_id"]].astype("category")
    encoder = Encoder.fit(contexts)
    assert not any(encoder.overlooked(contexts, (rng.random(3000) < 0.3) - 0.3) for _ in range(200))

"""Natural experiments, on tables whose truth is known."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from roles import DID, DOOR, IV, ONE, RD, SHOP
from scipy.optimize import minimize
from scipy.stats import binom, logistic, multivariate_normal

import banditlab as bl
from banditlab import effects as fx
from banditlab.effects import simulators as made
from banditlab.effects import time_series
from banditlab.effects.choice import nesting_scores
from banditlab.effects.local import _from_neighbours
from banditlab.effects.synthetic import simplex_weights

BSTS = ONE | {"estimators": "structural_time_series"}


@pytest.mark.parametrize(
    ("simulate", "keywords", "lead", "replications"),
    [
        (partial(made.positions, 300, 0.1, 1), IV, "two_stage", 50),
        (partial(made.positions, 300, 0.3, 4), IV, "two_stage", 25),
        (partial(made.positions, 300, 3, 1, 10), IV | {"cluster": "market"}, "two_stage", 50),
        (partial(made.last_slot, 1000), RD, "discontinuity", 40),
        (partial(made.last_slot, 1000, 0.6), RD | {"treatment": "shown"}, "discontinuity", 25),
        (partial(made.rollout, 12), DID, "did", 30),
        (partial(made.rollout, 20, 6, (3,), 0.1), DID, "did", 40),
        (partial(made.one_market, 12, 40, 30), ONE, "synthetic_control", 40),
        (partial(made.paired_traffic, 100), DOOR, "split_door", 20),
        (
            partial(made.shoppers, 500),
            SHOP | {"nests": "nest", "price_change": 0.1},
            "nested_logit",
            15,
        ),
    ],
)
def test_default_intervals_cover(simulate, keywords, lead, replications):
    """Fails one time in a thousand if coverage is 95%. benchmarks/effects.py measures it finely."""
    hits = 0
    for seed in range(replications):
        table = simulate(seed=seed)
        result = bl.effect(table, **keywords)
        hits += result.interval[0] <= table.attrs["effect"] <= result.interval[1]
    assert result.first.lead == lead
    assert hits >= binom.ppf(0.001, replications, 0.95)


@pytest.mark.parametrize(
    ("simulate", "keywords", "most_error"),
    [
        (made.positions, IV, 0.1),
        (partial(made.positions, tests=1, strength=2), IV | {"estimators": "late"}, 0.1),
        (partial(made.positions, tests=3), IV | {"estimators": "lasso_iv"}, 0.1),
        (made.last_slot, RD, 0.3),
        (
            partial(made.last_slot, window=0.2),
            RD | {"treatment": "shown", "estimators": "tie_breaker"},
            0.1,
        ),
        (made.rollout, DID, 0.4),
        (partial(made.one_market, 6), BSTS, 2.0),
        (made.paired_traffic, DOOR, 0.004),
    ],
)
def test_each_design_finds_the_truth_and_raises_no_alarm(simulate, keywords, most_error):
    table = simulate()
    result = bl.effect(table, **keywords)
    assert abs(result.value - table.attrs["effect"]) < 3.3 * result.std_error < 3.3 * most_error
    assert result.warnings == []


def test_the_naive_position_effect_is_too_steep():
    result = bl.effect(made.positions(), **IV)
    assert result.estimates.loc["naive", "value_high"] < 2 * -0.5


def test_fixed_effects_are_biased_by_staggered_starts_and_say_so():
    table = made.rollout(400)
    result = bl.effect(table, estimators=["did", "fixed_effects"], **DID)
    assert result.estimates.loc["fixed_effects", "value_high"] < table.attrs["effect"]
    assert result.interval[0] < table.attrs["effect"] < result.interval[1]
    assert "counts some treated rows negatively" in result.warnings[0]


def sorted_across(table):
    return table.assign(
        margin=table["margin"].mask(table["margin"].between(-0.03, 0), 0.01 - table["margin"])
    )


@pytest.mark.parametrize(
    ("make", "keywords", "check"),
    [
        (partial(made.positions, 500, 0.02), IV, "first_stage"),
        (lambda: made.positions().eval("seconds = seconds + 2 * test_1"), IV, "overidentification"),
        (lambda: sorted_across(made.last_slot(20_000)), RD, "manipulation"),
        (
            lambda: made.last_slot().eval("size = sales"),
            RD | {"covariates": "size"},
            "covariate_jumps",
        ),
        (
            partial(made.last_slot, compliance=0.7),
            RD | {"treatment": "shown", "estimators": "tie_breaker"},
            "randomised_window",
        ),
        (
            lambda: made.rollout().eval("orders = orders + (city < 45) * (index % 12) / 2"),
            DID,
            "pre_trends",
        ),
        (
            lambda: made.one_market().eval("signups = signups + 50 * (market == 'm0')"),
            ONE,
            "fit_before",
        ),
        (
            lambda: made.one_market(4).eval("signups = signups + 40 * (48 <= index < 84)"),
            BSTS,
            "backtest",
        ),
        (
            lambda: made.paired_traffic(2000).assign(
                direct=lambda t: t["direct"] + np.random.default_rng(0).normal(0, 70, len(t))
            ),
            DOOR,
            "false_experiments",
        ),
        (partial(made.shoppers, 4000, 0.3), SHOP, "substitution"),
        (lambda: made.shoppers().eval("price = -price"), SHOP, "price"),
    ],
)
def test_each_check_fails_on_a_case_built_to_fail_it(make, keywords, check):
    result = bl.effect(make(), **keywords)
    assert result.checks[check].passed is False
    assert result.checks[check].finding in result.warnings


@pytest.mark.parametrize(
    ("make", "keywords", "message"),
    [
        (
            lambda: made.positions().eval("copy = test_1"),
            IV | {"instruments": "test_1", "covariates": "copy"},
            "exact combinations of the covariates",
        ),
        (made.positions, IV | {"instruments": None, "estimators": "two_stage"}, "instruments="),
        (made.positions, IV | {"estimators": "aipw"}, "instruments= has no part"),
        (made.positions, IV | {"estimators": ["two_stage", "did"]}, "different assumptions"),
        (partial(made.positions, 300, 0), IV | {"estimators": "lasso_iv"}, "none of the 3"),
        (made.last_slot, RD | {"cutoff": 5}, "No row is above cutoff=5"),
        (made.last_slot, RD | {"cutoff": "2024-03-31"}, "both be numbers, or both dates"),
        (made.last_slot, RD | {"cutoff": "soon"}, "neither a number nor a date"),
        (made.last_slot, RD | {"cutoff": None}, "cutoff="),
        (made.last_slot, RD | {"bandwidth": 1e-6}, "wider bandwidth="),
        (
            made.last_slot,
            RD | {"treatment": "shown", "cutoff": -0.5, "bandwidth": 0.1},
            "does not change",
        ),
        (
            made.last_slot,
            RD | {"treatment": "shown", "estimators": "tie_breaker"},
            "nothing was randomised",
        ),
        (lambda: made.rollout().eval("launched = city < 30"), DID, "no period before.*start="),
        (lambda: made.rollout().eval("launched = index % 12 > 5"), DID, "no comparison group"),
        (
            lambda: made.rollout().eval("launched = (index % 12 == 5) & (city < 9)"),
            DID,
            "stops again",
        ),
        (made.rollout, DID | {"start": "2030-01-01"}, "not within 'week'"),
        (lambda: made.rollout().assign(week="soon"), DID, "'week' is not a date"),
        (partial(made.one_market, start=0), ONE, "no period before"),
        (lambda: made.one_market().drop(index=3), ONE, "no row for 2024-01-04"),
        (
            lambda: made.shoppers().assign(
                chosen=lambda t: t["chosen"] | (t.index == 0) | (t.index == 1)
            ),
            SHOP,
            "exactly one chosen item",
        ),
        (lambda: made.shoppers().eval("rating = visit"), SHOP, "rating cannot be told"),
        (lambda: made.shoppers(200).eval("rating = chosen"), SHOP, "no best fit"),
    ],
)
def test_mistakes_are_named(make, keywords, message):
    with pytest.raises(bl.InputError, match=message):
        bl.effect(make(), **keywords)


def test_collinear_instruments_and_covariates_change_nothing():
    table = made.positions(1000).assign(x=np.arange(1000.0))
    messy = table.assign(test_4=table["test_1"] - table["test_2"], x2=2 * table["x"], x3=1)
    plain, other = (bl.effect(t, covariates="x*", **IV) for t in (table, messy))
    assert other.estimates.to_numpy() == pytest.approx(plain.estimates.to_numpy())


def test_with_strong_instruments_the_robust_interval_is_the_usual_one():
    result = bl.effect(made.positions(20_000, 3), **IV)
    assert result.interval == pytest.approx(
        result.details["wald_interval"], abs=0.1 * result.std_error
    )


def test_a_graph_can_supply_the_instrument():
    table, graph = made.positions(), "test_1 -> position -> seconds; position <-> seconds"
    result = bl.effect(table, treatment="position", outcome="seconds", graph=graph)
    means = table.groupby("test_1").mean().diff().iloc[1]
    assert result.value == pytest.approx(means["seconds"] / means["position"])


def test_whole_ranks_with_the_last_shown_one_as_the_cut_off():
    rng = np.random.default_rng(0)
    rank = rng.integers(1, 31, 20_000)
    table = pd.DataFrame({"rank": rank, "treatment": rank <= 10})
    table["outcome"] = 2 * table["treatment"] - 0.2 * rank + rng.normal(size=20_000)
    result = bl.effect(table, running="rank", cutoff=10)
    assert result.details["sharp"]
    assert result.value == pytest.approx(2, abs=0.2)
    assert result.warnings == []


@pytest.mark.parametrize("estimator", ["two_stage", "late", "lasso_iv"])
def test_an_instrument_that_copies_the_treatment_gets_a_warning(estimator):
    table = made.positions(600).eval("position = 1 * (position > 11)").eval("copy = 1 - position")
    result = bl.effect(table, estimators=estimator, **IV | {"instruments": "copy"})
    assert any("copy the treatment" in warning for warning in result.warnings)


def test_a_date_as_the_cut_off_is_day_zero(cli):
    table = made.last_slot(1000)
    table["margin"] = (50 * table["margin"]).round()
    expected = bl.effect(table, **RD)
    dated = table.assign(margin=pd.Timestamp("2024-03-31") + pd.to_timedelta(table["margin"], "D"))
    for cutoff in ("2024-03-31", pd.Timestamp("2024-03-31").date(), np.datetime64("2024-03-31")):
        result = bl.effect(dated, **RD | {"cutoff": cutoff})
        assert result.interval == pytest.approx(expected.interval)
        assert "being 2024-03-31 or later" in result.estimand
    dated.to_csv("t.csv", index=False, date_format="%d.%m.%Y")
    options = "outcome=sales running=margin cutoff=31.03.2024 date_format=%d.%m.%Y"
    assert cli(f"effect data=t.csv {options} out=o").failure is None
    found = json.loads(Path("o/result.json").read_text())["estimates"]["discontinuity"]
    assert found["value"] == pytest.approx(expected.value)


def test_the_substitution_test_uses_the_slope_of_the_nested_likelihood():
    table = made.shoppers(100)
    table = table[(table["chosen"] == 1) | (table.index % 7 > 0)]
    model, chosen = bl.effect(table, **SHOP).model, table["chosen"].to_numpy(float)
    menus, nests = model.menus, {"nest_of_item": np.array([0, 1, 1, 0])}
    nested = replace(menus, **nests, parameter_of_nest=np.array([-1, 0]))
    slopes = nested.likelihood(np.append(model.parameters, 1), chosen, menus.occasions)[1]
    chances, picks = np.zeros((2, 4, 100))
    chances[menus.items, menus.occasions] = menus.chances(menus.solve(model.parameters))
    picks[menus.items, menus.occasions] = chosen
    ours = nesting_scores(chances[1:3], (picks - chances)[1:3])
    assert ours == pytest.approx(slopes[:, -1], abs=1e-10)
    assert slopes[:, :-1].sum(axis=0) == pytest.approx(0, abs=1e-7)  # and the fit is a maximum


def test_neighbours_residuals_equal_a_search_of_all_pairs():
    rng = np.random.default_rng(0)
    places, values = np.sort(rng.random(40).round(2) * 100).round(), rng.normal(size=(40, 1))
    expected = []
    for at in range(40):
        gaps = np.where(np.arange(40) == at, np.inf, np.abs(places - places[at]))
        near = gaps <= np.sort(gaps)[2]
        expected.append((values[at] - values[near].mean()) * (near.sum() / (near.sum() + 1)) ** 0.5)
    assert _from_neighbours(places, values) == pytest.approx(np.array(expected))


def test_fixed_effects_with_gaps_and_text_dates_equal_dummy_columns():
    table = made.rollout(20).sample(frac=0.7, random_state=0)
    table["x"] = np.random.default_rng(0).normal(size=len(table))
    dummies = pd.get_dummies(table[["launched", "x", "city", "week"]], columns=["city", "week"])
    expected = np.linalg.lstsq(dummies.to_numpy(float), table["orders"])[0][0]
    table["week"] = table["week"].dt.strftime("%d/%m/%Y")
    result = bl.effect(table, estimators="fixed_effects", covariates=["x", "city"], **DID)
    assert result.value == pytest.approx(expected)


def test_group_time_effects_are_exact_without_noise_whatever_the_gaps():
    table = made.rollout().sample(frac=0.8, random_state=0)
    table["orders"] = table["city"] ** 2 + table["week"].dt.day ** 2 + 3 * table["launched"]
    result = bl.effect(table, **DID)
    assert result.value == pytest.approx(3)
    assert any("did left out" in warning for warning in result.warnings)


def with_growing_cities(seed):
    table = made.rollout(80, 6, (2, 4), 0.5, seed)
    size = np.random.default_rng(seed).normal(size=80) + 1.5 * (np.arange(80) < 40)
    table["size"] = size[table["city"]]
    table["orders"] += table["size"] * (table.index % 6)
    return table


def test_covariates_mend_trends_that_differ_with_them():
    table = with_growing_cities(0)
    assert bl.effect(table, **DID).interval[0] > table.attrs["effect"]
    results = [bl.effect(with_growing_cities(seed), covariates="size", **DID) for seed in range(40)]
    errors = np.array([(r.value - table.attrs["effect"]) / r.std_error for r in results])
    assert abs(errors.mean()) < 0.5
    assert 0.65 < errors.std() < 1.4


def test_gaps_at_a_common_start_are_not_taken_for_staggered_starts():
    table = made.rollout(starts=(6,)).sample(frac=0.7, random_state=0)
    result = bl.effect(table, estimators=["did", "fixed_effects"], **DID)
    assert result.value == result.estimates.loc["fixed_effects", "value"]
    assert result.checks["pre_trends"].passed


def test_simplex_weights_equal_a_general_solver():
    rng = np.random.default_rng(0)
    controls, target = rng.normal(size=(12, 6)), rng.normal(size=12)
    slow = minimize(
        lambda w: np.sum((controls @ w - target) ** 2),
        np.full(6, 1 / 6),
        bounds=[(0, 1)] * 6,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    assert simplex_weights(controls, target) == pytest.approx(slow.x, abs=1e-6)


def test_simplex_weights_among_many_controls_meet_the_optimums_conditions():
    rng = np.random.default_rng(0)
    controls, target = rng.normal(size=(60, 400)), rng.normal(size=60)
    weights = simplex_weights(controls, target)
    slopes = (controls @ weights - target) @ controls
    assert weights.min() == 0 and weights.sum() == pytest.approx(1)
    assert slopes[weights > 0] == pytest.approx(slopes.min(), abs=1e-8)


def test_the_time_series_evidence_equals_that_of_the_differenced_series():
    rng = np.random.default_rng(0)
    outcome, columns = rng.normal(size=15).cumsum(), rng.normal(size=(15, 2))
    model, steps, expected = (
        time_series._Model(outcome, columns, 2),
        np.diff(np.eye(15), axis=0),
        [],
    )
    for pace, ridge in zip(time_series.PACES, model.ridge, strict=True):
        shape = pace * np.eye(14) + steps @ (np.eye(15) + columns / ridge @ columns.T) @ steps.T
        scale = steps @ outcome @ np.linalg.solve(shape, steps @ outcome)
        prior = logistic.logpdf(np.log(pace))  # on a grid even in logarithms
        expected.append(prior + multivariate_normal(cov=scale * shape).logpdf(steps @ outcome))
    assert np.ptp(model.evidence(np.ones(2, bool))[0] - expected) < 1e-6


def test_one_series_may_come_wide_with_a_start_date():
    table = made.one_market(5)
    wide = table.pivot(index="day", columns="market", values="signups").reset_index()
    settings = {"outcome": "m0", "covariates": "m*", "time": "day", "start": "2024-03-04"}
    result = bl.effect(wide, **settings)
    assert result.value == pytest.approx(bl.effect(table, **BSTS).value)
    assert (result.first.lead, result.details["season"]) == ("structural_time_series", 7)


def test_counterfactuals_follow_the_logit_formulas():
    table = made.shoppers(500, nesting=1)
    model = bl.effect(table, **SHOP).model
    weights = model.coefficients["value"]
    constant = ("constant of " + table["item"]).map(weights).fillna(0)
    appeal = np.exp(constant + table[["price", "rating"]] @ weights[["price", "rating"]])
    left = appeal * (table["item"] != "plus")
    before, after = (column.groupby(table["visit"]).transform("sum") for column in (appeal, left))
    found = model.counterfactual(remove="plus")
    assert found.loc["revenue", "after"] == pytest.approx((left / after) @ table["price"] / 500)
    surplus = np.log(after / before).mean() / -weights["price"]
    assert found.loc["consumer surplus", "value"] == pytest.approx(surplus)
    assert found.loc["share of plus", "after"] == 0


def test_a_fitted_model_is_a_world_whose_rewards_are_its_revenue():
    model = bl.effect(made.shoppers(300), nests="nest", **SHOP).model
    world, rng = fx.Pricing(model, changes=[0, 0.5]), np.random.default_rng(0)
    (block,) = world.blocks(rng, rng, [100_000])
    revenue = model.counterfactual(0.5).loc["revenue", ["before", "after"]].to_numpy()
    assert block.means.mean(axis=0) == pytest.approx(revenue, rel=0.01)
    assert block.rewards.mean(axis=0) == pytest.approx(revenue, rel=0.02)


def test_an_interval_without_ends_is_null_in_strict_json(cli):
    made.positions(200, 0, 1).to_csv("t.csv", index=False)
    ran = cli("effect data=t.csv treatment=position outcome=seconds instruments=[test_1] out=out")
    assert "Weak first stage" in ran.stdout
    found = json.loads(Path("out/result.json").read_text())
    assert found["estimates"]["two_stage"]["interval"] == [None, None]

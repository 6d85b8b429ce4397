"""Published data sets, against values from statsmodels, DoubleML, Matching, hdm and others."""

import numpy as np
import pytest

import banditlab as bl
from banditlab import effects as fx

ERRORS = ["classical", "HC0", "HC1", "HC2", "HC3"]
LALONDE = ["age", "education", "black", "hispanic", "married", "nodegree", "re74", "re75"]
PENSION = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
CARD = ["exper", "expersq", "black", "smsa", "south", "smsa66", "reg66[2-9]"]
PLAIN = {"outcome_model": "linear", "treatment_model": "linear", "trim": 0, "refute": False}


def lalonde(table, group, estimators, **keywords):
    rows = table[(table["sample"] == group) | (table["treat"] == 1)]
    roles = {"treatment": "treat", "outcome": "re78", "covariates": LALONDE}
    return bl.effect(rows, estimators=estimators, folds=1, **roles | PLAIN | keywords)


def agrees_on_errors(agrees, result):
    errors = {f"se_{name}": result.estimates.loc[name, "std_error"] for name in ERRORS}
    agrees(n=result.rows, coef=result.value, **errors)


def each_error(kind, **settings):
    return [kind(errors=name, label=name, **settings) for name in ERRORS]


def test_lalonde_experiment(reference):
    table, agrees = reference("lalonde_nsw_diff")
    agrees_on_errors(agrees, lalonde(table, "nsw", each_error(fx.Naive)))
    table, agrees = reference("lalonde_nsw_lin")
    agrees_on_errors(agrees, lalonde(table, "nsw", each_error(fx.Regression)))


def test_lalonde_balancing_weights(reference):
    table, agrees = reference("lalonde_nsw_balance_weights")
    found = lalonde(table, "nsw", ["residual_balancing"], estimand="treated").details
    imbalance, squares = found["largest_imbalance"], found["sum_of_squared_control_weights"]
    agrees(att_weights_only=found["weights_only"], max_imbalance=imbalance)
    agrees(sum_sq_weights=squares, objective=(squares + imbalance**2) / 2)


@pytest.mark.parametrize("group", ["psid", "cps"])
def test_lalonde_surveys(reference, group):
    table, agrees = reference(f"lalonde_{group}_ols")
    result = lalonde(table, group, each_error(fx.Regression, interactions=False))
    agrees_on_errors(agrees, result)
    agrees(naive=result.estimates.loc["naive", "value"])

    plain = {"errors": "classical", "bias_correction": False}
    matchings = [
        fx.Matching(label="mahalanobis", **plain),
        fx.Matching("scaled", neighbours=4, errors="classical", label="invvar_m4_bc"),
        fx.Matching("propensity", label="ps", **plain),
    ]
    result = lalonde(table, group, ["weighting", *matchings], estimand="treated")
    _, agrees = reference(f"lalonde_{group}_ipw_att")
    agrees(att=result.value, se_HC0_weights_known=result.std_error)
    for matching in matchings:
        _, agrees = reference(f"lalonde_{group}_match_{matching.name}")
        found = result.estimates.loc[matching.name]
        agrees(att=found["value"], se=found["std_error"])


def test_nhefs(reference):
    table, agrees = reference("nhefs_ipw")
    curved, coded = (
        ["age", "smokeintensity", "smokeyrs", "wt71"],
        ["education", "exercise", "active"],
    )
    table = table.assign(**{f"{name}_squared": table[name] ** 2 for name in curved})
    partial = fx.Regression(interactions=["smokeintensity"], label="standardisation")
    result = bl.effect(
        table,
        treatment="qsmk",
        outcome="wt82_71",
        covariates=["sex", "race", *curved, *coded, "*_squared"],
        categorical=coded,
        blank_outcome="drop",
        estimators=["weighting", partial, "stratification", "aipw", "regression"],
        folds=1,
        **PLAIN,
    )
    value, error = result.estimates["value"], result.estimates["std_error"]
    assert (result.rows, result.rows_read) == (1566, 1629)
    agrees(ate=result.value, se_HC0_weights_known=result.std_error)
    agrees(ci=list(result.interval))
    reference("nhefs_standardisation")[1](ate=value["standardisation"])
    reference("nhefs_stratification")[1](ate=value["stratification"], se=error["stratification"])
    reference("nhefs_aipw")[1](aipw=value["aipw"], regression_adjustment=value["regression"])


def pension(table, covariates=PENSION, **keywords):
    table = table.assign(fold=np.arange(len(table)) % 5)
    table = table.assign(**{f"{name}_squared": table[name] ** 2.0 for name in PENSION[:4]})
    roles = {"treatment": "e401", "outcome": "net_tfa", "covariates": covariates}
    return bl.effect(table, folds="fold", clip=0.01, **roles | PLAIN | keywords)


def test_pension_cross_fitting(reference):
    table, agrees = reference("pension_aipw_crossfit")
    result = pension(table)
    agrees(coef=result.value, se=result.std_error)

    _, agrees = reference("pension_plr_crossfit")
    result = pension(table, estimators=["partially_linear"], confounder_strength=[0.04, 0.03])
    low, high = result.sensitivity["bounds"]
    agrees(coef=result.value, se=result.std_error, bound_lower=low, bound_upper=high)

    _, agrees = reference("pension_quadratic")
    result = pension(table, [*PENSION, "*_squared"])
    agrees(agrees.values["aipw"], coef=result.value, se=result.std_error)


def test_default_models_are_flexible_enough_for_the_pension_data(reference):
    table, _ = reference("pension_quadratic")
    result = bl.effect(table, treatment="e401", outcome="net_tfa", covariates=PENSION, refute=False)
    assert 7_000 < result.value < 9_000
    assert result.std_error < 1_400


def test_growth_double_selection(reference):
    table, agrees = reference("growth_double_selection")
    roles = {"treatment": "gdpsh465", "outcome": "Outcome", "covariates": "*"}
    result = bl.effect(table, estimators=["double_selection"], refute=False, **roles)
    agrees(coef=result.value, se=result.std_error)
    agrees(partialling_out_coef=result.details["partialling_out"])
    agrees(partialling_out_se=result.details["partialling_out_std_error"])
    assert result.details["selected"] == agrees.values["selected"]


def test_card_regression_and_sensitivity(reference):
    table, agrees = reference("card_ols")
    roles = {"treatment": "educ", "outcome": "lwage", "covariates": CARD}
    result = bl.effect(table, estimators=each_error(fx.Regression), refute=False, **roles)
    agrees_on_errors(agrees, result)
    found, (_, agrees) = result.sensitivity, reference("card_sensitivity")
    agrees(r2yd_x=found["partial_r2"], rv_q=found["robustness_value"])
    agrees(rv_qa=found["robustness_value_of_interval"])


def test_hillstrom(reference):
    table, agrees = reference("hillstrom_arms")
    settings = {"treatment": "segment", "randomised": True, "refute": False}
    for outcome in ("visit", "conversion", "spend"):
        result = bl.effect(table, outcome=outcome, **settings)
        assert result.control == "No E-Mail"
        for arm, found in result.arms.iterrows():
            ours = {"n": found["rows"], outcome: [found["mean"], found["std_error"]]}
            agrees(agrees.values[arm], **ours)

    _, agrees = reference("hillstrom_cuped")
    pair = table[table["segment"] != "Womens E-Mail"]
    result = bl.effect(pair, outcome="visit", covariates="history", estimators="cuped", **settings)
    for ours, theirs in (("naive", "plain"), ("cuped", "cuped")):
        value, error, *interval = result.estimates.loc[ours]
        agrees(agrees.values[theirs], effect=value, se=error, ci=interval)


def test_welfare_survey(reference):
    table, agrees = reference("gss_welfare_diff")
    roles = {"treatment": "w", "outcome": "y"}
    agrees_on_errors(agrees, bl.effect(table, estimators=each_error(fx.Naive), **roles | PLAIN))
    by_year = {"covariates": "year", "categorical": "year", "randomised": True}
    estimators = [fx.Regression(interactions=False)]
    result = bl.effect(table, estimators=estimators, **roles | by_year | PLAIN)
    agrees(coef_year_fe=result.value)
    # Two years used another split, which both checks should notice.
    assert result.checks["balance"].passed is False
    assert result.checks["sample_ratio"].passed is False


def test_pearls_back_door_sets(reference):
    _, agrees = reference("backdoor_pearl")
    graph = "Z1->Z3; Z2->Z3; Z1->W1->X; Z3->X; Z3->Y; Z2->W2->Y; X->W3->Y"
    valid = list(fx.backdoor_sets(graph, "X", "Y"))
    minimal = [given for given in valid if not any(set(other) < set(given) for other in valid)]
    assert (len(valid), minimal) == (agrees.values["n_valid"], agrees.values["minimal"])
    assert fx.identify(graph, "X", "Y").covariates in valid

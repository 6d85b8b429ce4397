"""Published data sets, against values from linearmodels, rdrobust, pyfixest and others."""

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab import effects as fx
from banditlab.effects.selection import plug_in_lasso

CARD = {"treatment": "educ", "outcome": "lwage"}
CARD["covariates"] = ["exper", "expersq", "black", "smsa", "south", "smsa66", "reg66[2-9]"]
PENSION = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
OFFER = {"treatment": "p401", "outcome": "net_tfa", "instruments": "e401"}
ERRORS = ["classical", "HC0", "HC1", "HC2", "HC3"]


def agrees_on_errors(agrees, table, kind, names, **keywords):
    result = bl.effect(table, estimators=[kind(errors=n, label=n) for n in names], **keywords)
    errors = {f"se_{name}": result.estimates.loc[name, "std_error"] for name in names}
    agrees(coef=result.value, **errors)
    return result


def test_two_stage(reference):
    table, agrees = reference("card_2sls")
    result = agrees_on_errors(agrees, table, fx.TwoStage, ERRORS[:3], instruments="nearc4", **CARD)
    agrees(first_stage_F=result.details["first_stage_f"], anderson_rubin_95=list(result.interval))
    agrees(first_stage_F_HC1=result.first.by_estimator["HC1"].details["first_stage_f"])

    _, agrees = reference("card_overidentified")
    found = agrees_on_errors(agrees, table, fx.TwoStage, ERRORS[:3], instruments="nearc?", **CARD)
    agrees(**{key: found.details[key] for key in ("sargan", "liml", "liml_kappa")})

    table, agrees = reference("pension_wald")
    agrees_on_errors(agrees, table, fx.TwoStage, ERRORS[:3], **OFFER)


def test_cross_fitted_late(reference):
    table, agrees = reference("pension_late_crossfit")
    table = table.assign(fold=np.arange(len(table)) % 5)
    table = table.assign(**{f"{name}_squared": table[name] ** 2.0 for name in PENSION[:4]})
    settings = {"outcome_model": "linear", "treatment_model": "linear", "trim": 0, "clip": 0.01}
    settings |= OFFER | {"folds": "fold", "estimators": "late"}
    result = bl.effect(table, covariates=PENSION, **settings)
    agrees(coef=result.value, se=result.std_error)
    _, agrees = reference("pension_quadratic")
    result = bl.effect(table, covariates=[*PENSION, "*_squared"], **settings)
    agrees(agrees.values["late"], coef=result.value, se=result.std_error)


def test_lasso_instruments(reference):
    table, agrees = reference("eminent_domain_lasso_iv")
    table = table.loc[:, (table.mean() > 0.05) | table.columns.isin(["y", "d"])]
    estimators = [fx.LassoIV(False, "HC0", label="z"), fx.LassoIV(errors="HC0", label="xz")]
    roles = {"treatment": "d", "outcome": "y", "covariates": "x*", "instruments": "z*"}
    found = bl.effect(table, estimators=estimators, **roles).estimates
    agrees(select_xz_coef=found.loc["xz", "value"], select_xz_se=found.loc["xz", "std_error"])

    # With all covariates kept, the peer solves its equations with a pseudo-inverse that drops small
    # singular values. Our first stage gives its figure that way, and ours if solved exactly.
    x, y, d = table.filter(like="x").to_numpy(), table["y"].to_numpy(), table["d"].to_numpy()
    fitted = d - plug_in_lasso(np.hstack([table.filter(like="z"), x]), d)[1]
    left, right = np.column_stack([fitted, x]), np.column_stack([d, x])
    truncated = np.linalg.pinv(left.T @ right, np.finfo(float).eps ** 0.5)
    agrees(select_z_coef=(truncated @ left.T @ y)[0])
    own = fitted - x @ np.linalg.lstsq(x, fitted)[0]
    assert found.loc["z", "value"] == pytest.approx(own @ y / (own @ d))


@pytest.mark.parametrize(
    ("case", "bandwidth", "estimator"),
    [
        ("default", None, fx.Discontinuity()),
        ("h10_triangular_nn", 10, fx.Discontinuity(bias_bandwidth=20)),
        ("h10_triangular_hc0", 10, fx.Discontinuity(bias_bandwidth=20, errors="HC0")),
        ("h10_uniform_hc0", 10, fx.Discontinuity("uniform", 20, "HC0")),
    ],
)
def test_senate_elections(reference, case, bandwidth, estimator):
    table, agrees = reference(f"senate_rd_{case}")
    roles = {"outcome": "vote", "running": "margin", "cutoff": 0, "blank_outcome": "drop"}
    result = bl.effect(table, bandwidth=bandwidth, estimators=[estimator], **roles)
    found = result.details
    agrees(h=found["bandwidth"], b=found["bias_bandwidth"], n_h=found["rows_within"])
    agrees(conventional=result.value, bias_corrected=found["bias_corrected"])
    agrees(se_conventional=found["conventional_std_error"], se_robust=result.std_error)
    agrees(ci_robust=list(result.interval))
    assert result.checks["manipulation"].passed


def test_minimum_wages(reference):
    table, agrees = reference("card_krueger_did")
    waves = [table.assign(wave=0), table.assign(wave=1, fte=table["fte2"])]
    roles = {"treatment": "state", "outcome": "fte", "time": "wave", "start": 1}
    stacked = pd.concat(waves).dropna(subset="fte")
    agrees_on_errors(agrees, stacked, fx.DiD, ERRORS, **roles)
    result = bl.effect(stacked, estimators=[fx.DiD(errors="HC1")], cluster="store", **roles)
    agrees(n=result.rows, se_cluster=result.std_error)

    _, agrees = reference("card_krueger_balanced")
    result = bl.effect(stacked, unit="store", **roles)
    agrees(coef=result.value, se_HC0=result.details["uncorrected_std_error"])
    changes = table.assign(outcome=table["fte2"] - table["fte"]).dropna(subset="outcome")
    agrees_on_errors(agrees, changes, fx.Naive, ERRORS, treatment="state", refute=False)


@pytest.mark.parametrize(
    ("data", "case", "unit", "outcome", "controls"),
    [
        ("mpdta", "mpdta_cs", "countyreal", "lemp", None),
        ("castle", "castle_cs_notyet", "sid", "l_homicide", "not_yet"),
    ],
)
def test_staggered_panels(reference, data, case, unit, outcome, controls):
    table, agrees = reference(f"{data}_twfe")
    table["started"] = (table["first_treat"] > 0) & (table["year"] >= table["first_treat"])
    roles = {"unit": unit, "time": "year", "outcome": outcome}
    treatment = "post" if data == "castle" else "started"
    result = bl.effect(table, estimators="fixed_effects", treatment=treatment, **roles)
    agrees(coef=result.value, se_CRV1=result.std_error)
    agrees(se_CR0=result.details["uncorrected_std_error"])

    _, agrees = reference(case)
    result = bl.effect(table, estimators=[fx.DiD(controls)], treatment="started", **roles)
    agrees(simple_att=result.value, simple_se=result.std_error)
    for theirs, ours, keys in (
        ("event", "event_study", ["event"]),
        ("group", "starts", ["start"]),
        ("att_gt", "group_time", ["start", "period"]),
    ):
        rows = result.tables[ours].to_dict("records")
        found = {",".join(str(r[k]) for k in keys): [r["value"], r["std_error"]] for r in rows}
        assert found.keys() == agrees.values[theirs].keys()
        agrees(agrees.values[theirs], **found)


def test_californias_tobacco_tax(reference):
    table, agrees = reference("prop99_sc_outcomes")
    roles = {"unit": "state", "time": "year", "treatment": "treated", "outcome": "cigsale"}
    result = bl.effect(table, **roles)
    agrees(att=result.value, pre_rmspe=result.details["error_before"])
    agrees(weights=result.details["weights"], gap_2000=result.tables["series"]["effect"].iloc[-1])

    # The peer's prior is another one, so the reference offers only a range.
    _, agrees = reference("prop99_bsts")
    states = ["California", "Colorado", "Connecticut", "Montana", "Nevada", "Utah"]
    few = table[table["state"].isin(states)]
    result = bl.effect(few, estimators="structural_time_series", **roles)
    for theirs in agrees.values["by_seed"]:
        assert theirs["ci_lower"] < result.value < min(theirs["ci_upper"], 0)


@pytest.mark.parametrize(
    ("case", "estimator"),
    [
        ("logit", fx.MultinomialLogit()),
        ("nested", fx.NestedLogit()),
        ("nested_unscaled", fx.NestedLogit(shared=False, scaled=False)),
    ],
)
def test_travel_modes(reference, case, estimator):
    table, agrees = reference(f"travel_mode_{case}")
    table["mode"] = table["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"})
    table["hinc_air"] = table["hinc"] * (table["mode"] == "air")
    table["nest"] = np.where(table["mode"] == "air", "fly", "ground")
    roles = {"unit": "individual", "treatment": "mode", "outcome": "choice", "control": "car"}
    roles |= {"price": "gc", "covariates": ["ttme", "hinc_air"], "nests": "nest"}
    result = bl.effect(table, estimators=[estimator], **roles)
    found = result.model.coefficients
    for ours, theirs in (("constant of ", "(Intercept):"), ("nesting", "iv"), (" of ", ":")):
        found.index = found.index.str.replace(ours, theirs)
    agrees(loglik=result.details["log_likelihood"], coef=found["value"].to_dict())
    if case == "logit":
        agrees(se=found["std_error"].to_dict())

"""Other tools' answers to the questions of `effect`. Each takes the table."""

import numpy as np

from .causal_tables import features


def boosting():
    from lightgbm import LGBMClassifier, LGBMRegressor

    return LGBMRegressor(n_jobs=1, verbose=-1), LGBMClassifier(n_jobs=1, verbose=-1)


def welch(table):
    from statsmodels.stats.weightstats import CompareMeans

    sides = (rows.to_numpy() for _, rows in table.groupby("variant")["spend"])
    return CompareMeans.from_data(*sides).tconfint_diff(usevar="unequal")


def least_squares(outcome, *columns):
    from statsmodels.regression.linear_model import OLS

    design = np.column_stack([*columns, np.ones(len(outcome))])
    return OLS(outcome.to_numpy(), design).fit(cov_type="HC1").conf_int()


def cuped(table):
    return least_squares(table["spend"], table["variant"] == "B", table["spend_before"])


def regression(table):
    x, treated = features(table), table[["treatment"]].to_numpy()
    return least_squares(table["outcome"], treated, x, treated * (x - x.mean(axis=0)))


def weighting(table):
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.regression.linear_model import OLS
    from statsmodels.treatment.treatment_effects import TreatmentEffect

    x, treated = np.column_stack([np.ones(len(table)), features(table)]), table["treatment"].values
    chances = Logit(treated, x).fit(disp=0)
    return TreatmentEffect(OLS(table["outcome"].values, x), treated, chances).ipw()


def double_ml(name, table):
    import doubleml

    data = doubleml.DoubleMLData.from_arrays(features(table), table["outcome"], table["treatment"])
    return getattr(doubleml, name)(data, *boosting()).fit().confint()


def doubly_robust(table):
    from econml.dr import LinearDRLearner

    outcome, treatment = boosting()
    model = LinearDRLearner(model_regression=outcome, model_propensity=treatment, cv=5)
    return model.fit(table["outcome"], table["treatment"], W=features(table)).ate_interval()


def late(table):
    import doubleml

    columns = features(table), table["seconds"], table["position"], table["test_1"]
    outcome, treatment = boosting()
    data = doubleml.DoubleMLData.from_arrays(*columns)
    return doubleml.DoubleMLIIVM(data, outcome, treatment, treatment).fit().confint()


def two_stage(table):
    from linearmodels import IV2SLS

    tests = table.filter(like="test_")
    return IV2SLS(table["seconds"], np.ones(len(table)), table["position"], tests).fit().conf_int()


def fixest(formula, errors, table):
    import pyfixest

    return pyfixest.feols(formula, table, vcov=errors, copy_data=False, store_data=False).confint()


def staggered(table):
    import pyfixest

    stages = "~ 0 | city + week", "~ launched"
    return pyfixest.did2s(table, "orders", *stages, treatment="launched", cluster="city").confint()


def discontinuity(table):
    from rdrobust import rdrobust

    return rdrobust(table["sales"], table["margin"])


def synthetic_control(table):
    """The weights alone, without the placebos that give an interval."""
    from pysyncon import Synth

    before = table[table["day"] < table.loc[table["campaign"] == 1, "day"].min()]
    wide = before.pivot(index="day", columns="market", values="signups")
    treated, controls = wide.pop("m0"), wide
    Synth().fit(X0=controls, X1=treated, Z0=controls, Z1=treated, custom_V=np.ones(len(wide)))


def time_series(table):
    """By maximum likelihood, with every control and no backtest."""
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    wide = table.pivot(index="day", columns="market", values="signups")
    treated, controls, start = wide.pop("m0").values, wide.values, -table["campaign"].sum()
    model = UnobservedComponents(treated[:start], "lldtrend", seasonal=7, exog=controls[:start])
    return model.fit(disp=0).get_forecast(-int(start), exog=controls[start:]).conf_int()


def logit(table):
    from xlogit import MultinomialLogit

    names, items = ["price", "rating"], table["item"].to_numpy(str)
    MultinomialLogit().fit(
        table[names], table["chosen"], names, items, table["visit"], fit_intercept=True, verbose=0
    )

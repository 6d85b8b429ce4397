"""Every estimator of `effect`.

Where there is a peer, the refits that check an estimator are left out, as no peer makes them.
"""

from functools import partial

import numpy as np

from ...roles import DID, DOOR, IV, ONE, RD, SHOP, TEST, X
from .. import design_peers as peers
from ..causal_tables import Table, words
from ..jobs import Job


def made():
    from banditlab.effects import simulators

    return simulators


def confounded(covariates):
    return Table(f"confounded_{covariates}", lambda rows: made().confounded(rows, covariates))


def many_actions(rows):
    table = made().confounded(rows)
    return table.assign(treatment=[f"offer {at}" for at in np.arange(rows) % 50])


def text_ids(rows):
    table, rng = made().confounded(rows), np.random.default_rng(0)
    ids = {"user": rng.integers(rows // 5, size=rows), "xstore": rng.integers(500, size=rows)}
    return table.assign(**{name: [f"id-{at:08x}" for at in own] for name, own in ids.items()})


def offered(rows):
    table = made().positions(rows, 2, 1)
    return table.assign(position=1 * (table["position"] > 11), x0=table["market"] % 100)


THREE = Table("three", lambda rows: made().confounded(rows, 4).drop(columns="x3"))
FIVE, TWENTY, WIDE = map(confounded, (5, 20, 200))
CELLS = Table("cells", lambda rows: made().confounded(rows).round({f"x{i}": 0 for i in range(5)}))
USERS = Table("users", lambda rows: made().ab_test(rows))
POSITIONS = Table("positions", lambda rows: made().positions(rows))
SLOTS = Table("slots", lambda rows: made().last_slot(rows))
COINS = Table("coins", lambda rows: made().last_slot(rows, window=0.2))
CITIES = Table("cities", lambda rows: made().rollout(rows // 50, 50, (10, 25, 40)))
MARKETS = Table("markets", lambda rows: made().one_market(rows // 100, 100, 80))
DAYS = Table("days", lambda rows: made().one_market(5, rows // 5, rows // 6))
PAIRS = Table("pairs", lambda rows: made().paired_traffic(rows // 100, 100))
SHOPPERS = Table("shoppers", lambda rows: made().shoppers(rows // 4))
QUICK = X | {"refute": False}
LINEAR = QUICK | {"outcome_model": "linear", "treatment_model": "linear"}
BEFORE = TEST | {"covariates": "spend_before", "refute": False}
BOOSTED = {"doubleml": partial(peers.double_ml, "DoubleMLIRM"), "econml": peers.doubly_robust}


def job(name, usual, table, keywords, rivals=None, *, small=None, patience=0.9):
    keywords = {"estimators": [name.split(",")[0]]} | keywords

    def python(_rows, folder):
        import banditlab as bl

        return partial(bl.effect, table.read(folder), **keywords)

    def typed(_rows, folder):
        return ["effect", f"data={table.path(folder)}", *words(keywords)]

    def setup(rival):
        return lambda _rows, folder: partial(rival, table.read(folder))

    setups = {peer: setup(rival) for peer, rival in (rivals or {}).items()}
    return Job(name, usual, python, typed, setups, table.write, small, patience)


JOBS = [
    job("aipw", 10_000, TWENTY, QUICK, BOOSTED, patience=2),
    job("aipw, with its checks", 2_000, TWENTY, X),
    job("aipw, 3 covariates", 10_000, THREE, QUICK, {"doubleml": BOOSTED["doubleml"]}),
    job("aipw, 200 covariates", 1_000, WIDE, QUICK, {"doubleml": BOOSTED["doubleml"]}),
    job("aipw, 50 actions", 1_000, Table("offers", many_actions), QUICK, small=500),
    job("aipw, text ids", 5_000, Table("ids", text_ids), QUICK | {"cluster": "user"}),
    job(
        "partially_linear",
        5_000,
        FIVE,
        QUICK,
        {"doubleml": partial(peers.double_ml, "DoubleMLPLR")},
    ),
    job("naive", 100_000, USERS, TEST | {"refute": False}, {"statsmodels": peers.welch}),
    job("exact", 20_000, CELLS, LINEAR),
    job("regression", 20_000, TWENTY, LINEAR | {"folds": 1}, {"statsmodels": peers.regression}),
    job("matching", 5_000, FIVE, LINEAR),
    job("stratification", 20_000, FIVE, LINEAR),
    job("weighting", 20_000, FIVE, LINEAR | {"folds": 1}, {"statsmodels": peers.weighting}),
    job("double_selection", 2_000, WIDE, LINEAR),
    job("residual_balancing", 5_000, TWENTY, LINEAR),
    job("cuped", 100_000, USERS, BEFORE, {"statsmodels": peers.cuped}),
    job("ml_adjusted", 10_000, USERS, BEFORE),
    job(
        "two_stage",
        100_000,
        POSITIONS,
        IV,
        {
            "linearmodels": peers.two_stage,
            "pyfixest": partial(
                peers.fixest, "seconds ~ 1 | position ~ test_1 + test_2 + test_3", "HC1"
            ),
        },
    ),
    job("late", 5_000, Table("offered", offered), IV | X, {"doubleml": peers.late}),
    job("lasso_iv", 100_000, POSITIONS, IV),
    job("discontinuity", 100_000, SLOTS, RD, {"rdrobust": peers.discontinuity}),
    job("tie_breaker", 100_000, COINS, RD | {"treatment": "shown"}),
    job("did", 20_000, CITIES, DID, {"pyfixest": peers.staggered}),
    job(
        "fixed_effects",
        100_000,
        CITIES,
        DID,
        {"pyfixest": partial(peers.fixest, "orders ~ launched | city + week", {"CRV1": "city"})},
    ),
    job(
        "synthetic_control",
        5_000,
        MARKETS,
        ONE,
        {"pysyncon": peers.synthetic_control},
    ),
    job("structural_time_series", 2_000, DAYS, ONE, {"statsmodels": peers.time_series}),
    job("split_door", 100_000, PAIRS, DOOR),
    job("multinomial_logit", 40_000, SHOPPERS, SHOP, {"xlogit": peers.logit}),
    job("nested_logit", 40_000, SHOPPERS, SHOP | {"nests": "nest"}),
]

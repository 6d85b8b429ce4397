"""Policy learners, conditional effects, forests and serving.

Forests, meta-learners, scores and the Recorder have no command.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from .. import learner_peers as peers
from ..causal_tables import Table, features, words
from ..jobs import Job
from ..learner_peers import POINTS, TREES


def logged(actions, columns, rows):
    import pandas as pd

    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(rows, columns)), rng.permutation(rows) % actions
    is_best = action == (2 * (x[:, 0] > 0) + (x[:, 1] > 0)) % actions
    reward = 1.0 * (rng.random(rows) < 0.3 + 0.2 * is_best)
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(action=action, reward=reward, propensity=1 / actions)


def with_text_ids(rows):
    table, rng = logged(4, 3, rows), np.random.default_rng(1)
    counts = {"user_id": rows // 5, "xtown": 500, "xplan": 5}
    ids = {
        name: [f"id-{at:08x}" for at in rng.integers(n, size=rows)] for name, n in counts.items()
    }
    return table.assign(**ids)


def treated(columns, rows):
    import pandas as pd

    rng = np.random.default_rng(0)
    x, offer = rng.random((rows, columns)), rng.integers(2, size=rows)
    taken = 1 * (rng.random(rows) < 0.1 + 0.4 * offer + 0.4 * x[:, 2])
    outcome = 2 * x[:, 2] + taken * (x[:, 0] > 0.3) * x[:, 1] + rng.normal(size=rows)
    return (
        pd.DataFrame(x).add_prefix("x").assign(instrument=offer, treatment=taken, outcome=outcome)
    )


def log_of(actions, columns):
    return Table(f"log_{actions}_{columns}", partial(logged, actions, columns))


PATIENCE = 1.0
LOG = log_of(4, 10)
NARROW, TRIAL, WIDE = (Table(f"trial_{n}", partial(treated, n)) for n in (3, 20, 200))


def job(name, usual, table, prepare, rivals=None, command=None, small=None):
    """`prepare` takes banditlab and the table, and returns the call to time."""

    def python(_rows, folder):
        import banditlab as bl

        return prepare(bl, table.read(folder))

    def setup(rival):
        return lambda _rows, folder: partial(rival, table.read(folder))

    setups = {peer: setup(rival) for peer, rival in (rivals or {}).items()}
    return Job(name, usual, python, command, setups, table.write, small, PATIENCE)


def typed(table, **keywords):
    return lambda _rows, folder: [
        "learn",
        *words({"log": table.path(folder), "context": ["x*"]} | keywords),
    ]


def learn(name, usual, table, learner="tree", *, obp=False, small=None):
    """Beside obp, which has none, the effects by group are left out."""

    def prepare(bl, rows):
        return partial(bl.learn, bl.read_log(rows, context="x*"), learner, for_whom=not obp)

    rivals = {"obp": partial(peers.obp, learner)} if obp else {}
    command = typed(table, learner=learner, for_whom=not obp)
    return job(name, usual, table, prepare, rivals, command, small)


def on_scores(name, usual, learner, rivals=None, **settings):
    """The shell reaches a learner through `learn`, which also scores the log and judges a tenth."""

    def prepare(bl, table):
        fit = getattr(bl.learning, name.split(",")[0])(**settings).fit
        return partial(fit, features(table), peers.scores(table))

    own = {f"learner.{key}": value for key, value in settings.items()}
    command = typed(LOG, learner=learner, train_share=0.9, for_whom=False, **own)
    return job(name, usual, LOG, prepare, rivals, command)


def forest(name, roles, bl, table):
    x, given = features(table), {role: table[role] for role in roles}
    learner = getattr(bl.learning, name)(TREES)
    return lambda: learner.fit(x, table["outcome"], **given).predict_interval(x[:POINTS])


def meta_learner(name, bl, table):
    x, learner = features(table), getattr(bl.learning, name)()
    return lambda: learner.fit(x, table["outcome"], treatment=table["treatment"]).predict(x)


def for_whom(bl, table):
    given = features(table), table["outcome"]
    return partial(bl.learning.for_whom, *given, treatment=table["treatment"])


def scoring(bl, table):
    return partial(bl.learning.doubly_robust_scores, bl.read_log(table, context="x*"))


def deciding(name, bl, table):
    columns = table.filter(regex=r"^x\d+$")
    policy = getattr(bl.learning, name)().fit(columns[:100], peers.scores(table)[:100]).policy_
    contexts = columns.to_dict("records")

    def serve():
        with tempfile.TemporaryDirectory() as folder:
            recorder = bl.serving.Recorder(Path(folder, "log.jsonl"), policy)
            for context in contexts:
                recorder.decide(context)

    return serve


def serving(name, usual, table, learner, small=None):
    ours = job(name, usual, table, partial(deciding, learner)).python
    rivals = {"vowpalwabbit": lambda _rows, folder: peers.vowpal_wabbit(table.read(folder))}
    return Job(name, usual, ours, peers=rivals, write=table.write, small=small)


CAUSAL = partial(forest, "CausalForest", ["treatment"])
GRF = {"Rscript grf": partial(peers.grf, "causal_forest(x, y, w")}
JOBS = [
    learn("learn", 10_000, LOG),
    learn("learn, 2 actions and 3 features", 10_000, log_of(2, 3)),
    learn("learn, 1000 actions", 10_000, log_of(1000, 10), small=2_000),
    learn("learn, 200 features", 2_000, log_of(4, 200)),
    learn("learn, text ids", 10_000, Table("ids", with_text_ids)),
    learn("learn linear", 100_000, LOG, "linear", obp=True),
    learn("learn linear, 1000 actions", 10_000, log_of(1000, 10), "linear", obp=True, small=4_000),
    learn("learn softmax", 20_000, LOG, "softmax"),
    learn("learn logistic", 20_000, LOG, "logistic", obp=True),
    learn("learn boosting", 2_000, LOG, "boosting"),
    job("doubly_robust_scores", 100_000, LOG, scoring),
    on_scores("PolicyTree", 2_000, "tree", split_penalty=0),
    on_scores(
        "PolicyTree, depth 1", 20_000, "tree", {"econml": peers.stump}, max_depth=1, split_penalty=0
    ),
    on_scores("RidgePolicy", 100_000, "linear", {"obp": partial(peers.obp_learner, "linear")}),
    on_scores("SoftmaxPolicy", 20_000, "softmax"),
    job("CausalForest", 2_000, TRIAL, CAUSAL, GRF | {"econml": peers.causal_forest}),
    job("CausalForest, 3 features", 2_000, NARROW, CAUSAL, GRF),
    job("CausalForest, 200 features", 2_000, WIDE, CAUSAL, GRF),
    job(
        "RegressionForest",
        2_000,
        TRIAL,
        partial(forest, "RegressionForest", []),
        {"Rscript grf": partial(peers.grf, "regression_forest(x, y")},
    ),
    job(
        "InstrumentalForest",
        2_000,
        TRIAL,
        partial(forest, "InstrumentalForest", ["treatment", "instrument"]),
        {"Rscript grf": partial(peers.grf, "instrumental_forest(x, y, w, z")},
    ),
    job(
        "LocalLinearForest",
        2_000,
        TRIAL,
        partial(forest, "LocalLinearForest", []),
        {
            "Rscript grf": partial(
                peers.grf,
                "ll_regression_forest(x, y",
                more=", linear.correction.variables = 1:5, ll.lambda = 0.02",
            )
        },
    ),
    *(
        job(
            name,
            1_000,
            TRIAL,
            partial(meta_learner, name),
            {} if name == "ULearner" else {"econml": partial(peers.meta_learner, name)},
        )
        for name in ("SLearner", "TLearner", "XLearner", "ULearner", "RLearner", "DRLearner")
    ),
    job("for_whom", 1_000, TRIAL, for_whom),
    serving("Recorder, a tree", 2_000, LOG, "PolicyTree"),
    serving("Recorder, linear", 2_000, LOG, "RidgePolicy"),
    serving("Recorder, 200 features", 1_000, log_of(4, 200), "RidgePolicy"),
    serving("Recorder, 1000 actions", 1_000, log_of(1000, 10), "RidgePolicy", small=1_000),
]

"""Other tools' learners. Each takes the table."""

import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .causal_tables import features
from .jobs import Reported

TREES = 100
POINTS = 1_000  # that get an interval
GRF = f"""
table <- read.csv("table.csv")
x <- as.matrix(table[, grep("^x", names(table))])
y <- table$outcome; w <- table$treatment; z <- table$instrument
library(grf)
spent <- system.time(predict(
  %s, num.trees = {TREES}, num.threads = 1),
  x[1:min({POINTS}, nrow(x)), ], estimate.variance = TRUE, num.threads = 1%s
))
cat(spent[[1]] + spent[[2]])
"""


def grf(call, table, more=""):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False, float_format="%.6g")
        Path(folder, "peer.R").write_text(GRF % (call, more))
        return Reported(subprocess.check_output(["Rscript", "peer.R"], cwd=folder).decode())


def causal_forest(table):
    from econml.dml import CausalForestDML
    from econml.grf import RegressionForest

    x, helper = features(table), RegressionForest(48, n_jobs=1)
    forest = CausalForestDML(model_y=helper, model_t=helper, n_estimators=TREES, n_jobs=1)
    return forest.fit(table["outcome"], table["treatment"], X=x).effect_interval(x[:POINTS])


def meta_learner(name, table):
    """On EconML's honest forests, as ours are on ours."""
    from econml import dml, dr, metalearners
    from econml.grf import RegressionForest
    from sklearn.linear_model import LogisticRegression

    class Forest(RegressionForest):
        def predict(self, x):
            return super().predict(x).ravel()

    x, forest, chance = features(table), Forest(TREES, n_jobs=1), LogisticRegression()
    learner = {
        "SLearner": metalearners.SLearner(overall_model=forest),
        "TLearner": metalearners.TLearner(models=forest),
        "XLearner": metalearners.XLearner(models=forest, propensity_model=chance),
        "RLearner": dml.NonParamDML(model_y=forest, model_t=forest, model_final=forest, cv=5),
        "DRLearner": dr.DRLearner(
            model_propensity=chance, model_regression=forest, model_final=forest, cv=5
        ),
    }[name]
    return learner.fit(table["outcome"].values, table["treatment"].values, X=x).effect(x)


def stump(table):
    """EconML's trees are greedy, so only at depth 1 do they solve the same problem."""
    from econml.policy import PolicyTree

    return PolicyTree(max_depth=1, honest=False).fit(features(table), scores(table))


def scores(table):
    taken = table[["action"]].to_numpy() == np.arange(table["action"].max() + 1)
    return taken * (table["reward"] / table["propensity"]).to_numpy()[:, None]


def obp_learner(kind, table):
    from obp import policy
    from sklearn.linear_model import LogisticRegression, Ridge

    actions = int(table["action"].max()) + 1
    learner = policy.QLearner(actions, base_model=Ridge())
    if kind == "logistic":
        learner = policy.IPWLearner(actions, base_classifier=LogisticRegression())
    learner.fit(features(table), *(table[n].values for n in ("action", "reward", "propensity")))
    return learner


def obp(kind, table):
    """Learn on the first half, and judge on the second by a doubly robust interval."""
    from obp.ope import DoublyRobust, RegressionModel
    from sklearn.linear_model import Ridge

    learner, held = obp_learner(kind, table[: len(table) // 2]), table[len(table) // 2 :]
    x, action, reward = features(held), held["action"].values, held["reward"].values
    model = RegressionModel(Ridge(), learner.n_actions)
    return DoublyRobust().estimate_interval(
        reward=reward,
        action=action,
        pscore=held["propensity"].values,
        action_dist=learner.predict(x),
        estimated_rewards_by_reg_model=model.fit_predict(x, action, reward, n_folds=3),
        n_bootstrap_samples=100,
    )


def vowpal_wabbit(table):
    """Its probabilities from a linear model, then a draw and a line in a log."""
    from vowpalwabbit import Workspace

    actions = range(table["action"].max() + 1)
    model = Workspace(f"--cb_explore {len(actions)} --quiet")
    contexts = table.filter(regex=r"^x\d+$").to_dict("records")

    def line(context):
        return "| " + " ".join(f"{name}:{value}" for name, value in context.items())

    def serve():
        with tempfile.TemporaryFile(buffering=0) as log:
            for text in map(line, contexts):
                chances = model.predict(text)
                (action,) = random.choices(actions, chances)
                log.write(f"{action + 1}:0:{chances[action]} {text}\n".encode())

    model.learn("1:1:0.5 " + line(contexts[0]))
    return serve

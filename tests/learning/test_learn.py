import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import check_grad
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import banditlab as bl
from banditlab.estimators.ridge import RidgeModel
from banditlab.learning import SoftmaxPolicy, doubly_robust_scores
from banditlab.learning.scoring import Scoring

ACTIONS = np.array(["call", "mail", "no mail"])
CONTEXT = "'context=[age,land]'"


def means_of(table):
    young, french = table["age"] < 40, table["land"] == "FR"
    return np.column_stack([0.2 + 0.4 * ~young * french, 0.2 + 0.4 * young, [0.35] * len(table)])


def logged(rows, seed, noise=False):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"age": rng.integers(18, 62, rows), "land": rng.choice(["DE", "FR"], rows)}
    )
    chances = np.array([0.2, 0.3, 0.5])
    taken = rng.choice(3, rows, p=chances)
    clicks = rng.random(rows) < (0.3 if noise else means_of(table)[np.arange(rows), taken])
    return table.assign(action=ACTIONS[taken], propensity=chances[taken], reward=clicks.astype(int))


def as_log(table, **options):
    return bl.read_log(table, context=["age", "land"], **options)


def true_value(policy):
    table = logged(20_000, 999)
    return (policy.probabilities(table) * means_of(table)).sum(axis=1).mean()


@pytest.mark.parametrize(
    "learner",
    [
        "tree",
        "linear",
        "softmax",
        LinearRegression(),
        LogisticRegression(),
        KNeighborsClassifier(80),
    ],
    ids=str,
)
def test_each_learner_improves_and_is_judged_fairly(learner):
    result = bl.learn(as_log(logged(4000, 0)), learner, for_whom=False)
    truth, headline = true_value(result.policy), result.evaluation.estimates.loc["headline"]
    assert result.verdict == "better" and result.evaluation.warnings == []
    assert truth > 0.48  # the logger earns 0.36, the best single action 0.40, the best policy 0.54
    assert abs(headline["value"] - truth) < 3 * headline["std_error"]


def test_noise_is_seldom_better():
    overfit = bl.learning.PolicyTree(2)
    logs = (as_log(logged(400, seed, noise=True)) for seed in range(100))
    assert sum(bl.learn(log, overfit, for_whom=False).verdict == "better" for log in logs) <= 5


@pytest.mark.parametrize("estimate", [False, True])
def test_held_out_rows_have_no_say_in_the_policy(estimate):
    table = logged(600, 0).assign(time=np.arange(600))
    changed = table.assign(
        reward=np.where(table["time"] < 300, table["reward"], 1 - table["reward"])
    )
    options = {"for_whom": False, "estimate_propensity": estimate}
    first, second = (bl.learn(as_log(t), "linear", **options) for t in (table, changed))
    assert first.policy.slopes == second.policy.slopes and first.evaluation.rows == 300


def test_wrong_propensities_give_neither_a_verdict_nor_effects():
    result = bl.learn(as_log(logged(2000, 0).assign(propensity=0.9)), "linear")
    assert result.verdict == "cannot_tell" and result.heterogeneity is None


def test_our_forest_can_be_the_reward_model():
    options = {"reward_model": bl.learning.RegressionForest(8), "for_whom": False}
    assert true_value(bl.learn(as_log(logged(3000, 0)), "linear", **options).policy) > 0.48


def test_scores_are_doubly_robust():
    table = logged(50, 0)
    predicted, taken = means_of(table), table["action"].to_numpy()[:, None] == ACTIONS
    by_hand = (
        predicted + taken * (table[["reward"]].values - predicted) / table[["propensity"]].values
    )
    assert doubly_robust_scores(as_log(table), predicted).to_numpy() == pytest.approx(by_hand)


def test_costs_change_the_policy_and_the_verdict():
    table = logged(4000, 0).assign(time=np.arange(4000))
    result = bl.learn(as_log(table), action_costs={"mail": 0.5}, for_whom=False)
    assert result.shares["mail"] == 0
    net = table["reward"] - 0.5 * (table["action"] == "mail")
    assert result.evaluation.logged_value == pytest.approx(net[2000:].mean())


@pytest.mark.parametrize("learner", ["tree", "linear", "softmax", LogisticRegression()], ids=str)
def test_only_eligible_and_supported_actions_are_played(learner):
    rng = np.random.default_rng(0)
    x, offered = rng.normal(size=(3000, 1)), np.ones((3000, 4), bool)
    offered[:, 0] = rng.random(3000) < 0.5
    chances = offered * [1.0, 1, 1, 0]
    chances /= chances.sum(axis=1, keepdims=True)
    taken = (rng.random((3000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    reward = rng.random(3000) < np.array([0.8, 0.2, 0.5])[taken]
    log = bl.Log(
        action=taken, reward=reward, context=x, eligible=offered, logging_probabilities=chances
    )
    result = bl.learn(log, learner, for_whom=False)
    assert list(result.shares) == pytest.approx([0.5, 0, 0.5, 0], abs=0.05)
    assert result.verdict == "better"


def test_the_softmax_gradient_and_its_caution():
    rng = np.random.default_rng(0)
    chances = np.tile([0.495, 0.495, 0.01], (2000, 1))
    taken, x = rng.choice(3, 2000, p=chances[0]), rng.normal(size=(2000, 2))
    reward = rng.normal(size=2000) + 0.3 * (taken == 2)
    log = bl.Log(action=taken, reward=reward, context=x, logging_probabilities=chances)
    lesson = Scoring(log, "ridge", 0).lesson()
    loss = SoftmaxPolicy().objective(x, lesson)
    assert check_grad(lambda f: loss(f)[0], lambda f: loss(f)[1], rng.normal(size=6)) < 1e-6
    bold, wary = (SoftmaxPolicy(p).policy_for(lesson).probabilities(x)[:, 2].mean() for p in (0, 2))
    assert wary < bold / 2


def test_cross_validation_picks_among_learners():
    result = bl.learn(as_log(logged(4000, 0)), {"flat": bl.learning.PolicyTree(0), "deep": "tree"})
    assert result.learner == "deep" and list(result.learners.index) == ["flat", "deep"]


def test_from_a_file_to_a_policy_that_evaluate_takes(cli):
    logged(6000, 0).assign(time=np.arange(6000)).to_csv("old.csv", index=False)
    logged(6000, 1).to_csv("new.csv", index=False)
    done = cli(f"learn log=old.csv {CONTEXT} 'for_whom=[mail,no mail]' out=learned")
    assert done.stdout.startswith("Better") and "age <= 39" in done.stdout
    learned = json.loads(Path("learned/result.json").read_text())
    assert learned["for_whom"]["varies"] and learned["rows"] == 3000
    assert {"tree.png", "for_whom.png", "rules.csv"} <= {p.name for p in Path("learned").iterdir()}

    def judged(arguments):
        assert not cli(f"evaluate {arguments} target.model=learned/policy.json out=e").failure
        return json.loads(Path("e/result.json").read_text())["targets"]["policy"]

    assert "learned from rows of this log" in judged("log=old.csv")["blocked_by"]
    later = judged(f"log=old.csv {CONTEXT} trained_until=2999")
    assert later["value"] == learned["targets"]["tree"]["value"] and later["verdict"] == "better"
    assert judged("log=new.csv")["verdict"] == "better"


def test_sweeps_and_python_keep_their_policies(cli):
    logged(600, 0).to_csv("log.csv", index=False)
    swept = cli(f"learn -m log=log.csv {CONTEXT} learner=linear,tree for_whom=false out=sweep")
    assert swept.failure is None and len(list(Path("sweep").rglob("policy.json"))) == 2
    bl.save(result := bl.learn(as_log("log.csv"), "linear", for_whom=False), "saved")
    assert cli("report saved").failure is None
    assert bl.serving.load_policy("saved/policy.json") == result.policy


def test_the_table_of_predictions_equals_those_made_action_by_action(monkeypatch):
    log = as_log(logged(500, 0))
    whole = bl.learning.doubly_robust_scores(log)
    monkeypatch.setattr(RidgeModel, "table", lambda *_: None)
    assert whole.to_numpy() == pytest.approx(bl.learning.doubly_robust_scores(log).to_numpy())


def test_a_scikit_learn_policy_from_the_command_line(cli):
    logged(3000, 0).to_csv("old.csv", index=False)
    options = "learner=logistic learner.max_iter=200 'action_costs={no mail:0.01}' for_whom=false"
    assert "no mail: 0.01" in cli(f"learn log=old.csv {CONTEXT} {options} out=o").stdout
    saved = bl.estimators.TargetModel("o/policy.joblib")
    assert bl.evaluate(as_log(logged(3000, 1)), saved).verdict == "better"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs context"),
        (f"{CONTEXT} learner=tre", "Did you mean 'tree'"),
        (f"{CONTEXT} learner.depth=1", "Did you mean 'max_depth'"),
        (f"{CONTEXT} learner.max_depth=-1", "max_depth must be"),
        (f"{CONTEXT} 'action_costs=[mial:1]'", "Did you mean 'mail'"),
        (f"{CONTEXT} action_costs=mail", "ACTION:COST"),
        (f"{CONTEXT} for_whom=mail", "two of the actions"),
        (f"{CONTEXT} propensity=false", "no propensities"),
        (f"{CONTEXT} train_share=0.05", "at least 20 training rows"),
    ],
)
def test_bad_input(cli, arguments, message):
    logged(100, 0).to_csv("log.csv", index=False)
    assert message in cli(f"learn log=log.csv {arguments}").failure

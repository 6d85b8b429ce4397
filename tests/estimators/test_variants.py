"""The estimators beyond the classic four: against peers, formulas written out, and known truth."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import banditlab as bl
from banditlab.cli.building import build, labelled
from banditlab.cli.presets import SHIPPED, read_yaml
from banditlab.core import arrays
from banditlab.estimators.catalogue import CATALOGUE, GENERAL
from made_up import shop

E = bl.estimators
SHRINKING = {
    "clipped_ips": E.ClippedIPS,
    "clipped_dr": E.ClippedDR,
    "switch_dr": E.SwitchDR,
    "dros": E.ShrinkageDR,
    "subgaussian_ips": E.SubgaussianIPS,
    "subgaussian_dr": E.SubgaussianDR,
}


def case(rows=400, actions=6, seed=0, **roles):
    rng = np.random.default_rng(seed)
    logger, target = rng.dirichlet(np.ones(actions), (2, rows))
    action = (logger.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
    predictions = rng.random((rows, actions))
    reward = predictions[np.arange(rows), action] + rng.normal(size=rows)
    context = rng.normal(size=(rows, 2))
    log = bl.Log(
        action=action, reward=reward, logging_probabilities=logger, context=context, **roles
    )
    return log, target, predictions


def parts(log, target, predictions):
    chosen = np.arange(len(log)), log.action.codes
    weight, residual = target[chosen] / log.propensity, log.reward - predictions[chosen]
    return weight, log.reward, residual, (target * predictions).sum(axis=1)


def value(estimator, log, target, predictions):
    return bl.estimate(log, target, reward_model=predictions, estimators=estimator).item()


def biased(study):
    curves = study.curves.set_index("estimator")
    return set(curves.index[curves["bias"].abs() > 3.5 * curves["bias_std_error"]])


def test_fixed_settings_match_the_peers(shared):
    reference = json.loads((shared / "reference/ope.json").read_text())["estimates"]
    estimators = [E.SNDR()] + [
        SHRINKING[key.partition("[")[0]](entry["params"]["L"], label=key)
        for key, entry in reference.items()
        if "L" in entry["params"]
    ]
    log = bl.read_log(shared / "reference/ope_fixture.csv.gz")
    found = bl.estimate(log, reward_model="qhat_*", estimators=estimators).to_dict()
    assert len(found) == 25
    assert found == pytest.approx({key: reference[key]["value"] for key in found}, abs=1e-9)


def test_each_formula_written_out():
    given = case()
    w, r, e, d = parts(*given)
    slope = np.cov(w * r, w)[0, 1] / w.var(ddof=1)
    expected = {
        E.ClippedIPS(threshold=2): np.minimum(w, 2) * r,
        E.ClippedDR(threshold=2): d + np.minimum(w, 2) * e,
        E.SwitchDR(threshold=2): np.where(w <= 2, d + w * e, d),
        E.ShrinkageDR(shrinkage=3): d + 3 * w / (w**2 + 3) * e,
        E.ShrinkageDR(shrinkage=0): d,
        E.SubgaussianIPS(mixing=0.2): r / (0.8 / w + 0.2),
        E.SubgaussianDR(mixing=0.2): d + e / (0.8 / w + 0.2),
        E.SNDR(): d + w * e / w.mean(),
        E.OptimalBaselineIPS(): w * r - slope * (w - 1),
        E.PlainAverage(): np.average(r, weights=w * given[0].propensity),
    }
    for estimator, scores in expected.items():
        assert value(estimator, *given) == pytest.approx(np.mean(scores)), estimator


@pytest.mark.parametrize("seed", range(4))
def test_tuning_finds_what_trying_every_threshold_does(seed):
    log, target, predictions = case(seed=seed)
    predictions = predictions - seed / 2
    w, _, e, d = parts(log, target, predictions)

    def error(threshold):
        cut = w * e * (w > threshold)
        return max(cut.sum() ** 2 - cut @ cut, 0) + len(w) * np.var(d + w * e - cut)

    result = bl.evaluate(log, target, reward_model=predictions, estimators="switch_dr")
    least = min(map(error, 2 ** (np.arange(100) / 4)))
    assert error(result.leader.tuned["switch_dr"]["threshold"]) == pytest.approx(least)


def test_tuning_never_claims_less_error_than_the_whole_weights_have():
    log, target, predictions = case()
    estimators = ["dr", "shrinkage_dr", E.ShrinkageDR(1, label="fixed")]
    found = bl.evaluate(log, target, reward_model=predictions, estimators=estimators).estimates
    assert found.loc["shrinkage_dr", "value"] != found.loc["dr", "value"]
    assert found.loc["shrinkage_dr", "std_error"] == found.loc["dr", "std_error"]
    assert found.loc["fixed", "std_error"] < found.loc["dr", "std_error"] / 2


def test_with_rows_enough_tuning_leaves_the_bias_of_a_wrong_model_out():
    table = shop(30_000)
    log, wrong = bl.read_log(table), np.zeros((len(table), 3))
    found = bl.estimate(
        log, table["best"], reward_model=wrong, estimators=[c() for c in SHRINKING.values()]
    )
    assert found.to_numpy() == pytest.approx(0.6, abs=0.02)


def test_every_estimator_has_its_file_and_only_its_own_setting():
    for name, estimator in CATALOGUE.items():
        node = read_yaml(SHIPPED / "estimators" / f"{name}.yaml")
        assert labelled(build(node, name, E.Estimator), name) == estimator
    with pytest.raises(bl.InputError, match="banditlab slates"):
        bl.estimate(*case()[:2], estimators="cascade_dr")


def test_chunks_change_no_answer(monkeypatch):
    log, target, _ = case(logger_id=np.arange(400) % 2, action_features=np.arange(6)[:, None] % 2)
    estimators = [*GENERAL, "adaptive_dr", "off_cem", "variance_weighted_dr"]
    monkeypatch.setattr("banditlab.estimators.folds.chunks", lambda rows: [slice(0, rows)])
    whole = bl.estimate(log, target, estimators=estimators)
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 64)
    pd.testing.assert_series_equal(bl.estimate(log, target, estimators=estimators), whole)


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_tiny_and_constant_logs_give_an_answer_or_none(rows):
    log = bl.Log(
        action=np.zeros(rows, int),
        reward=np.ones(rows),
        propensity=np.full(rows, 0.5),
        actions=2,
        logger_id=np.zeros(rows),
    )
    estimators = [*GENERAL, "adaptive_dr", "variance_weighted_ips"]
    result = bl.evaluate(
        log, "uniform", estimators=estimators, intervals="bootstrap", quantiles=0.5, sequence=True
    )
    assert result.estimates.loc[["sndr", "adaptive_dr"], "value"].tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("model", ["ridge", LinearRegression()])
def test_mrdr_is_less_noisy_than_dr_when_the_model_cannot_fit_every_row(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    chance = np.where(x > 1, 0.03, 0.9)
    action = (rng.random(4000) < chance).astype(int)
    reward = action * 4 * np.maximum(x - 0.5, 0) + rng.normal(0, 0.1, 4000)
    log = bl.Log(
        action=action,
        reward=reward,
        context=x[:, None],
        logging_probabilities=np.c_[1 - chance, chance],
    )
    found = bl.evaluate(log, {1: 1}, estimators=["dr", "mrdr"], reward_model=model).estimates
    assert found.loc["mrdr", "std_error"] < 0.7 * found.loc["dr", "std_error"]
    assert abs(found.loc["mrdr", "value"] - 0.7912) < 3.5 * found.loc["mrdr", "std_error"]


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_classifier_weights_ignore_wrong_propensities(classifier):
    table = shop(6000).assign(propensity=lambda t: np.where(t["action"] == "hat", 0.1, 0.45))
    table["reward"] += table["action"] == "hat"
    log = bl.read_log(table, context=["age"])
    found = bl.estimate(log, table["best"], estimators=["snips", E.ClassifierIPS(classifier)])
    assert found["classifier_ips"] == pytest.approx(1.1, abs=0.04)
    assert found["snips"] > 1.3


def test_marginal_weights_are_the_ratio_of_the_groups_probabilities():
    kinds = np.array(["a", "a", "b", "b", "b", "c"])
    log, target, predictions = case(action_features=pd.DataFrame({"kind": kinds}))
    _, r, e, d = parts(log, target, predictions)
    w = np.array(
        [
            target[row, kinds == kinds[a]].sum()
            / log.logging_probabilities[row, kinds == kinds[a]].sum()
            for row, a in enumerate(log.action.codes)
        ]
    )
    assert value(E.MarginalIPS(), log, target, predictions) == pytest.approx(np.mean(w * r))
    assert value(E.MarginalSNIPS(), log, target, predictions) == pytest.approx(w @ r / w.sum())
    assert value(E.OffCEM(clusters=3), log, target, predictions) == pytest.approx(
        np.mean(d + w * e)
    )
    table = log.to_frame().assign(shown=kinds[log.action.codes])
    from_column = bl.estimate(bl.read_log(table), target, estimators=E.MarginalIPS("shown"))
    assert from_column.item() == pytest.approx(np.mean(w * r))


def test_k_means_groups_actions_with_near_features():
    log, target, predictions = case(action_features=np.array([[0, 0.1, 0.2, 9, 9.1, 9.2]]).T)
    exact = log.replace(action_features=np.array([[0, 0, 0, 1, 1, 1]]).T)
    grouped = value(E.MarginalIPS(clusters=2), log, target, predictions)
    assert grouped == pytest.approx(value(E.MarginalIPS(), exact, target, predictions))


@pytest.mark.parametrize(("own_effect", "expected"), [(0, set()), (1, {"marginal_ips"})])
def test_marginal_ips_needs_no_direct_effect_and_offcem_a_right_model(own_effect, expected):
    world = bl.environments.Clustered(actions=12, clusters=3, own_effect=own_effect)
    options = {"rows": 300, "replications": 60, "reward_model": "truth"}
    policies = bl.policies.EpsilonGreedy(1.0), bl.policies.LinUCB()
    study = bl.study(world, *policies, estimators=["marginal_ips", "off_cem"], **options)
    assert biased(study) == expected


def test_several_loggers_are_unbiased_and_beat_pooling():
    loggers = [bl.policies.EpsilonGreedy(0.05, label="timid"), bl.policies.EpsilonGreedy(1.0)]
    names = [
        "ips",
        "balanced_ips",
        "variance_weighted_ips",
        "balanced_dr",
        "variance_weighted_dr",
        "mrdr",
    ]
    options = {"rows": 600, "replications": 100, "logger_training": 3}
    world = bl.environments.Linear(actions=3, features=2)
    study = bl.study(world, loggers, bl.policies.LinUCB(), estimators=names, **options)
    rmse = study.curves.set_index("estimator")["rmse"]
    assert biased(study) == set()
    assert max(rmse["balanced_ips"], rmse["variance_weighted_ips"]) < rmse["ips"]


def test_balanced_weights_by_hand():
    table = pd.DataFrame(
        {
            "action": [0, 1, 0, 1],
            "reward": [1, 2, 3, 4],
            "logger_id": ["a", "a", "a", "b"],
            "propensity": [0.8, 0.2, 0.8, 0.6],
            "propensity_a": [0.8, 0.2, 0.8, 0.2],
            "propensity_b": [0.4, 0.6, 0.4, 0.6],
            "mixed": [0.7, 0.3, 0.7, 0.3],
        }
    )
    estimators = [E.BalancedIPS(), E.BalancedIPS("mixed", label="given")]
    found = bl.estimate(bl.read_log(table), "uniform", estimators=estimators)
    assert found.tolist() == pytest.approx([(4 / 0.7 + 6 / 0.3) / 8] * 2)
    for wrong, named in [(0.1, "own logger in 1 row"), ([1.2, -0.1, 0.4, 0.6], "ity in 2 rows")]:
        with pytest.raises(bl.InputError, match=named):
            bl.estimate(
                bl.read_log(table.assign(propensity_b=wrong)), "uniform", estimators=estimators
            )


@pytest.mark.parametrize(
    ("estimator", "roles", "named"),
    [
        ("balanced_ips", {}, "logger_id="),
        ("balanced_dr", {"logger_id": np.zeros(400, int)}, "propensity_0"),
        ("marginal_ips", {}, "action_features="),
        ("off_cem", {"action_features": np.eye(6)}, "clusters="),
        (E.OffCEM("colour"), {}, "'colour'"),
        ("mrdr", {}, "given predictions"),
    ],
)
def test_what_an_estimator_lacks_is_named(estimator, roles, named):
    with pytest.raises(bl.InputError, match=named):
        value(estimator, *case(**roles))


def test_marginal_weights_need_the_whole_logger_unless_it_is_uniform():
    log, target, predictions = case(action_features=np.arange(6)[:, None] % 2)
    with pytest.raises(bl.InputError, match="logging_<action>"):
        value("off_cem", log.replace(logging_probabilities=None), target, predictions)
    even = log.replace(propensity=None, logging_probabilities=np.full((400, 6), 1 / 6))
    assert value(
        "off_cem", even.replace(logging_probabilities=None), target, predictions
    ) == pytest.approx(value("off_cem", even, target, predictions))


def test_shrinkers_cover_where_the_heavy_rows_seldom_come():
    """The target plays action 1. Where that pays most, the logger all but never does."""
    rng, hits = np.random.default_rng(0), []
    estimators = ["dr", "clipped_ips", "shrinkage_dr", E.SwitchDR(threshold=5)]
    for _ in range(30):
        is_blind = rng.random(500) < 0.3
        chance = np.where(is_blind, 0.003, 0.5)
        action = (rng.random(500) < chance).astype(int)
        reward = rng.random(500) < np.where(is_blind & (action == 1), 0.9, 0.2)
        log = bl.Log(action=action, reward=reward, logging_probabilities=np.c_[1 - chance, chance])
        found = bl.evaluate(log, {1: 1}, estimators=estimators, intervals="normal").estimates
        hits.append((found["value_low"] < 0.41) & (found["value_high"] > 0.41))
    coverage = pd.DataFrame(hits).mean()
    assert coverage["dr"] < 0.6
    assert coverage.drop("dr").min() >= 0.95 - 3 * 0.04

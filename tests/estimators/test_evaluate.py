import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import banditlab as bl
from banditlab.core import arrays
from banditlab.estimators import TargetColumn, TargetFile, TargetModel
from made_up import ITEMS, shop


def numbers(result):
    return [*result.interval, *result.lift_interval, *result.estimates["value"]]


def test_estimators_match_a_loop_over_rows():
    rng = np.random.default_rng(0)
    logging, target = rng.dirichlet([3] * 4, (2, 300))
    action = np.array([rng.choice(4, p=row) for row in logging])
    reward, model, user = (
        rng.normal(size=300),
        rng.normal(size=(300, 4)),
        rng.integers(40, size=300),
    )
    ips, dr, weights = [], [], []
    for row in range(300):
        weights.append(target[row, action[row]] / logging[row, action[row]])
        ips.append(weights[-1] * reward[row])
        dr.append(target[row] @ model[row] + weights[-1] * (reward[row] - model[row, action[row]]))
    by_user = pd.Series(dr - np.mean(dr)).groupby(user).sum()

    log = bl.Log(action=action, reward=reward, logging_probabilities=logging, user_id=user)
    result = bl.evaluate(log, target, reward_model=model)

    expected = [np.mean(ips), sum(ips) / sum(weights), (target * model).sum() / 300, np.mean(dr)]
    assert result.estimates["value"].tolist()[1:] == pytest.approx(expected, abs=1e-12)
    assert bl.estimate(log, target, reward_model=model).tolist() == pytest.approx(expected)
    assert result.estimates.loc["dr", "std_error"] == pytest.approx(by_user.std() * 40**0.5 / 300)
    assert np.isnan(result.estimates.loc["dm", "std_error"])
    assert result.lift == pytest.approx(result.value - result.logged_value)


def test_snips_has_no_error_when_every_reward_is_one():
    result = bl.evaluate(bl.read_log(shop().assign(reward=1)), "best")
    assert result.estimates.loc["snips"].tolist() == pytest.approx([1, 0], abs=1e-12)
    assert 0.99 < result.interval[0] < result.interval[1] == 1


def test_verdicts_and_the_choice_among_several():
    log = bl.read_log(shop(), context=["age"])
    alone = bl.evaluate(log, "best")
    same = {"hat": 0.5, "mug": 0.25, "pen": 0.25}
    several = bl.evaluate(log, {"same": same, "best": "best", "worst": "worst"})
    assert several.summary["verdict"].tolist() == ["cannot_tell", "better", "worse"]
    assert (several.leader.name, several.warnings) == ("best", [])
    assert several.interval[0] < alone.interval[0] < 0.6 < alone.interval[1] < several.interval[1]
    assert several.targets["same"].lift == pytest.approx(0, abs=1e-9)
    assert np.ptp(several.targets["same"].lift_interval) < 0.002


def test_every_way_to_state_a_target_agrees(tmp_path):
    table = shop(800)
    one_hot = pd.DataFrame({item: table["best"] == item for item in ITEMS[::-1]}).astype(float)
    log = bl.read_log(table.join(one_hot.add_prefix("target_")), context=["age"])
    shuffled = table.sample(frac=1, random_state=0)[["event_id", "best"]]
    shuffled.rename(columns={"best": "target_action"}).to_csv(tmp_path / "new.csv", index=False)
    ages = pd.DataFrame({"age": [39.9, 40.0]})
    model = DecisionTreeClassifier().fit(ages, ["hat", "pen"])
    joblib.dump(model, tmp_path / "model.joblib")
    expected = numbers(bl.evaluate(log, TargetColumn("best")))
    for target in [
        None,
        table["best"],
        list(table["best"]),
        one_hot,
        one_hot[ITEMS].to_numpy(),
        one_hot.assign(event_id=table["event_id"]).iloc[::-1],
        TargetFile(tmp_path / "new.csv"),
        model,
        TargetModel(tmp_path / "model.joblib", probabilities=True),
    ]:
        assert numbers(bl.evaluate(log, target)) == pytest.approx(expected, abs=1e-7)


def test_relabelling_actions_and_users_changes_nothing():
    table = shop().assign(user_id=np.arange(3000) % 300)
    renamed = table.replace({"hat": "z", "mug": "007", "pen": "7"})
    renamed["user_id"] = "u" + (299 - table["user_id"]).astype(str)
    first, second = (bl.evaluate(bl.read_log(t, context=["age"]), "best") for t in (table, renamed))
    assert numbers(first) == pytest.approx(numbers(second), abs=1e-7)


def test_chunks_and_files_on_disk_change_nothing(monkeypatch):
    table = shop().assign(user_id=np.arange(3000) % 300)
    model = np.random.default_rng(0).random((3000, 3))
    whole = bl.evaluate(bl.read_log(table), "best", reward_model=model, segments="country")
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 128)
    monkeypatch.setattr(arrays, "LARGEST_IN_MEMORY", 1000)
    parts = bl.evaluate(bl.read_log(table), "best", reward_model=model, segments="country")
    assert numbers(parts) == pytest.approx(numbers(whole), abs=1e-7)
    pd.testing.assert_frame_equal(parts.segments, whole.segments, atol=1e-6)


def subsampled(seed):
    table = shop(1500, seed).query("reward == 1 or index % 5 == 0").drop(columns="event_id")
    return table.assign(row_weight=5 - 4 * table["reward"])


def test_a_row_weight_counts_as_that_many_rows():
    table = subsampled(0)
    copies = table.loc[table.index.repeat(table["row_weight"])].drop(columns="row_weight")
    weighted, copied = (bl.evaluate(bl.read_log(t), "best") for t in (table, copies))
    assert weighted.logged_value == pytest.approx(copied.logged_value)
    assert weighted.estimates["value"]["snips"] == pytest.approx(copied.estimates["value"]["snips"])


def test_intervals_cover_the_truth_on_a_subsampled_log():
    results = [bl.evaluate(bl.read_log(subsampled(seed)), "best") for seed in range(100)]
    assert sum(r.interval[0] < 0.6 < r.interval[1] for r in results) >= 89
    assert sum(r.lift_interval[0] < 0.25 < r.lift_interval[1] for r in results) >= 89


@pytest.mark.parametrize("known", ["the whole distribution", "certain rows", "nothing"])
def test_missing_support_gives_bounds_that_more_rows_do_not_close(known):
    rng, rows = np.random.default_rng(0), 40_000
    stuck = rng.random(rows) < 0.2
    logging = np.where(stuck[:, None] & (known != "nothing"), [1, 0, 0], [0.5, 0.5, 0])
    action = (rng.random(rows) < logging[:, 1]).astype(int)
    log = bl.Log(
        action=action,
        reward=rng.random(rows) < 0.5,
        propensity=logging[np.arange(rows), action],
        logging_probabilities=logging if known == "the whole distribution" else None,
    )
    result = bl.evaluate(log, np.where(stuck & (known == "nothing"), 2, 1))
    assert result.interval == pytest.approx((0.4, 0.6), abs=0.015)
    assert (result.verdict, result.leader.blocked_by) == ("cannot_tell", None)
    assert result.leader.rows_needed is None
    assert "more rows will not help" in result.warnings[0]


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_weights_that_do_not_average_one_block_a_verdict(factor):
    table = shop().assign(propensity=lambda t: t["propensity"] * factor)
    result = bl.evaluate(bl.read_log(table), "best", segments="country")
    assert {result.verdict, *result.segments["verdict"]} == {"cannot_tell"}
    assert "weights average" in result.warnings[0]


def test_rounded_propensities_neither_block_nor_invent_a_verdict():
    rng = np.random.default_rng(0)
    for propensity in (0.333, 0.334):
        log = bl.Log(
            action=rng.integers(3, size=50_000),
            reward=rng.random(50_000) < 0.3,
            propensity=[propensity] * 50_000,
        )
        result = bl.evaluate(log, "uniform")
        assert (result.verdict, result.warnings) == ("cannot_tell", [])


def test_the_rows_said_to_be_needed_reveal_that_lift():
    nearly = {"hat": 0.6, "mug": 0.15, "pen": 0.25}  # a lift of 0.02
    needed = bl.evaluate(bl.read_log(shop(200)), nearly, worthwhile_lift=0.02).leader.rows_needed
    verdicts = [bl.evaluate(bl.read_log(shop(needed, seed)), nearly).verdict for seed in range(60)]
    assert 0.65 <= verdicts.count("better") / 60 <= 0.97


@pytest.mark.parametrize("role", ["time", "user_id", None])
def test_a_fitted_policy_is_scored_only_on_rows_that_it_never_saw(role):
    rng, rows, lifts = np.random.default_rng(0), 400, []
    for _ in range(30):
        extra = {"time": rng.permutation(rows), "user_id": np.arange(rows) % 100, None: None}[role]
        log = bl.Log(
            action=rng.integers(2, size=rows),
            reward=rng.random(rows) < 0.3,
            propensity=np.full(rows, 0.5),
            context=rng.normal(size=(rows, 30)),
            **({role: extra} if role else {}),
        )
        result = bl.evaluate(log, bl.policies.LinUCB(alpha=0))
        assert (result.rows, result.rows_read) == (200, 400)
        if role == "time":
            assert result.logged_value == pytest.approx(log.reward[extra >= 200].mean())
        lifts.append(result.lift)
    # On its training rows the policy would show a lift of about 0.15 on this noise.
    assert abs(np.mean(lifts)) < 3 * np.std(lifts) / np.sqrt(30) < 0.03


def test_a_fitted_policy_finds_a_real_gain_and_needs_context():
    assert bl.evaluate(bl.read_log(shop(), context="age"), bl.policies.LinUCB()).verdict == "better"
    with pytest.raises(bl.InputError, match="context="):
        bl.evaluate(bl.read_log(shop()), bl.policies.LinUCB())


def test_an_outside_model_that_saw_the_log_is_caught_and_a_cut_off_mends_it():
    rng = np.random.default_rng(0).spawn(1)[0]  # not the stream that made the shop
    table = shop(6000).assign(
        reward=rng.random(6000) < 0.01, noise=rng.random(6000), time=range(6000)
    )
    log = bl.read_log(table, context=["age", "noise"])

    def fitted(rows):
        clicked = rows[rows["reward"]]
        return RandomForestClassifier(20, random_state=0).fit(
            clicked[["age", "noise"]], clicked["action"]
        )

    leaky = bl.evaluate(log, fitted(table))
    assert leaky.lift_interval[0] > 0
    assert leaky.verdict == "cannot_tell"
    as_column = bl.evaluate(log, fitted(table).predict(table[["age", "noise"]]))
    assert "trained_until=" in as_column.warnings[0]
    assert bl.evaluate(log, fitted(table), fitted_elsewhere=True).verdict == "better"
    honest = bl.evaluate(log, fitted(table[:3000]), trained_until=2999)
    assert (honest.rows, honest.verdict) == (3000, "cannot_tell")
    assert not any("fitted" in warning for warning in honest.warnings)


def test_propensities_are_estimated_on_request_only_and_undo_confounding():
    rng, rows = np.random.default_rng(0), 6000
    x = rng.normal(size=(rows, 2))
    keen = np.abs(x[:, 0]) > 0.7
    action = (
        rng.random(rows) < softmax(np.c_[np.zeros(rows), 3 * keen - 1.5], axis=1)[:, 1]
    ).astype(int)
    log = bl.Log(action=action, reward=rng.random(rows) < 0.2 + 0.5 * keen, context=x)
    with pytest.raises(bl.InputError, match="estimate_propensity=true"):
        bl.evaluate(log, {1: 1.0})
    result = bl.evaluate(log, {1: 1.0}, estimate_propensity=True)
    assert log.reward[action == 1].mean() > log.reward.mean() + 0.1
    assert result.lift_interval[0] < 0 < result.lift_interval[1] < 0.04
    assert result.estimated_propensities
    assert "estimated" in result.warnings[0]


def segmented(rng, favour, gains):
    rich = rng.random(30_000) < 0.3
    chance = np.where(rich, *favour)
    new = rng.random(30_000) < chance
    table = {
        "group": np.where(rich, "rich", "poor"),
        "action": np.where(new, "new", "old"),
        "propensity": np.where(new, chance, 1 - chance),
        "reward": rng.random(30_000) < np.where(rich, 0.7, 0.1) + new * np.where(rich, *gains),
    }
    return bl.evaluate(bl.read_log(pd.DataFrame(table)), {"new": 1}, segments="group")


def test_segments_point_out_a_group_that_goes_the_other_way():
    result = segmented(np.random.default_rng(0), favour=(0.5, 0.5), gains=(-0.1, 0.2))
    assert result.verdict == "better"
    assert result.segments["lift"].to_dict() == pytest.approx(
        {"poor": 0.1, "rich": -0.05}, abs=0.015
    )
    assert "worse where group is rich" in result.warnings[0]


def test_segments_point_out_simpsons_paradox():
    result = segmented(np.random.default_rng(0), favour=(0.1, 0.8), gains=(0.1, 0.1))
    assert result.segments["verdict"].tolist() == ["better", "better"]
    assert "Simpson" in result.warnings[0]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (np.full((10, 3), 1 / 3), {}, "shape"),
        (np.full((50, 3), np.nan), {}, "50 rows, first at row 1"),
        (np.tile([1.5, -0.5, 0], (50, 1)), {}, "holds -0.5"),
        ("bset", {}, "Did you mean 'best'"),
        ({"hat": 0.5}, {}, "sum 0.5"),
        ("best", {"reward_model": np.full((50, 3), np.nan)}, "NaN"),
        ("best", {"reward_model": "bosting"}, "Did you mean 'boosting'"),
        ("best", {"segments": "reward"}, "before the decision"),
        ("best", {"segmnets": "age"}, "Did you mean 'segments'"),
        ("best", {"estimators": ["ipss"]}, "Did you mean 'ips'"),
    ],
)
def test_bad_arguments_are_named(target, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.evaluate(bl.read_log(shop(50)), target, **options)


def test_the_estimate_leans_on_a_model_that_agrees_and_ignores_one_that_does_not():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(60):
        action = (rng.random(400) < 0.04).astype(int)
        log = bl.Log(
            action=action, reward=rng.normal(size=400), propensity=np.where(action, 0.04, 0.96)
        )
        results = [bl.evaluate(log, {1: 1}, reward_model=np.full((400, 2), q)) for q in (0, 50)]
        assert results[0].interval == pytest.approx(results[1].interval)
        errors.append([*(r.value for r in results), results[0].estimates.loc["snips", "value"]])
    right, wrong, snips = np.sqrt(np.mean(np.square(errors), axis=0))
    assert right < 0.6 * snips
    assert wrong == pytest.approx(snips, rel=0.05)


def test_the_estimate_does_not_lean_on_a_model_that_light_rows_show_to_be_off():
    rng, errors = np.random.default_rng(0), []
    for _ in range(40):
        chance = np.repeat([0.02, 0.9], 200)
        action = (rng.random(400) < chance).astype(int)
        log = bl.Log(
            action=action,
            reward=rng.normal(size=400),
            propensity=np.where(action, chance, 1 - chance),
        )
        result = bl.evaluate(log, {1: 1}, reward_model=np.full((400, 2), 0.7))
        errors.append(result.value - result.estimates.loc["snips", "value"])
    assert abs(np.mean(errors)) < 0.05

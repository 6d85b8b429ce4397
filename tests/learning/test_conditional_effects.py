import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import banditlab as bl
from banditlab.learning import BART, DRLearner, RLearner, SLearner, TLearner, ULearner, XLearner
from banditlab.learning.summaries import Scores

OLS = LinearRegression()


def trial(rows, seed, slope=2.0):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 3))
    w, effect = rng.random(rows) < 0.3 + 0.4 * x[:, 1], 1 + slope * x[:, 0]
    return x, 2 * x[:, 1] + w * effect + 0.5 * rng.normal(size=rows), w, effect


@pytest.mark.parametrize("kind", [SLearner, TLearner, XLearner, ULearner, RLearner, DRLearner])
def test_each_learner_finds_the_effect_with_its_default_models(kind):
    x, y, w, effect = trial(2000, 0)
    error = kind().fit(x, y, treatment=w).predict(x) - effect
    assert np.sqrt(np.mean(error**2)) < effect.std() / 2


def test_the_dr_learner_survives_a_useless_outcome_model():
    x, y, w, effect = trial(20_000, 0)
    robust = DRLearner(OLS, DummyRegressor(), LogisticRegression()).fit(x, y, treatment=w)
    assert abs(np.mean(robust.predict(x) - effect)) < 0.04
    assert np.mean(TLearner(DummyRegressor()).fit(x, y, treatment=w).predict(x) - effect) > 0.2


def test_a_model_without_weights_serves_the_r_learner():
    x, y, w, effect = trial(2000, 0)
    learner = RLearner(KNeighborsRegressor(100), OLS, OLS).fit(x, y, treatment=w)
    assert np.sqrt(np.mean((learner.predict(x) - effect) ** 2)) < effect.std() / 2


def test_bart():
    pytest.importorskip("stochtree", reason="needs the bart extra")
    x, y, w, effect = trial(1000, 0)
    learner = DRLearner(BART(trees=20, warm_start=5, draws=30), OLS, OLS)
    first, second = (learner.fit(x, y, treatment=w).predict(x) for _ in range(2))
    assert np.sqrt(np.mean((first - effect) ** 2)) < effect.std() / 2
    assert np.array_equal(first, second)


def test_hillstrom(case):
    data, expected = case("hillstrom_metalearners")
    data = data[data["segment"] != "Womens E-Mail"]
    table = data[["recency", "history", "mens", "womens", "newbie"]]
    given = {"treatment": data["segment"] == "Mens E-Mail", "folds": np.arange(len(data)) % 5}
    learners = {
        "S": SLearner(OLS),
        "T": TLearner(OLS),
        "X": XLearner(OLS),
        "R": RLearner(OLS, propensity_model=OLS),
        "DR": DRLearner(OLS, propensity_model=DummyClassifier(), pooled=True),
    }
    for name, learner in learners.items():
        known = 0.5 if name == "X" else None
        found = learner.fit(table, data["visit"], propensity=known, **given).predict(table)
        wanted = [expected[name]["mean"], expected[name]["sd_ddof0"], *expected[name]["first3"]]
        assert [found.mean(), found.std(), *found[:3]] == pytest.approx(wanted, rel=1e-6)


def test_summaries_by_hand():
    scores = Scores(np.array([4.0, 2, 0, -2]), np.arange(4))
    assert scores.mean()[:2] == pytest.approx((1, np.std([4, 2, 0, -2], ddof=1) / 2))
    curve, area = scores.targeting(np.array([3.0, 2, 2, 1]))
    assert list(curve["gain"][[0.25, 0.5, 0.75, 1.0]]) == pytest.approx([1, 1.25, 1.5, 1])
    assert area.value == pytest.approx(
        np.trapezoid(curve["gain"] - curve["at_random"], curve.index)
    )
    assert list(scores.by_group(list("baba"))["effect"]) == [0, 2]


def test_the_linear_summary_is_in_the_users_units_and_drops_repeats():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(40, 9, 99), "land": rng.choice([*"aaabc"], 99)})
    values = (0.1 * table["age"] - 2 * (table["land"] == "c")).to_numpy()
    summary = Scores(values, np.arange(99)).linear_summary(table.assign(months=12 * table["age"]))
    wanted = {"average": values.mean(), "age": 0.1, "land=b": 0, "land=c": -2}
    assert summary["effect"].to_dict() == pytest.approx(wanted)


def test_summaries_cover_with_clustered_scores():
    covered, clusters = [], np.arange(400) // 5
    for seed in range(200):
        rng = np.random.default_rng(seed)
        predicted = rng.random(80)[clusters]
        scores = Scores(
            3 * predicted + rng.normal(size=80)[clusters] + rng.normal(size=400), clusters
        )
        found = scores.mean(), scores.calibration(predicted), scores.targeting(predicted)[1]
        pairs = zip(found, (1.5, 3, 3 / 12), strict=True)
        covered.append([e.interval[0] < truth < e.interval[1] for e, truth in pairs])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=3 * np.sqrt(0.95 * 0.05 / 200))


def test_the_choice_is_by_causal_loss_and_not_by_fit(tmp_path):
    x, y, w, effect = trial(3000, 0)
    # The S-learner predicts outcomes well, but is blind to this effect; the other is the reverse.
    learners = {"fits": SLearner(OLS), "causal": DRLearner(OLS, DummyRegressor(), OLS)}
    found = bl.learning.for_whom(x, y, treatment=w, learners=learners)
    assert found.learner == "causal" and found.varies and found.rows == 1500
    true_slope = np.polyfit(found.predict(x), effect, 1)[0]
    assert abs(found.calibration.value - true_slope) < 3 * found.calibration.std_error
    assert found.groups["effect"].is_monotonic_increasing
    bl.save(found, tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["qini_area"]["interval"][0] > 0


def test_a_constant_effect_is_not_said_to_vary():
    x, y, w, _ = trial(1500, 0, slope=0)
    found = bl.learning.for_whom(x, y, treatment=w, groups=np.where(x[:, 2] > 0.5, "in", "out"))
    assert not found.varies and list(found.groups.index) == ["in", "out"]
    assert abs(found.average.value - 1) < 3 * found.average.std_error


def test_for_whom_takes_as_few_rows_as_it_says():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(80, 2)), np.arange(80) % 2
    found = bl.learning.for_whom(x, 5 * w + rng.normal(size=80), treatment=w, propensity=0.5)
    assert abs(found.average.value - 5) < 3.3 * found.average.std_error < 2

import pickle

import numpy as np
import pandas as pd
import pytest

from banditlab import InputError
from banditlab.learning import CausalForest, InstrumentalForest, LocalLinearForest, RegressionForest
from banditlab.learning.forest_kernels import Sample, grow, scratch_for


def confounded(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 4))
    w = (rng.random(rows) < 0.25 + 0.5 * x[:, 1]).astype(float)
    effect = 1 + 2 * x[:, 0]
    return x, 3 * x[:, 1] + w * effect + rng.normal(size=rows), w, effect


def leaf_rows(tree, codes):
    node = tree.nodes[0]
    while node[0] >= 0:
        node = tree.nodes[node[2] + int(codes[node[0]] > node[1])]
    return tree.held[node[1] : node[2]]


def neighbour_weights(forest, codes, leave_out=None):
    weights = np.zeros(forest._codes.shape[1])
    for index, bag in enumerate(forest._grove.bags):
        in_first = np.unpackbits(forest._grove.halves[index // 2]).astype(bool)
        if leave_out is None or in_first[leave_out] != (index % 2 == 0):
            for tree in bag:
                rows = leaf_rows(tree, codes)
                assert len(rows) and leave_out not in rows.tolist()
                weights[rows] += 1 / len(rows)
    return weights / weights.sum()


@pytest.mark.parametrize("is_effect", [False, True])
@pytest.mark.parametrize("rows", [80, 600])
def test_the_first_split_is_the_best_one(rows, is_effect):
    rng = np.random.default_rng(rows)
    codes = rng.integers(0, [[256], [5], [90]], (3, rows)).astype(np.uint8)
    y, w = rng.normal(size=(2, rows))
    z = w + rng.normal(size=rows) if is_effect else np.ones(rows)
    labels = y - y.mean()
    if is_effect:
        labels = (z - z.mean()) * (
            labels - np.cov(z, y)[0, 1] / np.cov(z, w)[0, 1] * (w - w.mean())
        )

    def error(left):
        kinds = [z > z.mean(), z <= z.mean()] if is_effect else [z > 0]
        for side in (left, ~left):
            if side.sum() < rows // 20 or any((side & kind).sum() < 5 for kind in kinds):
                return np.inf
        return sum(labels[side].var() * side.sum() for side in (left, ~left))

    nodes, (own, held) = np.empty((2 * rows, 3), np.int32), np.tile(np.arange(rows), (2, 1))
    own, held, work = own.astype(np.uint32), held.astype(np.uint32), scratch_for(rows, 3)
    grow(Sample(codes, y, w, z, is_effect), own, held, (5, 3, 1), work, nodes, np.zeros(3))
    best = min(error(column <= cut) for column in codes for cut in np.unique(column))
    assert error(codes[nodes[0, 0]] <= nodes[0, 1]) == pytest.approx(best)


def test_predictions_solve_the_weighted_equations():
    x, y, w, _ = confounded(400, 0)
    z = (w + np.random.default_rng(1).random(400) > 0.8).astype(float)
    forest = InstrumentalForest(16).fit(x, y, treatment=w, instrument=z)
    local = LocalLinearForest(16, linear_features=[0], penalty=0.3).fit(x, y)
    scaled = (x[:, 0] - x[:, 0].mean()) / x[:, 0].std()
    for row in range(5):
        for leave_out, found in ((None, forest.predict(x)), (row, forest.predict())):
            weights = neighbour_weights(forest, forest._codes[:, row], leave_out)
            covariance = np.cov(forest._residuals, aweights=weights)
            assert found[row] == pytest.approx(covariance[2, 0] / covariance[2, 1])
        weights = neighbour_weights(local, local._codes[:, row])
        plane = np.column_stack([np.ones(400), scaled - scaled[row]])
        gram = plane.T * weights @ plane + np.diag([0, 0.3])
        assert local.predict(x)[row] == pytest.approx(
            np.linalg.solve(gram, plane.T * weights @ y)[0]
        )


def test_out_of_bag_predictions_ignore_the_rows_own_cluster():
    rng = np.random.default_rng(0)
    x, y, cluster = rng.random((300, 2)), rng.normal(size=300), np.arange(300) // 10
    before = RegressionForest(16).fit(x, y, cluster=cluster).predict()
    after = RegressionForest(16).fit(x, y + 50 * (cluster == 3), cluster=cluster).predict()
    assert after[cluster == 3] == pytest.approx(before[cluster == 3])
    assert np.abs(after - before)[cluster != 3].mean() > 0.5


def test_causal_forest_removes_confounding_and_covers():
    covered, errors, averages = [], [], []
    for seed in range(8):
        x, y, w, effect = confounded(2000, seed)
        forest = CausalForest(100).fit(x, y, treatment=w)
        points, *_, truth = confounded(200, 100 + seed)
        low, high = forest.predict_interval(points).T
        covered.append(np.mean((low < truth) & (truth < high)))
        errors.append(np.mean((forest.predict(points) - truth) ** 2))
        average = forest.average_effect()
        averages.append((average.value - effect.mean()) / average.std_error)
    assert np.mean(covered) >= 0.93 and np.mean(high - low) < 1.5
    assert np.sqrt(np.mean(errors)) < 0.3  # a constant's is 0.58
    assert abs(np.mean(averages)) < 3 / np.sqrt(8)
    assert forest.feature_importances_.idxmax() == "x0"
    slope = forest.linear_summary(x).loc["x0"]
    assert abs(slope["effect"] - 2) < 3 * slope["effect_std_error"] < 1


def test_a_small_forests_intervals_cover_an_effect_that_bends():
    rng, covered = np.random.default_rng(0), []
    for _ in range(6):
        x, w = rng.uniform(-1, 1, (800, 6)), rng.integers(2, size=600)
        effect = np.sin(3 * x[:, 0])
        y = x[:600, 1] + w * effect[:600] + rng.normal(size=600)
        low, high = CausalForest().fit(x[:600], y, treatment=w).predict_interval(x[600:]).T
        covered.append((low < effect[600:]) & (effect[600:] < high))
    assert np.mean(covered) > 0.9


def test_clusters_widen_intervals_to_cover():
    covered = {True: [], False: []}
    for seed in range(12):
        rng, cluster = np.random.default_rng(seed), np.arange(1200) // 20
        x, w = rng.random((1200, 2)), rng.integers(0, 2, 60)[cluster]
        y = w + rng.normal(size=60)[cluster] + 0.3 * rng.normal(size=1200)
        for told in covered:
            given = {"treatment": w, "propensity": 0.5, "cluster": cluster if told else None}
            forest = CausalForest(100).fit(x, y, **given)
            low, high = forest.average_effect().interval
            points = forest.predict_interval(x[:50])
            covered[told].append([low < 1 < high, np.mean((points[:, 0] < 1) & (points[:, 1] > 1))])
    assert (np.mean(covered[True], axis=0) > [0.8, 0.9]).all()
    assert np.mean(covered[False], axis=0)[0] < 0.7


def test_instrumental_forest_sees_past_a_hidden_confounder():
    rng = np.random.default_rng(0)
    x, hidden, z = rng.random((6000, 3)), rng.normal(size=6000), rng.integers(0, 2, 6000)
    w, effect = (2 * z + hidden > 1).astype(float), 2.0 * (x[:, 0] > 0.5)
    y = w * effect + hidden + 0.3 * rng.normal(size=6000)
    forest = InstrumentalForest(100).fit(x, y, treatment=w, instrument=z)
    assert np.sqrt(np.mean((forest.predict() - effect) ** 2)) < 0.35
    assert abs(forest.average_effect().value - 1) < 3 * forest.average_effect().std_error < 0.2
    assert CausalForest(48).fit(x, y, treatment=w).average_effect().value > 1.5
    with pytest.warns(UserWarning, match="instrument is weak"):
        InstrumentalForest(8).fit(x, y, treatment=w, instrument=rng.permutation(z))


def test_a_continuous_treatment_gives_the_effect_of_one_unit():
    rng = np.random.default_rng(0)
    x = rng.random((3000, 2))
    w = 2 * x[:, 0] + rng.normal(size=3000)
    forest = CausalForest(48).fit(x, 3 * w + 4 * x[:, 0] + rng.normal(size=3000), treatment=w)
    assert abs(forest.average_effect().value - 3) < 3 * forest.average_effect().std_error < 0.1


def test_local_linear_forest_follows_a_slope_to_the_edge():
    x, y, w, effect = confounded(3000, 0)
    y, effect, edge = y + 4 * w * x[:, 0], effect + 4 * x[:, 0], x[:, 0] > 0.95
    flat, local = (
        np.abs(np.mean((kind(100, 25).fit(x, y, treatment=w).predict() - effect)[edge]))
        for kind in (CausalForest, LocalLinearForest)
    )
    assert local < flat / 2


def test_tables_threads_units_and_pickles_change_nothing():
    x, y, w, _ = confounded(2500, 0)
    table = pd.DataFrame({"size": np.where(x[:, 2] < 0.1, np.nan, x[:, 0]), "kind": x[:, 1] > 0.5})
    table["kind"] = table["kind"].map({True: "new", False: "old"})
    one, two = (CausalForest(16, n_jobs=n).fit(table, y, treatment=w) for n in (1, 2))
    assert np.array_equal(
        one.predict_interval(), pickle.loads(pickle.dumps(two)).predict_interval()
    )
    old = table["kind"] == "old"
    assert np.array_equal(one.predict(table[old][["kind", "size"]]), one.predict(table)[old])
    scaled = CausalForest(16).fit(table, y * 2.0**30, treatment=w)
    assert scaled.predict_interval() == pytest.approx(one.predict_interval() * 2.0**30)


def test_poor_overlap_is_said():
    x, y, _, _ = confounded(500, 0)
    with pytest.warns(UserWarning, match="Overlap is poor"):
        CausalForest(8).fit(x, y, treatment=x[:, 0] > 0.5)


def test_bad_input():
    x, y, w, _ = confounded(50, 0)
    for change, message in [
        ({"treatment": np.ones(50)}, "treatment is 1 in every row"),
        ({"treatment": w[1:]}, "49 rows"),
        ({"propensity": 1.0}, "between 0 and 1"),
        ({"cluster": w}, "2 clusters"),
        ({"y": np.append(y[1:], np.nan)}, "first at row 50"),
    ]:
        with pytest.raises(InputError, match=message):
            CausalForest(8).fit(x, **{"y": y, "treatment": w} | change)
    with pytest.raises(InputError, match="not been fitted"):
        CausalForest().predict(x)
    with pytest.raises(InputError, match="3 columns"):
        RegressionForest(8).fit(x, y).predict(x[:, 1:])


def test_gss_welfare(case):
    data, expected = case("gss_welfare_causal_forest")
    names = ["year", "age", "educ", "income", "polviews", "partyid"]
    data = data.dropna(subset=names)
    assert len(data) == expected["n"]
    forest = CausalForest(200).fit(data[names], data["y"], treatment=data["w"])
    assert forest.average_effect().value == pytest.approx(expected["ate"], abs=0.01)
    assert forest.average_effect().std_error == pytest.approx(expected["se"], rel=0.1)
    for key, mask in (("le2", data["polviews"] <= 2), ("ge6", data["polviews"] >= 6)):
        value = forest.average_effect(mask).value
        assert value == pytest.approx(expected[f"ate_polviews_{key}"], abs=0.02)


def test_pension(case):
    data, expected = case("pension_instrumental_forest")
    table = data[["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]]
    given = {"treatment": data["p401"], "instrument": data["e401"]}
    found = InstrumentalForest(200).fit(table, data["net_tfa"], **given).average_effect()
    assert abs(found.value - np.mean(expected["aclate_by_seed"])) < np.mean(expected["se_by_seed"])

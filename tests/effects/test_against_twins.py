"""The fast routines against slow, obvious ones."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

import banditlab as bl
from banditlab import effects as fx
from banditlab.core.bands import coarsener
from banditlab.core.regression import ridge
from banditlab.effects.flexible import fit_flexible
from banditlab.effects.least_squares import LeastSquares
from banditlab.effects.matching import nearest, paired_off
from banditlab.effects.selection import balancing_weights, plug_in_lasso
from banditlab.effects.smoothing import fit_smooth
from banditlab.effects.stretching import usual_value
from banditlab.effects.surfaces import _patterned_pairs

PLAIN = {"covariates": "x*", "refute": False, "trim": 0, "treatment_model": "linear"}
PLAIN["outcome_model"] = "linear"


@pytest.mark.parametrize("clustered", [False, True])
def test_least_squares_equals_the_textbook_with_whole_hat_matrices(clustered):
    rng = np.random.default_rng(0)
    x, outcome = rng.normal(size=(60, 3)), rng.normal(size=60)
    clusters = rng.integers(8, size=60) if clustered else np.arange(60)
    design = np.column_stack([x, np.ones(60)])
    solver = np.linalg.pinv(design)
    leaves = np.eye(60) - design @ solver
    columns = []
    for cluster in np.unique(clusters):
        own = clusters == cluster
        values, axes = np.linalg.eigh(leaves[own][:, own])
        columns.append(leaves[:, own] @ axes @ np.diag(values**-0.5) @ axes.T @ solver[0, own])
    columns = np.array(columns)
    spectrum = np.linalg.eigvalsh(columns @ columns.T)

    collinear = np.column_stack([x[:, 1:], x[:, 1] - 2 * x[:, 2], np.full(60, 0.1)])
    ours = LeastSquares(x[:, 0], collinear, clusters if clustered else None)
    value, residual = ours.fit(outcome)
    assert value == pytest.approx(solver[0] @ outcome)
    assert ours.spread(residual) == pytest.approx(
        (np.linalg.norm(columns @ outcome), spectrum.sum() ** 2 / np.sum(spectrum**2))
    )


@pytest.mark.parametrize("columns", [2, 9])
@pytest.mark.parametrize(("count", "caliper"), [(1, np.inf), (3, np.inf), (3, 1.2)])
def test_matches_equal_a_search_of_all_pairs_with_ties(columns, count, caliper):
    rng = np.random.default_rng(columns)
    seekers, pool = (
        rng.integers(6 if columns == 2 else 2, size=(n, columns)) * 1.0 for n in (40, 50)
    )
    values, expected, uses = rng.normal(size=50), [], np.zeros(50)
    for seeker in seekers:
        distances = np.sqrt(((pool - seeker) ** 2).sum(axis=1))
        taken = distances <= min(np.sort(distances)[count - 1], caliper)
        expected.append(values[taken].mean() if taken.any() else 0)
        uses += taken / max(taken.sum(), 1)
    matches = nearest(seekers, pool, count, caliper)
    assert matches.mean(values) == pytest.approx(expected)
    assert matches.uses(np.ones(40)) == pytest.approx(uses)


def test_pairing_off_takes_the_closest_pairs_first_and_no_row_twice():
    rng = np.random.default_rng(1)
    seekers, pool = rng.normal(size=(20, 2)), rng.normal(size=(25, 2))
    distances, expected = np.linalg.norm(seekers[:, None] - pool, axis=2), np.zeros(20)
    while distances.min() <= 0.8:
        seeker, partner = np.unravel_index(distances.argmin(), distances.shape)
        expected[seeker], distances[seeker], distances[:, partner] = partner + 1, np.inf, np.inf
    assert paired_off(seekers, pool, 0.8, 0).mean(np.arange(1.0, 26)) == pytest.approx(expected)
    equal = paired_off(np.zeros((300, 1)), np.zeros((400, 1)), np.inf, 0).uses(np.ones(300))
    assert (equal.max(), equal.sum()) == (1, 300)


def test_matching_memory_grows_with_the_rows_even_when_all_of_them_tie():
    table = fx.simulators.confounded(20_000, 4).round({"x0": 0, "x1": 0})
    bl.effect(table[:200], estimators="matching", **PLAIN)
    tracemalloc.start()
    bl.effect(table, estimators="matching", **PLAIN | {"covariates": ["x0", "x1"]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # treated x controls, at one byte each, would be 100e6


def test_balancing_weights_solve_the_primal_problem():
    rng = np.random.default_rng(2)
    columns, goal = rng.normal(size=(25, 3)), np.array([0.8, -0.5, 0.3])
    limits = [
        {"type": "eq", "fun": lambda v: v[1:].sum() - 1},
        {"type": "ineq", "fun": lambda v: v[0] - (v[1:] @ columns - goal)},
        {"type": "ineq", "fun": lambda v: v[0] + (v[1:] @ columns - goal)},
    ]
    bounds = [(0, None)] + [(1e-4 / 25, None)] * 25
    slow = minimize(lambda v: v @ v, np.ones(26), bounds=bounds, constraints=limits, tol=1e-14)
    assert balancing_weights(columns, goal) == pytest.approx(slow.x[1:], abs=1e-6)


@pytest.mark.parametrize(("rows", "columns"), [(20, 5), (20, 50), (9000, 5)])
def test_ridge_equals_its_normal_equations_with_few_columns_or_many(rows, columns):
    rng = np.random.default_rng(0)
    matrix, target, weights = (
        rng.normal(size=(rows, columns)),
        rng.normal(size=(rows, 1)),
        rng.random(rows),
    )
    design = np.column_stack([np.ones(rows), matrix])
    gram = design.T * weights @ design + np.diag([0] + [3] * columns)
    expected = np.linalg.solve(gram, design.T * weights @ target)
    assert ridge(matrix, target, weights, np.array([3.0])) == pytest.approx(expected)


def test_a_wide_table_keeps_the_pair_of_columns_that_has_a_pattern():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 60))
    shape = np.sin(2 * x[:, 41]) * np.sign(x[:, 7])
    model = fit_flexible(x, shape + rng.normal(0, 0.3, 3000), np.arange(2500), rng, 3000)
    assert np.mean((model(x[2500:]) - shape[2500:]) ** 2) < 0.3 * shape.var()


def test_bumps_learn_a_bend_across_columns_and_leave_noise_alone():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2000, 6)), rng.normal(size=1500)
    shape = np.cos(x[:, :3].sum(axis=1))
    model = fit_smooth(x[:1500], shape[:1500] + noise)
    assert np.mean((model(x[1500:]) - shape[1500:]) ** 2) < 0.25 * shape.var()
    assert fit_smooth(x[:1500], noise) is None


def test_the_lasso_finds_a_few_columns_among_more_than_there_are_rows():
    rng = np.random.default_rng(3)
    columns = rng.normal(size=(150, 300))
    chosen, _ = plug_in_lasso(columns, columns[:, [7, 70, 200]].sum(axis=1) + rng.normal(size=150))
    assert {7, 70, 200} <= set(chosen)
    assert len(chosen) <= 5


@pytest.mark.parametrize(("estimand", "expected"), [("average", 3.5), ("treated", 3.0)])
def test_exact_conditioning_and_exact_matching_by_hand(estimand, expected):
    # The effect is 2 in cell a and 5 in cell b; cell c has no control.
    table = pd.DataFrame(
        {
            "x": list("aaaaaabbbbbbc"),
            "treatment": [1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 1],
            "outcome": [2, 4, 3, 3, 0, 2, 14, 16, 9, 11, 10, 10, 99],
        }
    )
    estimators = ["exact", fx.Matching("exact")]
    result = bl.effect(table, estimators=estimators, estimand=estimand, **PLAIN)
    assert list(result.estimates["value"][:2]) == pytest.approx([expected] * 2)
    assert "that can be compared" in result.estimand
    assert any("exact left out 1 of" in warning for warning in result.warnings)


def test_the_usual_value_is_found_in_any_order():
    for values in (v for rows in range(1, 8) for v in product([0.0, 1.0, 2.0], repeat=rows)):
        usual = [value for value in (0, 1, 2) if values.count(value) >= len(values) / 2]
        assert usual_value(np.array(values)) == (usual[0] if usual else None)


def test_coarsening_keeps_the_order_and_every_rare_value():
    rng = np.random.default_rng(0)
    inputs = np.column_stack([rng.normal(size=6400), np.arange(6400) > 0, np.ones(6400)])
    fine, rare, constant = coarsener(inputs, 64)(inputs).T
    assert list(fine[np.argsort(inputs[:, 0])]) == list(np.arange(6400) // 100)
    assert list(rare) == list(inputs[:, 1]) and not constant.any()


def test_a_rare_class_shows_a_pattern_only_where_it_has_one():
    rng, weight, clear = np.random.default_rng(0), np.full(4000, 0.03 * 0.97), 0
    for _ in range(10):
        x, luck = rng.normal(size=(4000, 4)), rng.random(4000)
        clear += any(_patterned_pairs(x, (luck < 0.03) - 0.03, weight).values())
        chance = 0.03 * (1 + 0.9 * np.sign(x[:, 0] * x[:, 1]))
        assert (0, 1) in _patterned_pairs(x, (luck < chance) - 0.03, weight)
    assert clear <= 3


def test_balance_equals_its_formula():
    table = fx.simulators.confounded(300, 4)
    table["x1"] = table["x1"] > 0
    result = bl.effect(table, estimators="weighting", folds=1, **PLAIN)
    x, treated = table.filter(like="x").astype(float), table["treatment"] == 1
    chance = LogisticRegression(C=np.inf, tol=1e-10).fit(x, treated).predict_proba(x)[:, 1]
    weights = np.where(treated, 1 / chance, 1 / (1 - chance))
    means = [np.average(x[side], 0, weights[side]) for side in (treated, ~treated)]
    scale = np.sqrt((x[treated].var(ddof=0) + x[~treated].var(ddof=0)) / 2).to_numpy()
    found = result.tables["balance"]
    assert list(found["raw"]) == pytest.approx(
        list((x[treated].mean() - x[~treated].mean()) / scale)
    )
    assert list(found["weighted"]) == pytest.approx((means[0] - means[1]) / scale, abs=1e-5)

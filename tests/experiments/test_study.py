import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.experiments.accuracy import accuracy

WORLD = bl.environments.Linear(actions=3, features=2)
LOGGER, TARGET = bl.policies.EpsilonGreedy(0.5), bl.policies.LinUCB()


def biased(study):
    curves = study.curves.set_index("estimator")
    return set(curves.index[curves["bias"].abs() > 3.5 * curves["bias_std_error"]])


@pytest.mark.parametrize(
    ("reward_model", "propensities", "expected"),
    [
        ("truth", "logged", set()),
        ("action_means", "logged", {"dm"}),
        ("truth", "marginal", {"ips"}),
        ("action_means", "marginal", {"ips", "dm", "dr"}),
    ],
)
def test_dr_is_unbiased_unless_both_of_its_parts_are_wrong(reward_model, propensities, expected):
    options = {"reward_model": reward_model, "propensities": propensities, "replications": 100}
    study = bl.study(WORLD, LOGGER, TARGET, estimators=["ips", "dm", "dr"], rows=1000, **options)
    assert biased(study) == expected


@pytest.mark.parametrize("adaptive", [False, True])
def test_ips_is_unbiased_on_thompsons_propensities(adaptive):
    logger = bl.policies.Thompson(alpha=8, penalty=30)
    options = {"rows": 400, "replications": 200, "adaptive": adaptive}
    assert biased(bl.study(WORLD, logger, TARGET, estimators=["ips"], **options)) == set()


def test_the_true_value_of_uniform_on_ten_classes_is_a_tenth():
    uniform = bl.policies.Uniform()
    study = bl.study(bl.environments.Classification(), uniform, uniform, rows=50, replications=2)
    assert study.true_value == pytest.approx(0.1)
    assert study.curves.set_index("estimator")["coverage"].isna().tolist() == [0, 0, 0, 1, 0]


def test_numbers_depend_on_neither_cores_nor_other_sizes():
    one = bl.study(WORLD, LOGGER, TARGET, rows=[200], replications=6, n_jobs=1).estimates
    many = bl.study(WORLD, LOGGER, TARGET, rows=[100, 200], replications=6, n_jobs=3).estimates
    pd.testing.assert_frame_equal(
        one, many[many["rows"] == 200].reset_index(drop=True), check_exact=True
    )


def test_accuracy_on_a_small_case_worked_by_hand():
    values = np.array([0.0, 2.0, 4.0, np.nan])
    found = accuracy(
        pd.DataFrame({"value": values, "low": values - 1.5, "high": values + 1.5}), 1, 0
    )
    expected = {"bias": 1, "bias_std_error": 2 / 3**0.5, "rmse": (11 / 3) ** 0.5, "coverage": 0.5}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found["undefined"] == 1


def test_a_part_of_the_wrong_kind_is_named_in_one_line():
    world, policy = bl.environments.Logistic(), bl.policies.Uniform()
    with pytest.raises(bl.InputError, match="target must be a Policy, not 'linucb'"):
        bl.study(world, policy, "linucb")
    with pytest.raises(bl.InputError, match=r"logger must be a Policy, not a DataFrame\.$"):
        bl.study(world, pd.DataFrame({"a": [1]}), policy)


def test_the_truth_from_the_logs_own_rounds_agrees_with_that_from_fresh_ones():
    few, many = (
        bl.study(WORLD, LOGGER, TARGET, estimators="ips", rows=2000, replications=count)
        for count in (2, 100)
    )
    error = np.hypot(few.true_value_std_error, many.true_value_std_error)
    assert 0 < abs(few.true_value - many.true_value) < 4 * error < 0.02


def test_a_drawn_log_is_the_simulations():
    run = bl.simulate(WORLD, LOGGER, rounds=300, replications=1, seed=3)
    drawn = bl.draw_log(WORLD, LOGGER, rounds=300, seed=3)
    pd.testing.assert_frame_equal(drawn.to_frame(), run.log().to_frame())

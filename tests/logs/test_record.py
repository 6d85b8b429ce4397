import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from banditlab import InputError
from banditlab.logs import Log

BASE = {"action": [0, 2, 1], "reward": [1, 0, 1], "propensity": [0.5, 0.25, 0.25]}
CHANCES = np.array([[0.5, 0.25, 0.25]] * 3)


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, banditlab.logs as logs; logs.Log(action=[0], reward=[1]).to_frame();"
        "print([m for m in ('numba', 'sklearn', 'scipy.stats') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_inputs_are_shared_but_never_changed():
    reward, context = np.array([1.0, 0, 1]), np.arange(6.0).reshape(3, 2)
    log = Log(**BASE | {"reward": reward}, context=context)
    assert np.shares_memory(log.reward, reward)
    assert np.shares_memory(log.context.to_numpy(), context)
    assert reward.flags.writeable
    assert list(log.context) == ["x0", "x1"]
    with pytest.raises(ValueError, match="read-only"):
        log.reward[0] = 2
    with pytest.raises(AttributeError):
        log.reward = reward


@pytest.mark.parametrize(
    ("arguments", "actions", "codes"),
    [
        ({"action": [0, 3]}, [0, 1, 2, 3], [0, 3]),
        ({"action": [0.0, 1.0], "actions": 3}, [0, 1, 2], [0, 1]),
        ({"action": [0, 0], "logging_probabilities": CHANCES[:2]}, [0, 1, 2], [0, 0]),
        ({"action": [9_000_000_000, 7]}, [7, 9_000_000_000], [1, 0]),
        ({"action": [-1, 1]}, [-1, 1], [0, 1]),
        ({"action": ["10", "9"]}, ["9", "10"], [1, 0]),
        ({"action": [1, 0], "actions": ["tea", "milk"]}, ["tea", "milk"], [1, 0]),
        ({"action": [1, 2], "actions": ["2", "1", "0"]}, ["2", "1", "0"], [1, 0]),
        ({"action": pd.Categorical(["b", "b"], ["c", "b"])}, ["c", "b"], [1, 1]),
        ({"action": ["b", "a"], "eligible": [["c", "b"], ["a"]]}, ["a", "b", "c"], [1, 0]),
    ],
)
def test_actions(arguments, actions, codes):
    log = Log(reward=[0, 1], **arguments)
    assert (list(log.actions), list(log.action.codes)) == (actions, codes)


@pytest.mark.parametrize("wrap", [np.asarray, csr_array, pd.DataFrame])
def test_propensity_comes_from_logging_probabilities(wrap):
    log = Log(**BASE | {"propensity": None}, logging_probabilities=wrap(CHANCES))
    assert list(log.propensity) == BASE["propensity"]


def test_rounded_probabilities_pass():
    log = Log(action=[0], reward=[1], propensity=[1 / 3], logging_probabilities=[[0.33] * 3])
    assert log.propensity[0] == 1 / 3


MASK = np.array([[1, 1, 0], [0, 0, 1], [1, 1, 1]], bool)


@pytest.mark.parametrize(
    "eligible", [MASK, MASK.tolist(), MASK * 1, csr_array(MASK), [[1, 0, 0], [2], [2, 1, 0]]]
)
def test_forms_of_eligible(eligible):
    mask = Log(**BASE, eligible=eligible).eligible
    assert mask.dtype == bool
    assert list(mask.indices) == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(
    ("reward", "bounds"), [([0, 1, 1], (0, 1)), ([0, -1, 0], (-1, 0)), ([0, 1, -1], None)]
)
def test_reward_range_is_inferred_only_for_binary_rewards(reward, bounds):
    assert Log(**BASE).replace(reward=reward).reward_range == bounds


@pytest.mark.parametrize(
    ("change", "facts"),
    [
        ({"reward": [1, 0]}, ["reward has 2 rows", "3"]),
        ({"reward": None}, ["reward"]),
        ({"reward": ["a", "b", "c"]}, ["reward must hold numbers"]),
        ({"reward": [1, np.nan, np.nan]}, ["blank in 2 rows", "row 2"]),
        ({"reward": [1, 0, np.inf]}, ["infinite", "row 3"]),
        ({"reward_range": (0, 0.5)}, ["outside reward_range", "2 rows"]),
        ({"reward_range": (1, 0)}, ["low below high"]),
        ({"propensity": [0.5, 0, 0.5]}, ["propensity", "row 2"]),
        ({"propensity": [50, 25, 25]}, ["above 1 in 3 of 3 rows"]),
        ({"propensity_floor": 0.4}, ["below propensity_floor", "2 rows"]),
        ({"action": ["a", None, "b"]}, ["action is blank", "row 2"]),
        ({"actions": 2}, ["not among the 2 actions", "row 2"]),
        ({"actions": [0, 1, 1, 2]}, ["more than once"]),
        ({"logging_probabilities": CHANCES * 2}, ["sum to 1", "sum 2"]),
        ({"logging_probabilities": [[1.5, -0.75, 0.25]] * 3}, ["negative"]),
        ({"logging_probabilities": CHANCES[:, ::-1]}, ["differs", "0.5 against 0.25"]),
        ({"logging_probabilities": CHANCES, "action": list("abc")}, ["actions="]),
        ({"logging_probabilities": CHANCES, "eligible": MASK}, ["not eligible", "2 rows"]),
        ({"eligible": [[0], [1], [1]]}, ["not eligible", "row 2"]),
        ({"row_weight": [1, 0, 1]}, ["row_weight", "row 2"]),
        ({"event_id": ["e", "f", "e"]}, ["1 extra row", "'e'", "row 3"]),
        ({"user_id": ["u", "", "v"]}, ["user_id is blank"]),
        ({"time": ["2024-01-01", "soon", "2024-01-02"]}, ["not a date", "'soon'"]),
        ({"context": [[0, 1], [0, np.inf], [0, 1]]}, ["'x1' is infinite", "row 2"]),
        ({"action_features": np.ones((2, 4))}, ["2 rows for 3 actions"]),
        ({"candidate_features": np.ones((2, 3, 1))}, ["shape (3, 3)"]),
        ({"candidate_features": np.ones((3, 4))}, ["needs eligible"]),
    ],
)
def test_bad_arguments_are_named(refused, change, facts):
    refused(lambda: Log(**BASE | change), *facts)


def test_context_is_numbers_or_categories():
    frame = pd.DataFrame(
        {"n": pd.array([1, None, 3]), "t": ["b", None, "NA"], "f": True}, [7, 8, 9]
    )
    context = Log(**BASE, context=frame).context
    assert list(map(str, context.dtypes)) == ["float64", "category", "float64"]
    assert context.isna().sum().tolist() == [1, 1, 0]
    assert list(context.index) == [0, 1, 2]


def test_action_features_follow_their_index():
    items = pd.DataFrame({"price": [2, 1]}, index=["b", "a"])
    log = Log(action=["a", "b"], reward=[0, 1], action_features=items)
    assert list(log.action_features["price"]) == [1, 2]


def test_take_keeps_everything_aligned():
    features = np.arange(9.0).reshape(3, 3, 1)
    log = Log(**BASE, eligible=MASK, candidate_features=features, event_id=list("xyz"))
    part = log.take([2, 0]).take([False, True])
    assert (len(part), part.rows_read, part.where(0)) == (1, 3, "row 1")
    assert list(part.actions) == [0, 1, 2]
    assert list(part.event_id.text("event_id")) == ["x"]
    assert list(log.take([2, 0]).candidate_features["c0"]) == [6, 7, 8, 0, 1]
    assert (log.take([2, 0]).eligible.toarray() == MASK[[2, 0]]).all()


def test_candidate_features_make_every_action_eligible():
    log = Log(**BASE, candidate_features=np.ones((3, 4, 2)))
    assert (log.eligible.nnz, log.candidate_features.shape) == (12, (12, 2))


def test_with_actions_appends_actions_without_a_chance():
    log = Log(**BASE, logging_probabilities=CHANCES, action_features=np.ones((3, 1)))
    wider = log.with_actions(["1", "new"])
    assert list(wider.actions) == ["0", "1", "2", "new"]
    assert list(wider.action.codes) == BASE["action"]
    assert list(wider.logging_probabilities[0]) == [0.5, 0.25, 0.25, 0]
    assert list(wider.action_features["a0"].isna()) == [False, False, False, True]
    assert list(log.with_actions(["7"]).actions) == [0, 1, 2, 7]


def test_match_actions_forgives_case_in_headers_only():
    log = Log(action=["tea", "Ab", "aB"], reward=[0, 0, 1], actions=["tea", "Ab", "aB", "3"])
    ids = ["TEA", "aB", "AB", 3, "3.0"]
    assert list(log.match_actions(ids)) == [-1, 2, -1, 3, -1]
    assert list(log.match_actions(ids, headers=True)) == [0, 2, -1, 3, -1]


def test_moment_compares_with_time(refused):
    zoned = pd.date_range("2024-01-01", periods=3, tz="Europe/Berlin")
    dated, counted = Log(**BASE, time=zoned), Log(**BASE, time=[1, 2, 3])
    assert list(dated.time < dated.moment("2024-01-02")) == [True, True, False]
    assert list(counted.time < counted.moment("2.5")) == [True, True, False]
    refused(lambda: dated.moment("01/02/2024"), "2024-01-31")
    refused(lambda: counted.moment("2024-01-02"), "numbers")


def test_replace_checks_again(refused):
    refused(lambda: Log(**BASE).replace(propensity=[2, 1, 1]), "above 1")
    refused(lambda: Log(**BASE).replace(rewards=[1, 1, 1]), "'reward'")


def test_a_log_can_be_pickled():
    log = pickle.loads(pickle.dumps(Log(**BASE, user_id=list("uvu"))))
    assert repr(log) == "Log(3 rows, 3 actions, 0 features)"
    assert list(log.to_frame()["user_id"]) == list("uvu")


def test_series_in_different_orders_are_refused():
    action, reward = pd.Series([0, 1, 1]), pd.Series([1.0, 0, 0])
    with pytest.raises(InputError, match="reward has the rows of action in another order"):
        Log(action=action, reward=reward.sort_values())
    assert Log(action=action[::-1], reward=reward[::-1]).reward.tolist() == [0, 0, 1]


@pytest.mark.parametrize("kind", [np.int8, np.uint64])
@pytest.mark.parametrize("ids", [[2, 0, 1], [0, 2], [1, 2], [0] * 300 + [1], [0, 2] * 150 + [1]])
def test_numbered_groups_keep_their_numbers(ids, kind):
    log = Log(action=[0] * len(ids), reward=[0] * len(ids), user_id=np.array(ids, kind))
    assert list(log.user_id) == ids
    assert list(log.user_id.categories) == sorted(set(ids))

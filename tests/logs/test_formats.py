"""Vowpal Wabbit, DSJSON, Yahoo R6, Open Bandit and obp, on files that the tests write."""

import json

import numpy as np
import pytest

from banditlab.logs import events, read_log

CB = "2:-1:0.5 |u age:3 city=rome new |w:2 x:0.25\n| age:9\n1:0:0.25 3 'tag|u age:1 age:1\n"


def test_vw_cb(save):
    log = read_log(save(CB, "log.txt.gz"), actions=4)
    assert (list(log.action), list(log.reward)) == (["2", "1"], [1, 0])
    assert log.eligible.toarray().tolist() == [[1, 1, 1, 1], [1, 0, 1, 0]]
    assert log.context.astype(object).where(log.context.notna(), "").to_dict("list") == {
        "u.age": [3, 2],
        "u.city": ["rome", ""],
        "u.new": [1, 0],
        "w.x": [0.5, 0],
    }
    assert (log.where(1), log.rows_read, log.reward_is_cost) == ("line 3", 3, True)
    assert any("Took 3" in note for note in read_log(save(CB, "log.txt")).notes)


def test_a_second_text_becomes_a_flag(save):
    log = read_log(save("1:0:0.5 | w=a w=b w=b w:2\n2:0:0.5 | w:3 w:1\n", "log.txt"))
    assert log.context.to_dict("list") == {"w": ["a", "4"], "w=2.0": [1, 0], "w=b": [1, 0]}


def test_vw_eval_gives_a_target(save):
    log = read_log(save("2 1:0:0.5 | x\n1 2:1:0.5 | y\n", "log.txt"), format="vw_eval")
    assert (list(log.other.text("target_action")), log.eligible) == (["2", "1"], None)


def test_a_feature_cannot_take_a_role(save):
    log = read_log(save("1:0:0.5 | time:3 reward:7 target_1:1\n", "log.txt"))
    assert (list(log.context), log.time) == (["reward", "target_1", "time"], None)
    assert log.other.with_prefix("target_") == {}


@pytest.mark.parametrize(
    ("line", "facts"),
    [
        ("0:1:0.5 | x", ["'0'", "from 1"]),
        ("9:1:0.5 | x", ["'9'", "actions=4"]),
        ("tea:1:0.5 | x", ["'tea'"]),
        ("1:1:25 | x", ["above 1"]),
        ("1::0.5 | x", ["blank_reward="]),
        ("1:1:0.5 2:0:0.5 | x", ["2 labels"]),
        ("1:1:0.5| x", ["tag"]),
        ("1:1:0.5 | x:many", ["'many'"]),
        ("1:1:0.", ["cut off"]),
    ],
)
def test_vw_cb_is_strict(save, refused, line, facts):
    refused(lambda: read_log(save(CB + line, "log.txt"), actions=4), "line 4", *facts)


ADF = """\
shared |user age:3
|item id=tea price:2
0:-1:0.5 |item id=milk price:1


0:0:0.25 |item id=tea price:3
|item id=juice price:4

|item id=tea
"""


def test_vw_adf_is_positional_unless_told(save):
    path = save(ADF, "log.txt")
    log = read_log(path)
    assert (list(log.action), log.where(1), log.rows_read) == (["1", "0"], "line 6", 3)
    assert any("action_id=" in note for note in log.notes)
    named = read_log(path, action_id="id")
    assert (list(named.actions), list(named.action)) == (["juice", "milk", "tea"], ["milk", "tea"])
    assert list(named.candidate_features["item.price"]) == [1, 2, 4, 3]
    assert list(named.context["user.age"]) == [3, 0]


def test_vw_adf_takes_ids_from_tags(save):
    log = read_log(save("0:1:0.5 'b| f:2\n'a| f:1\n\n'b| f:2\n0:0:0.5 'a| f:1\n", "log.txt"))
    assert (list(log.action), list(log.action_features["f"])) == (["b", "a"], [1, 2])
    assert log.candidate_features is None


def test_vw_adf_blocks_must_be_apart(save, refused):
    refused(lambda: read_log(save(ADF.replace("\n\n\n", "\n \n"), "log.txt")), "line 1", "2 labels")


def test_features_are_capped(save, monkeypatch):
    monkeypatch.setattr(events, "MOST_CONTEXT_FEATURES", 2)
    log = read_log(save("1:0:0.5 | a y z\n2:0:0.5 | b y z\n", "log.txt"))
    assert list(log.context) == ["y", "z"]
    assert any("2 rarer" in note for note in log.notes)


def decision(**changes):
    offers = [{"_tag": "oak", "j": [{"size": 2}]}, {"i": {"id": "elm"}}, {"_tag": "ash"}]
    record = {
        "c": {"U": {"tier": "gold", "_hidden": 1, "v": [3, 4]}, "_multi": offers},
        "a": [2, 3, 1],
        "p": [0.2, 0.7, 0.1],
        "_labelIndex": 1,
        "_label_cost": -1,
        "_label_probability": 0.2,
    }
    return json.dumps(record | changes) + "\n"


def test_dsjson(save):
    skipped = '[{}]\n{"RewardValue": 1}\n' + decision(_skipLearn=True) + decision(pdrop=1)
    log = read_log(save(skipped + decision(pdrop=0.75) + decision(), "log.json"))
    assert (list(log.actions), list(log.action)) == (["ash", "elm", "oak"], ["elm", "elm"])
    assert log.logging_probabilities.toarray()[0].tolist() == [0.7, 0.2, 0.1]
    assert (list(log.row_weight), log.rows_read, log.where(0)) == ([4, 1], 6, "line 5")
    assert list(log.context) == ["U.tier", "U.v.0", "U.v.1"]
    assert list(log.action_features["j.size"]) == [0, 0, 2]
    assert sum(note.startswith("Skipped 1 record") for note in log.notes) == 4


@pytest.mark.parametrize("chances", [["NaN"] * 3, [0.7, 0.2, 0.1], [0.2]])
def test_dsjson_trusts_the_label_over_p(save, chances):
    log = read_log(save(decision() + decision(p=chances), "log.json"))
    assert (log.logging_probabilities, list(log.propensity)) == (None, [0.2, 0.2])
    assert any("In 1 event" in note for note in log.notes)


@pytest.mark.parametrize(
    ("line", "facts"),
    [
        (decision()[:50], ["line 2", "cut off", "bad_lines=drop"]),
        (decision(_labelIndex=3), ["line 2", "_labelIndex 3"]),
        (decision(_label_probability=25), ["line 2", "above 1"]),
        (decision(EventId="e"), ["line 2", "duplicates=keep_first"]),
        (decision(pdrop=2), ["line 2", "pdrop"]),
        (decision(_outcomes=[]), ["multi-slot"]),
        (decision(_label_ca={}), ["continuous"]),
    ],
)
def test_dsjson_faults(save, refused, line, facts):
    refused(lambda: read_log(save(decision(EventId="e") + line, "log.json")), *facts)


R6 = (
    "1600000000 12 1 |user 2:0.5 1:1 |11 2:0.1 1:1 |12 2:0.2 1:1\n"
    "1600000060 13 0 |user 1:1 2:0.25 |13 2:0.3 1:1 |12 2:0.2 1:1 |11 2:0.1 1:1\n"
)


def test_yahoo(save, refused):
    log = read_log(save(R6, "day.gz"))
    assert (list(log.propensity), list(log.context["user.2"])) == ([1 / 2, 1 / 3], [0.5, 0.25])
    assert list(log.action_features["article.2"]) == [0.1, 0.2, 0.3]
    assert log.time[1] == np.datetime64("2020-09-13T12:27:40")
    refused(lambda: read_log(save(R6 + "1600000090 9 0 |user 1 |11\n", "day")), "line 3", "pool")
    refused(lambda: read_log(save(R6[:-5], "day")), "line 2", "cut off")


@pytest.mark.parametrize(
    "options", [{}, {"action": "item_id", "reward": "click", "propensity": "propensity_score"}]
)
def test_open_bandit(save, options):
    path = save(
        ",timestamp,item_id,position,click,propensity_score,user_feature_0,user-item_affinity_0\n"
        "0,2020-01-01 00:00:00+00:00,2,1,0,0.25,ab,0.0\n"
        "1,2020-01-01 00:00:01+00:00,0,3,1,0.5,cd,0.0\n"
    )
    assert len(read_log(path, **options).actions) == 2
    save(",item_id,item_feature_0\n0,0,0.5\n1,1,1.5\n2,2,2.5\n", "item_context.csv.gz")
    log = read_log(path, **options)
    assert log.action_features.to_dict("list") == {"item_feature_0": [0.5, 1.5, 2.5]}
    assert (list(log.context), log.left_out) == (["user_feature_0"], ("user-item_affinity_0",))
    assert (list(log.position), log.time.dtype.kind) == (["1", "3"], "M")


FEEDBACK = {
    "n_rounds": 2,
    "n_actions": 3,
    "action": np.array([2, 0]),
    "reward": np.array([1, 0]),
    "pscore": np.array([0.25, 0.5]),
    "position": None,
    "context": np.eye(2),
    "action_context": np.eye(3),
    "expected_reward": np.ones((2, 3)),
    "pi_b": np.array([[[0.5], [0.25], [0.25]]] * 2),
}


def test_obp_dict_in_memory_and_as_json(save):
    saved = save(json.dumps(FEEDBACK, default=np.ndarray.tolist, indent=1), "log.json")
    for source in (FEEDBACK, saved):
        log = read_log(source)
        assert (list(log.action.codes), list(log.context)) == ([2, 0], ["x0", "x1"])
        assert (log.logging_probabilities.shape, log.action_features.shape) == ((2, 3), (3, 3))
        assert "expected_reward" not in log.other.names


def test_obp_probabilities_follow_the_position():
    chances = np.array([[[0.5, 0.1], [0.25, 0.65], [0.25, 0.25]]] * 2)
    log = read_log(FEEDBACK | {"pi_b": chances, "position": np.array([1, 0])})
    assert list(log.logging_probabilities[:, 1]) == [0.65, 0.25]


@pytest.mark.parametrize(
    ("change", "fact"),
    [
        ({"pscore": [1.5, 0.5]}, "above 1"),
        ({"action": [3, 0]}, "from 0 to 2"),
        ({"reward": [1]}, "reward has 1"),
        ({"reward": None}, "no reward"),
    ],
)
def test_obp_faults(refused, change, fact):
    refused(lambda: read_log(FEEDBACK | change), fact)

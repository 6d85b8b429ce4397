import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import banditlab as bl
from banditlab.learning import PolicyTree, RidgePolicy, ScikitLearnPolicy, SoftmaxPolicy
from banditlab.learning.heterogeneity import Ridge
from banditlab.serving import Recorder, load_policy, randomise, save_policy

WORKER = """
import sys
from banditlab.serving import Recorder
recorder = Recorder(sys.argv[1])
sys.stdin.readline()
while True:
    print(recorder.decide({"padding": "x" * 3000}, ["a", "b"]).event_id, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "decisions.jsonl"


def contexts(rows, seed):
    rng = np.random.default_rng(seed)
    age = np.where(rng.random(rows) < 0.2, np.nan, rng.normal(40, 9, rows))
    return pd.DataFrame({"age": age, "zip": rng.choice(np.array(["007", "7", None]), rows)})


def fitted(learner):
    table = contexts(300, 0)
    wins = {"a": table["age"].isna(), "b": table["zip"] == "007", "c": table["age"] / 60}
    return learner.fit(table, pd.DataFrame(wins).astype(float).fillna(0)).policy_


@pytest.mark.parametrize(
    "learner", [PolicyTree(), RidgePolicy(), SoftmaxPolicy(), ScikitLearnPolicy(Ridge())], ids=repr
)
def test_what_is_served_is_what_is_read_and_evaluated(learner, path):
    policy, rng = fitted(learner), np.random.default_rng(0)
    recorder, made = Recorder(path, policy, floor=0.05, seed=0), []
    for row, context in enumerate(contexts(200, 1).to_dict("records")):
        offered = list(rng.permutation([*"abc", "new"])[: rng.integers(1, 5)])
        made.append(recorder.decide(context, offered, user_id=row // 2))
        made[-1].reward(row % 3)
        assert made[-1].action in offered and min(made[-1].probabilities.values()) >= 0.05
    log = bl.read_log(path)
    assert list(log.action) == [d.action for d in made] and len(log.user_id.categories) == 100
    assert list(log.propensity) == [d.propensity for d in made]
    assert list(log.reward) == [row % 3 for row in range(200)]
    eligible = log.eligible.toarray()
    unfloored = (log.logging_probabilities.toarray() - 0.05 * eligible) / (
        1 - 0.05 * eligible.sum(axis=1, keepdims=True)
    )
    assert bl.estimate(log, policy).to_numpy() == pytest.approx(
        bl.estimate(log, unfloored.clip(0).round(14)).to_numpy()
    )


def test_a_linear_policy_in_the_users_units_predicts_as_it_was_fitted():
    table = contexts(500, 0)
    truth = table["age"].fillna(-5) / 10 + 2 * (table["zip"] == "7") - table["zip"].isna()
    policy = RidgePolicy().fit(table, np.column_stack([truth, -truth])).policy_
    scores = policy.scores(bl.serving.fixed.typed_columns(table))
    assert scores[:, 0] == pytest.approx(truth.to_numpy(), abs=0.01)


def test_draws_follow_the_logged_probabilities(path):
    recorder = Recorder(path, fitted(PolicyTree()), floor=0.1, seed=0)
    made = [recorder.decide({"age": None, "zip": "7"}) for _ in range(3000)]
    assert made[0].probabilities == pytest.approx({"a": 0.8, "b": 0.1, "c": 0.1})
    shares = pd.Series([d.action for d in made]).value_counts(normalize=True).to_dict()
    assert shares == pytest.approx(made[0].probabilities, abs=0.025)


@pytest.mark.parametrize("learner", [RidgePolicy(), SoftmaxPolicy()], ids=repr)
@pytest.mark.parametrize("offered", [None, ["c", "new", "a"], ["new", "newer"]])
def test_draws_equal_the_standard_librarys(learner, offered, path):
    recorder, twin = Recorder(path, fitted(learner), floor=0.2, seed=3), random.Random(3)
    for context in contexts(200, 1).to_dict("records"):
        made = recorder.decide(context, offered)
        assert [made.action] == twin.choices(*zip(*made.probabilities.items(), strict=True))
        assert sum(made.probabilities.values()) == pytest.approx(1)


def test_one_line_randomises_a_parameter(path):
    made = [randomise(path, [0.5, 2, 10], {"time": row}) for row in range(30)]
    assert {d.action for d in made} <= {0.5, 2, 10} and isinstance(made[0].action, int | float)
    lines = [json.dumps(json.loads(line), sort_keys=True) for line in path.read_text().splitlines()]
    path.write_text("\r\n".join(lines))  # as another tool might leave it
    log = bl.read_log(path)
    assert list(log.actions) == ["0.5", "2", "10"] and set(log.propensity) == {1 / 3}
    assert list(log.context["time"]) == list(range(30))


def test_late_missing_repeated_and_stray_rewards(path, tmp_path):
    recorder, elsewhere = Recorder(path), Recorder(tmp_path / "rewards.jsonl")
    for event in range(3):
        recorder.decide({}, ["a", "b"], event_id=event)
    for event, value in ((0, 1), (0, 5), (2, True), ("stray", 1)):
        elsewhere.reward(event, value)
    log = bl.read_log(tmp_path / "*.jsonl")
    assert list(log.reward) == [5, 0, 1]
    assert "1 decision with none" in str(log.notes) and "replaced 1" in str(log.notes)
    assert "1 reward whose event id matches no decision" in log.warnings[0]
    assert len(bl.read_log(tmp_path / "*.jsonl", blank_reward="drop")) == 2
    elsewhere.reward(2, -1)
    assert "Counted a reward of 0" in str(bl.read_log(tmp_path / "*.jsonl").warnings)
    Recorder(path, default_reward=None).decide({}, ["a", "b"])
    with pytest.raises(bl.InputError, match="blank_reward"):
        bl.read_log(path)


def test_a_record_cut_at_any_byte_costs_no_other(path):
    for event in ("first", "cut", "last"):
        Recorder(path).decide({"town": "Köln"}, ["a", "b"], event_id=event)
    first, cut, last = path.read_bytes().splitlines(keepends=True)
    for size in [*range(1, 25), *range(25, len(cut), 9), cut.index(b"\xc3") + 1, len(cut) - 1]:
        path.write_bytes(cut[:size] + first + cut[:size] * 2 + last + cut[: min(size, 90)])
        Recorder(path)
        log = bl.read_log(path)
        assert list(log.event_id.text("event_id")) == ["first", "last"]
        assert "left unfinished" in str(log.notes)
    path.write_bytes(first + cut[:40] + b"\n" + last)
    with pytest.raises(bl.InputError, match="line 2"):
        bl.read_log(path)


def test_threads_and_killed_processes_lose_nothing(path):
    command, pipes = [sys.executable, "-c", WORKER, path], subprocess.PIPE
    workers = [subprocess.Popen(command, stdin=pipes, stdout=pipes, text=True) for _ in range(2)]
    try:
        for worker in workers:
            print(file=worker.stdin, flush=True)
        acknowledged = [worker.stdout.readline().strip() for worker in workers]
        recorder = Recorder(path)
        with ThreadPoolExecutor(4) as pool:
            acknowledged += pool.map(lambda _: recorder.decide({}, ["a", "b"]).event_id, range(400))
    finally:
        for worker in workers:
            worker.kill()
    for worker in workers:
        acknowledged += worker.stdout.read().split()
        worker.communicate()
    assert len(set(acknowledged)) == len(acknowledged) > 402
    assert set(acknowledged) <= set(bl.read_log(path).event_id.text("event_id"))


def test_a_softmax_that_overflows_logs_nothing(path):
    recorder = Recorder(path, fitted(SoftmaxPolicy()))
    with pytest.raises(bl.InputError, match="infinite"):
        recorder.decide({"age": "inf", "zip": "7"})
    assert path.read_bytes() == b""


def test_bad_calls_log_nothing(path, tmp_path):
    recorder, good = Recorder(path, fitted(RidgePolicy()), floor=0.3), {"age": 1, "zip": "7"}
    for call, message in [
        (lambda: recorder.decide({"age": 1}), "lacks 'zip'"),
        (lambda: recorder.decide(good | {"age": "old"}), "not a number"),
        (lambda: recorder.decide(good | {"age": np.inf}), "infinite"),
        (lambda: recorder.decide(good | {"tags": [1]}), "is a list"),
        (lambda: recorder.decide(good, ["a", "a"]), "repeated"),
        (lambda: recorder.decide(good, [*"abcd"]), "at most 0.25"),
        (lambda: recorder.reward("event", np.nan), "reward must be a number"),
        (lambda: Recorder(path, floor=0), "floor must be"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            call()
    assert path.read_bytes() == b""
    (tmp_path / "notes.csv").write_text("a,b\n")
    with pytest.raises(bl.InputError, match="not a Recorder's log"):
        Recorder(tmp_path / "notes.csv")


@pytest.mark.parametrize("learner", [PolicyTree(), SoftmaxPolicy()], ids=repr)
def test_policy_files(learner, tmp_path):
    save_policy(policy := fitted(learner), file := tmp_path / "policy.json")
    assert load_policy(file) == policy
    with pytest.raises(bl.InputError, match="exists"):
        save_policy(policy, file)
    data = json.loads(file.read_text())
    for change in ({"format_version": 2}, {"actions": ["a"]}, {"columns": {}}, {"kind": "net"}):
        file.write_text(json.dumps(data | change))
        with pytest.raises(bl.InputError, match="not a policy that this banditlab reads"):
            load_policy(file)

import csv

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, issparse

from banditlab.logs import Log, guard_cell, read_log, write_log

IDS = ["=1+1", "a", "A", " x; y ", "'q", "007", '<script>"\n']
SUFFIXES = [".csv", ".csv.gz", ".parquet"]


def rich_log(wrap=np.asarray):
    random, rows = np.random.default_rng(0), 12
    eligible = random.random((rows, len(IDS))) < 0.5
    codes = np.arange(rows) % 6 + 1
    eligible[np.arange(rows), codes] = eligible[:, 0] = True
    context = {
        "zip": pd.Categorical(["007", "7", None] * 4),
        "reward": random.normal(size=rows),
        "target_age": [1.0, np.nan] * 6,
        "@odd name": ["-a", "+b"] * 6,
        "empty": pd.Categorical([None] * rows),
    }
    return Log(
        action=pd.Categorical.from_codes(codes, IDS),
        reward=random.normal(size=rows),
        context=pd.DataFrame(context),
        logging_probabilities=wrap(eligible / eligible.sum(axis=1, keepdims=True)),
        eligible=eligible,
        event_id=[f"e{row}" for row in range(rows)],
        user_id=list("uvw") * 4,
        position=["1", "2"] * 6,
        logger_id=["old", "new"] * 6,
        time=pd.date_range("2024-01-01 00:00:00.123456", periods=rows),
        row_weight=random.random(rows) + 1,
        action_features=pd.DataFrame({"price": random.random(7), "kind": ["1", None, *"22222"]}),
        candidate_features=random.normal(size=(rows, len(IDS), 2)),
        propensity_floor=0.1,
        reward_range=(-9, 9),
        adaptive=True,
        reward_is_cost=True,
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
def test_a_log_reads_back_whole(tmp_path, suffix, wrap):
    log, path = rich_log(wrap), tmp_path / f"log{suffix}"
    write_log(log, path, extra={"target_a": np.ones(12), "target_A": np.zeros(12)})
    back = read_log(path)
    assert list(back.actions) == IDS
    for name in ("context", "action_features", "candidate_features"):
        ours, theirs = getattr(log, name), getattr(back, name)
        assert list(map(str, ours.dtypes)) == list(map(str, theirs.dtypes))
        assert ours.astype(object).equals(theirs.astype(object))
    assert log.to_frame().astype(object).equals(back.to_frame().astype(object))
    assert issparse(back.logging_probabilities) == (wrap is csr_array)
    for name in ("propensity_floor", "reward_range", "adaptive", "reward_is_cost"):
        assert getattr(back, name) == getattr(log, name)
    assert back.other.numbers(["target_a", "target_A"])[0].tolist() == [1, 0]
    assert (back.left_out, back.notes) == ((), ())
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_no_csv_cell_is_a_formula(tmp_path):
    write_log(rich_log(), path := tmp_path / "log.csv", extra={"=x": ["@y"] * 12})
    with path.open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@", "-a"))]
    assert list(read_log(path).other.text("=x").categories) == ["@y"]


@pytest.mark.parametrize(
    ("text", "cell"), [("=1+1", "'=1+1"), ("-1+1", "'-1+1"), ("-1.5", "-1.5"), ("tea", "tea")]
)
def test_guard_cell(text, cell):
    assert guard_cell(text) == cell


@pytest.fixture
def simple(tmp_path):
    log = Log(action=[0, 2], reward=[1, 0], propensity=[0.5, 0.25], context=np.eye(2), actions=4)
    write_log(log, path := tmp_path / "day1.csv")
    return path


def test_a_stored_log_is_a_plain_table(simple):
    frame = pd.read_csv(simple)
    assert list(frame["propensity"]) == [0.5, 0.25]
    log = read_log(frame[::-1].rename(columns=str.upper))
    assert (list(log.actions), list(log.context)) == ([0, 1, 2, 3], ["x0", "x1"])
    assert list(read_log(simple, context=["x1"]).context) == ["x1"]


def test_stored_logs_can_be_globbed(simple, refused):
    log = Log(action=[5], reward=[1], propensity=[0.1], context=[[7, 8]])
    write_log(log, simple.with_name("day2.csv"))
    both = read_log(simple.with_name("day*.csv"))
    assert (list(both.action), len(both.actions)) == ([0, 2, 5], 6)
    write_log(log.replace(context=None), simple.with_name("day3.csv"))
    refused(lambda: read_log(simple.with_name("day*.csv")), "differ in context")


@pytest.mark.parametrize(
    ("new", "fact"), [('version"":2', "format version 2"), ('oops"":1', "damaged")]
)
def test_other_metadata_is_refused(simple, refused, new, fact):
    simple.write_text(simple.read_text().replace('version"":1', new))
    refused(lambda: read_log(simple), fact)


def test_a_failed_write_is_named_and_harms_nothing(simple, refused):
    log, before = read_log(simple), simple.read_bytes()
    refused(lambda: write_log(log, simple.with_suffix(".xlsx")), ".parquet")
    refused(lambda: write_log(log, simple, extra={"x": [1]}), "1 row")
    refused(lambda: write_log(log, simple, extra={"reward": [1, 1]}), "'reward'")
    refused(lambda: write_log(log, simple / "inside.csv"), "Cannot write")
    assert simple.read_bytes() == before


def test_a_wide_log_reads_back(tmp_path):
    chances = np.full((2, 600), 1 / 600)
    write_log(Log(action=[0, 9], reward=[1, 0], logging_probabilities=chances), tmp_path / "w.csv")
    assert np.array_equal(read_log(tmp_path / "w.csv").logging_probabilities, chances)

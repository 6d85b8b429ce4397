"""Tables of many blocks, and long columns of ids, against the standard library."""

import csv
import io
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from banditlab.core import arrays
from banditlab.logs import files, ids, read_log, read_table, text_tables
from banditlab.logs.cells import TEXT


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    def read_blocks(path, encoding, _size=None, *rest, read=files.read_blocks, **more):
        return read(path, encoding, 150, *rest, **more)

    monkeypatch.setattr(files, "read_blocks", read_blocks)
    monkeypatch.setattr(text_tables, "read_blocks", read_blocks)
    monkeypatch.setattr(arrays, "LARGEST_IN_MEMORY", 1000)
    monkeypatch.setattr(ids, "SHARE_ROWS", 50)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_rows_keep_their_cells_and_lines_across_blocks(save, ending):
    random, text = np.random.default_rng(0), io.StringIO()
    words = ["007", "é", 'a "b"', "x,y", "one\ntwo\nthree"]
    rows = [[random.choice(words, p=[0.6, 0.1, 0.1, 0.1, 0.1]), row / 8] for row in range(200)]
    writer, lines = csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC), []
    writer.writerow(["word", "number"])
    for row in rows:
        text.write(ending * (random.random() < 0.05))
        lines.append(f"line {len(text.getvalue().splitlines()) + 1}")
        writer.writerow(row)
    table = read_table(save(text.getvalue()))
    found = zip(table.text("word"), table.numbers(["number"])[:, 0], strict=True)
    assert list(map(list, found)) == rows
    assert list(map(table.where, range(200))) == lines


def test_unexpected_columns_of_a_wide_table_outlive_its_file(save):
    header = ",".join(["action", "reward", *(f"c{at}" for at in range(60))])
    rows = [",".join(["a", "1", *(f"0{row + at}" for at in range(60))]) for row in range(9)]
    log = read_log(path := save("\n".join([header, *rows, ""])), context="c7")
    path.unlink()
    assert list(log.context["c7"]) == list(range(7, 16))
    for copy in (pickle.loads(pickle.dumps(log)), log):
        assert list(copy.other.text("c50")) == [f"0{row + 50}" for row in range(9)]


@pytest.mark.parametrize("late", ["2.50", " 2.50 ", "", "250%", "n/a"])
def test_columns_parsed_as_numbers_keep_their_text(save, late):
    cells = [*(f"0{row}.10" for row in range(40)), late, "7"]
    path = save("action,reward,x\n" + "".join(f"a,1,{cell}\n" for cell in cells))
    log = read_log(path, context="x")
    if late == "n/a":
        assert list(log.context["x"]) == cells
    else:
        expected = [*map(float, cells[:40]), 2.5 if late else np.nan, 7]
        np.testing.assert_array_equal(log.context["x"], expected)
    assert log.other.texts("x").to_pylist() == [cell.strip() or None for cell in cells]


def test_decimal_commas_in_a_later_file_put_an_earlier_one_in_doubt(save, refused):
    paths = [save("x;y\n1.250;a\n", "a.csv"), save("x;y\n2;0,5\n", "b.csv")]
    refused(lambda: read_table(paths).numbers(["x"]), "'1.250'", "decimal=comma")


def test_json_numbers_keep_their_spelling_as_ids(save):
    spellings = ["7"] * 30 + ["1.10", "1.1", "7", str(2**70), str(2**70 + 1)] + ['"\\ud83d"'] * 9
    lines = [f'{{"id": {cell}, "x": {row}.5}}\n' for row, cell in enumerate(spellings)]
    table = read_table(save("".join(lines), "log.jsonl"))
    assert list(table.numbers(["x"])[:, 0]) == [json.loads(line)["x"] for line in lines]
    assert list(table.text("id")) == [*spellings[:-9], *"?" * 9]


def random_ids(seed):
    random = np.random.default_rng(seed)
    cells = [f"{'x' * (number % 19)}{number}" for number in random.integers(300, size=400)]
    cells = [None if random.random() < 0.05 else cell for cell in cells]
    whole = pa.array(cells, TEXT)
    return cells, [whole[start : start + 37] for start in range(0, 400, 37)]


@pytest.mark.parametrize("collides", [False, True])
def test_ids_are_numbered_compared_and_matched(monkeypatch, collides):
    if collides:
        monkeypatch.setattr(ids, "_hashes", lambda cells: np.zeros(len(cells), np.uint64))
    (ours, pieces), (theirs, their_pieces) = random_ids(0), random_ids(1)
    codes, levels = ids.coded(pieces, 400)
    expected, known = pd.factorize(np.array(ours, object))
    assert (list(codes), levels.to_pylist()) == (list(expected), list(known))
    repeats = [row for row, cell in enumerate(ours) if cell and cell in ours[:row]]
    assert list(ids.repeats(pieces, 400)) == repeats
    places = [theirs.index(cell) if cell and cell in theirs else -1 for cell in ours]
    assert list(ids.locate(pieces, 400, their_pieces, 400)) == places


@pytest.mark.parametrize("kind", ["text", "integers", "mixed"])
def test_one_repeat_is_found_among_distinct_ids(tmp_path, kind):
    random = np.random.default_rng(0)
    for repeated in (None, *random.integers(500, size=8)):
        numbers = np.arange(700)
        numbers[600] = 600 if repeated is None else repeated
        for part, cells in enumerate(np.split(numbers, [500])):
            is_text = kind == "text" or (kind == "mixed" and part)
            table = pa.table({"id": cells.astype(str) if is_text else cells})
            pq.write_table(table, tmp_path / f"{part}.parquet")
        found = read_table(tmp_path / "*.parquet").source.repeats("id")
        assert list(found) == ([] if repeated is None else [600])


@pytest.mark.parametrize("levels", [["b", "a"], ["unused", "a", "b"]])
def test_stored_dictionaries_are_numbered_by_first_appearance(tmp_path, levels):
    frame = pd.DataFrame({"id": pd.Categorical(["b", "a", None, "b"] * 50, levels)})
    frame.to_parquet(path := tmp_path / "ids.parquet", row_group_size=75)
    for source in (frame, path):
        groups = read_table(source).groups("id")
        assert (list(groups.categories), list(groups.codes)) == (["b", "a"], [0, 1, -1, 0] * 50)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_may_be_stored_as_differences(tmp_path, encoding):
    path = tmp_path / "log.parquet"
    table = pa.table({"action": ["a", "b"] * 300, "reward": [1] * 600})
    pq.write_table(table, path, use_dictionary=False, column_encoding={"action": encoding})
    assert list(read_log(path).action) == ["a", "b"] * 300


@pytest.mark.parametrize("format", ["vw_cb", "vw_adf", "dsjson"])
def test_events_keep_their_features_and_lines_across_blocks(save, format):
    random, text, expected = np.random.default_rng(0), "", []
    for row in range(40):
        features = {f"x{at}": int(random.integers(1, 9)) for at in random.permutation(4)[:2]}
        chosen, is_labelled = int(random.integers(2)), row % 7 != 3
        words = " ".join(f"{name}:{value}" for name, value in features.items())
        label = f"{chosen + 1}:{-row}:0.5 " * is_labelled
        record = {"c": features | {"_multi": [{"_tag": "1"}, {"_tag": "2"}]}, "a": [1, 2]}
        if is_labelled:
            record |= {"_labelIndex": chosen, "_label_cost": -row, "_label_probability": 0.5}
            line = f"line {len(text.splitlines()) + 1}"
            expected.append(
                [line, str(chosen + 1), row, *(features.get(f"x{at}", 0) for at in range(4))]
            )
        offers = "".join(f"{label * (at == chosen)}'{at + 1}| size:{at}\n" for at in range(2))
        text += {
            "vw_cb": f"{label}| {words}\n",
            "vw_adf": f"shared | {words}\n{offers}\n",
            "dsjson": json.dumps(record) + "\n",
        }[format]
    log = read_log(save(text, "log.txt"), format=format)
    rows = zip(
        map(log.where, range(len(log))), log.action, log.reward, *log.context.T.values, strict=True
    )
    assert (list(map(list, rows)), log.rows_read) == (expected, 40)

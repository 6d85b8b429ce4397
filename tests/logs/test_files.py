"""Dialects, spellings, paths and damaged files."""

import gzip
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from banditlab.core import arrays
from banditlab.logs import files, read_log, read_table, write_log

HEADER = "action,reward,propensity\n"
PLAIN = HEADER + "007,1,0.5\n7,0,0.25\nNA,1,0.125\n"


@pytest.mark.parametrize(
    ("text", "last_line"),
    [
        (PLAIN, 4),
        (PLAIN.rstrip(), 4),
        (PLAIN.replace(",", "\t"), 4),
        (PLAIN.replace(",", "|"), 4),
        (PLAIN.replace(",", ", "), 4),
        (PLAIN.replace(",", ";").replace(".", ","), 4),
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), 4),
        (PLAIN.replace("\n", "\r"), 4),
        (PLAIN.replace("\n", "\r\n", 2), 4),
        (PLAIN.replace("\n", ",\n"), 4),
        (PLAIN.replace(HEADER, " Action ,REWARD, Propensity\n"), 4),
        (PLAIN.replace("\n7", "\n\n,,\n  \n7") + "\n\n", 7),
        (PLAIN.replace("\n7", "\n , , \n7"), 5),
        ("Export,,\n\n" + PLAIN, 6),
        ("Clicks, March 2024\n" + PLAIN, 5),
        (PLAIN.replace("007", '"007" ').replace("0.25", '"0.25"'), 4),
        (PLAIN.replace("\n7", "\n\ufeff7"), 4),
        (PLAIN.replace(",1,", ",TRUE,").replace(",0,", ",false,"), 4),
        (PLAIN.replace("0.5", "50%").replace("0.25", '"25 %"'), 4),
        ('action,reward,propensity,x\n007,1,.5,"a\nb"\n7,0,2.5e-1,\nNA,1,0.125,\n', 5),
    ],
)
def test_dialects_change_nothing(save, text, last_line):
    log = read_log(save(text))
    assert list(log.action) == ["007", "7", "NA"]
    assert list(log.reward) == [1, 0, 1]
    assert list(log.propensity) == [0.5, 0.25, 0.125]
    assert log.where(2) == f"line {last_line}"


def test_padded_quotes_keep_their_escapes(save):
    assert list(read_table(save('a, b\n1, "x ""y"", z"\n')).text("b")) == ['x "y", z']


def test_types_are_not_guessed_from_the_first_rows(save):
    log = read_log(save(HEADER + "1,0,1\n" * 30_000 + "01,0.4,1\n"))
    assert (list(log.actions), log.reward[-1]) == (["01", "1"], 0.4)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,000", "2.5"], {}, [1000, 2.5]),
        (["1,000", "2,5"], {}, [1, 2.5]),
        (["1.234,5", "2.000"], {}, [1234.5, 2000]),
        (["1,234,567", "1 000.5"], {}, [1234567, 1000.5]),
        (["1,000", "2"], {"decimal": "point"}, [1000, 2]),
        (["1,000", "2.000"], {"decimal": "comma"}, [1, 2000]),
        (["$5.25", "($2.50)", "\u22121"], {}, [5.25, -2.5, -1]),
        (["yes", "No"], {}, [1, 0]),
    ],
)
def test_spellings_of_numbers(save, cells, options, values):
    path = save("id;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    for source in (path, pd.DataFrame({"x": cells})):
        assert list(read_table(source, **options).numbers(["x"])[:, 0]) == values


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ('x,y\n2,a\n"1,000",b\n', ["'1,000'", "line 3", "decimal=point"]),
        ("x;y\n1.000;0,5\n", ["'1.000'", "line 2", "decimal=comma"]),
        ("x,y\n1,a\nn/a,b\n1_0,c\n", ["'x' is not a number in 2 rows", "line 3", "'n/a'"]),
        ("x,y\n$1,a\n€2,b\n", ["not a number"]),
        ("x,y\n1,a\n,b\n", ["'x' is blank in 1 row", "line 3"]),
    ],
)
def test_doubtful_numbers_are_named(save, refused, text, facts):
    refused(lambda: read_table(save(text)).numbers(["x"]), *facts)


@pytest.mark.parametrize(
    ("cells", "date_format"),
    [
        (["2024-02-01 09:30:00", "2024-02-13"], None),
        (["2024-02-01T11:30:00+02:00", "2024-02-13T00:00:00.0000000Z"], None),
        (["01/02/2024 09:30", "13/02/2024"], None),
        (["2/1/24 9:30 AM", "2/13/24"], None),
        (["1 Feb 2024 09:30", "February 13 2024"], None),
        (["01.02.2024 09:30", "13.02.2024"], "day_first"),
        (["202402010930", "202402130000"], "%Y%m%d%H%M"),
    ],
)
def test_spellings_of_dates(save, cells, date_format):
    table = read_table(save(f"id,t\na,{cells[0]}\nb,{cells[1]}\n"), date_format=date_format)
    assert list(table.times("t")) == [
        np.datetime64("2024-02-01T09:30"),
        np.datetime64("2024-02-13"),
    ]


@pytest.mark.parametrize("cell", ["01/02/2024", "24-03-10", "10:30"])
def test_doubtful_dates_are_named(save, refused, cell):
    path = save(f"action,reward,time\na,1,{cell}\n")
    refused(lambda: read_log(path), cell, "line 2", "date_format=")


@pytest.mark.parametrize("line", [2, 5000])
@pytest.mark.parametrize("row", ["a,1\n", "a,1,0,5\n"])
def test_a_ragged_row_is_named(save, refused, line, row):
    path = save(HEADER + "a,1,0.5\n" * (line - 2) + row + "b,0,0.5\n" * 9)
    refused(lambda: read_log(path), f"line {line} has", "header has 3", "bad_lines=drop")
    log = read_log(path, bad_lines="drop")
    assert (len(log), log.rows_read) == (line + 7, line + 8)
    assert f"line {line}" in log.notes[0]


def test_independent_faults_are_named_together(save, refused):
    path = save("event_id," + HEADER + "e1,a,1,0.5\ne2,a,,0.5\ne3,b,0,0\ne1,a,1,0.5\n")
    mends = {"duplicates": "keep_first", "blank_reward": "zero", "bad_propensity": "drop"}
    refused(lambda: read_log(path), "line 3", "line 4", "line 5", *map("=".join, mends.items()))
    assert len(read_log(path, **mends)) == 2


def test_a_header_is_told_from_a_title(save, refused):
    assert len(read_log(save("Export,2024\naction,reward,a,b\nx,1,,\ny,0,,\n"))) == 2
    refused(lambda: read_log(save("action,reward\nx,1,0.5\ny,0,0.5\n")), "line 2 has 3 cells")


def test_a_stray_quote_never_drops_the_rows_after_it(save, refused):
    path = save(PLAIN + '"a,1,0.5\n' + "b,0,0.5\n" * 5)
    refused(lambda: read_log(path, bad_lines="drop"), "line 5", "quote")


def test_cut_off_files_are_named(save, refused, tmp_path):
    refused(lambda: read_log(save(PLAIN + "a,1")), "line 5", "cut off")
    refused(lambda: read_log(save(PLAIN + 'a,1,"0.')), "line 5", "cut off")
    assert "cut off" in read_log(save(PLAIN + "a,1,0.2")).notes[0]
    packed = gzip.compress((PLAIN + "a,1,0.5\n" * 9000).encode())
    refused(lambda: read_log(save(packed[:-9], "packed.csv")), "cut off")
    write_log(read_log(save(PLAIN)), whole := tmp_path / "log.parquet")
    refused(lambda: read_log(save(whole.read_bytes()[:-20], "cut.parquet")), "cut off")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(save, refused, encoding):
    path = save((HEADER + "a,0,0.5\n" * 300 + "café,1,0.5\n").encode(encoding))
    refused(lambda: read_log(path), "not UTF-8", f"encoding={encoding}")
    assert list(read_log(path, encoding=encoding).actions) == ["a", "café"]


@pytest.mark.parametrize(
    ("content", "fact"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("action,reward,reward\na,1,1\n", "2 columns named 'reward'"),
        (b"PK\x03\x04rest", "Excel"),
        ('[{"action": "a", "reward": 1}]', "JSON Lines"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested"),
        ('{"a":' * 50_000 + "1" + "}" * 50_000, "nested"),
        (",".join(f"c{n}" for n in range(25_001)), "25,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_files_are_named(save, refused, content, fact):
    refused(lambda: read_log(save(content, "log")), fact)


def test_an_endless_line_is_refused(save, refused):
    refused(lambda: read_log(save("x" * (files.LONGEST_LINE + 1))), "limit")


@pytest.mark.parametrize("name", ["a[1]*?", 'it\'s "é"', "~", "back\\slash[0]", "k=v/{a,b}"])
@pytest.mark.parametrize("suffix", [".csv.gz", ".parquet"])
def test_paths_may_hold_any_character(save, tmp_path, monkeypatch, name, suffix):
    log = read_log(save(PLAIN, name + ".csv"))
    save("a decoy that the name would match as a glob", "a1xy" + suffix)
    monkeypatch.chdir(tmp_path)
    write_log(log, name + suffix)
    assert read_log(name + suffix).to_frame().equals(log.to_frame())


def test_sources_that_are_not_files_are_refused(refused, tmp_path):
    refused(lambda: read_log("scheme://folder/log.csv"), "URL")
    refused(lambda: read_log(tmp_path), "folder")
    refused(lambda: read_log(tmp_path / "*.csv"), "No file matches")
    refused(lambda: read_log(3), "Expected a path")


def test_a_glob_aligns_columns_by_name(save, tmp_path, refused):
    first = save(PLAIN, "day2.csv")
    second = save("Propensity;Action;Reward;extra\n\n0,75;b;0;x\n", "day10.csv.gz")
    log = read_log(tmp_path / "day*")
    assert list(log.propensity) == [0.5, 0.25, 0.125, 0.75]
    assert log.where(3) == f"line 3 of {second}"
    assert "lacks extra" in log.notes[0]
    refused(lambda: read_log([first, first]), "2 times")
    refused(lambda: read_log([first, save('{"a": 1}', "b.jsonl")]), "differ in format")


def test_json_lines(save, refused):
    lines = (
        '{"action": "007", "reward": true, "user": {"age": 30}, "eligible": ["007", 7]}\n\n'
        '{"reward": 0.5, "action": 7, "late": null, "eligible": [7]}\n'
    )
    log = read_log(save(lines, "log.jsonl.gz"), context="user.*")
    assert (list(log.action), list(log.reward), log.where(1)) == (["007", "7"], [1, 0.5], "line 3")
    assert log.context["user.age"].fillna(-1).tolist() == [30, -1]
    assert log.eligible.toarray().tolist() == [[True, True], [False, True]]
    misspelt = save(lines + '{"action": 7, "rewrad": 1, "eligible": [7]}', "log.jsonl")
    refused(lambda: read_log(misspelt), "reward is blank", "line 4")
    refused(lambda: read_log(save(lines + '{"action": 7, "rew', "log.jsonl")), "line 4", "cut off")


def test_parquet_types(tmp_path):
    row = {
        "reward": True,
        "action": 3.0,
        "propensity": Decimal("0.25"),
        "eligible": [3, 4],
        "who": {"age": 30},
        "time": pd.Timestamp("2024-01-01 02:00:00+02:00"),
    }
    for part, order in enumerate([list(row), list(row)[::-1]]):
        pq.write_table(pa.Table.from_pylist([row]).select(order), tmp_path / f"{part}.parquet")
    log = read_log(tmp_path / "*.parquet", context=["who.age"])
    assert (list(log.actions), list(log.reward), log.propensity[1]) == (["3", "4"], [1, 1], 0.25)
    assert (log.context.iloc[0, 0], log.time[0]) == (30, np.datetime64("2024-01-01"))
    assert log.where(1) == f"row 1 of {tmp_path / '1.parquet'}"


def test_a_frame_may_hold_arrow_lists_and_sparse_ids():
    lists = pd.array([["a", "b"], ["b"]], pd.ArrowDtype(pa.list_(pa.string())))
    ids = pd.arrays.SparseArray([0, 1])
    log = read_log(pd.DataFrame({"action": "b", "reward": 1, "eligible": lists, "event_id": ids}))
    assert log.eligible.toarray().tolist() == [[True, True], [False, True]]
    assert list(log.event_id.text("event_id")) == ["0", "1"]


def test_a_frame_may_hold_string_views():
    ids = pd.arrays.ArrowExtensionArray(pa.array(["a", "b", "a"], pa.string_view()))
    log = read_log(pd.DataFrame({"action": ids, "user_id": ids, "reward": 1}))
    assert list(log.action) == list(log.user_id) == ["a", "b", "a"]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_keep_their_unit(tmp_path, unit):
    seen = pa.array([1, 2, 3000], pa.duration(unit))
    pq.write_table(pa.table({"action": list("aba"), "reward": seen}), tmp_path / "log.parquet")
    assert list(read_log(tmp_path / "log.parquet").reward) == [1, 2, 3000]


def test_binary_ids_become_text_that_a_csv_file_can_hold(tmp_path):
    table = pa.table({"action": [b"a\x00", b"\xff\\", b"\n"], "reward": [0, 1, 0]})
    pq.write_table(table, tmp_path / "log.parquet")
    write_log(read_log(tmp_path / "log.parquet"), tmp_path / "log.csv")
    assert list(read_log(tmp_path / "log.csv").action) == [r"a\x00", r"\xFF\x5C", r"\x0A"]


def test_a_frame_may_hold_arrow_dates():
    days = np.array(["2024-01-02", "2024-03-01"], "datetime64[D]")
    time = pd.arrays.ArrowExtensionArray(pa.array(days))
    assert (read_log(pd.DataFrame({"action": "b", "reward": 1, "time": time})).time == days).all()


def test_a_long_log_keeps_its_order_in_mapped_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "LARGEST_IN_MEMORY", 1000)
    monkeypatch.setattr("banditlab.logs.columns.MOST_NAMED_GROUPS", 100)
    monkeypatch.setattr("banditlab.logs.ids.SHARE_ROWS", 70_000)
    path, row = tmp_path / "long.parquet", np.arange(300_000)
    columns = {"event_id": row % 299_990, "user_id": [f"u{at // 7}" for at in range(len(row))]}
    columns |= {"action": row % 11, "reward": row, "x": row / 2}
    pq.write_table(pa.table(columns), path, row_group_size=20_000)
    log = read_log(path, context="x", duplicates="keep_first")
    row = row[:-10]
    assert np.array_equal(log.reward, row)
    assert np.array_equal(log.context["x"], row / 2)
    assert np.array_equal(log.action.codes, row % 11)
    assert np.array_equal(log.user_id.codes, row // 7)
    assert log.take([70]).to_frame()["user_id"][0] == "u10"


def test_columns_are_read_on_demand(save, tmp_path, refused):
    log = read_log(path := save(PLAIN))
    path.unlink()
    assert list(pickle.loads(pickle.dumps(log)).other.text("action")) == ["007", "7", "NA"]
    write_log(log, stored := tmp_path / "log.parquet")
    again = read_log(stored)
    write_log(log.take([0]), stored)
    refused(lambda: again.other.text("action"), "has changed")

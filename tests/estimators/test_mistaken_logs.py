"""The sixteen small logs that each hold a mistake, through the command line."""

import json
import re
from pathlib import Path

import pytest

from banditlab.reports import files

NAMED = {
    "04": ["orchid", "never logged", "3 of 8 rows (37.5%)"],
    "05": ["propensity", "2 rows", "line 4"],
    "06": ["propensity", "above 1 in 5 of 6 rows", "percent"],
    "07": ["every propensity is 1", "no exploration", "target differs on 4 of 8 rows"],
    "08": ["reward", "3 rows", "line 3", "as 0", "drop"],
    "09": ["event_id", "k1", "2 extra rows"],
    "10": ["every reward is 0"],
    "11": ["target columns", "2 rows", "line 3", "sum 2"],
    "13": ["not eligible", "2 of 6 rows", "line 3", "pen"],
    "14": ["line 14", "weight 500", "effective sample size is about 1.07", "outside the reward"],
    "15": ["no target action occurs in the log", "3.0, 8.0", "3, 8"],
    "16": ["user_id", "4 users"],
}


def check_numbers(expected):
    result = json.loads(Path("out/result.json").read_text())
    (target,) = result["targets"].values()
    found = {name: target["estimates"][name]["value"] for name in ("ips", "snips")}
    assert found == pytest.approx({name: expected[name] for name in found}, abs=1e-9)
    assert result["rows"] == expected["rows"]
    assert target["interval"][0] < target["interval"][1]
    return result, target


@pytest.mark.parametrize("index", range(16))
def test_case(index, shared, cli, monkeypatch):
    monkeypatch.setattr(files, "save_figure", lambda draw, path, formats: path.write_bytes(b""))
    case = json.loads((shared / "cases/cases.json").read_text())["cases"][index]
    log = [f"log={shared / 'cases' / case['file']}"]
    log += (
        [f"target.file={shared / 'cases' / case['target_file']}"] if "target_file" in case else []
    )
    run = cli("evaluate out=out", *log)
    for fact in NAMED.get(case["file"][:2], []):
        assert fact in (run.failure or run.stdout).lower()
    if case["outcome"] == "error":
        assert len(run.failure.splitlines()) <= 2
        assert not Path("out/result.json").exists()
        repairs = re.findall(r"\w+=\w+", run.failure)
        for expected, repair in zip(case.get("after_fix", {}).values(), repairs, strict=False):
            assert cli("evaluate out=out", *log, repair).failure is None
            check_numbers(expected)
        assert len(repairs) >= len(case.get("after_fix", {}))
        if "uniform_over_eligible" in case:
            cli("evaluate out=out target=uniform", *log)
            check_numbers(case["uniform_over_eligible"])
        return
    result, target = check_numbers(case["expected"])
    assert target["verdict"] == "cannot_tell"
    if case["outcome"] == "ok":
        assert all("sample is small" in warning for warning in result["warnings"])
    if by_user := case["expected"].get("ips_se_by_user"):
        assert target["estimates"]["ips"]["std_error"] == pytest.approx(by_user)

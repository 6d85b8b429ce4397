"""`banditlab evaluate` on a long Parquet log with 10 features, 10 actions and the default model.

python benchmarks/scale.py 10_000_000 100_000_000

The log and the working files take about 170 bytes a row in the temporary folder.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb


def write_log(path, rows):
    """The target's true value is 0.15, and the logger's 0.105."""
    features = ", ".join(f"random()::FLOAT AS x{index}" for index in range(10))
    duckdb.sql("SET preserve_insertion_order = false")
    duckdb.sql(f"""
        WITH drawn AS (
            SELECT {features}, floor(10 * random())::INT AS action, random() AS luck
            FROM range({rows})
        ), chosen AS (SELECT *, least(floor(10 * x0), 9)::INT AS target_action FROM drawn)
        SELECT * EXCLUDE luck, 0.1::DOUBLE AS propensity,
               (luck < 0.2 * x1 + 0.05 * (action = target_action)::INT)::INT AS reward
        FROM chosen
    """).write_parquet(str(path))


def measure(rows):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, __file__, "--write", f"{folder}/log.parquet", str(rows)], check=True
        )
        command = [sys.executable, "-m", "banditlab", "evaluate", "log=log.parquet", "context=[x*]"]
        start = time.perf_counter()
        process = subprocess.Popen([*command, "out=run"], cwd=folder, stdout=subprocess.DEVNULL)
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
        low, high = json.loads(Path(folder, "run/result.json").read_text())["targets"]["target"][
            "interval"
        ]
    print(
        f"{rows:,} rows: {seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} CPU-s), "
        f"{usage.ru_maxrss / 1024:,.0f} MB at most, value [{low:.4f}, {high:.4f}] for a true 0.15"
    )


if __name__ == "__main__":
    if sys.argv[1] == "--write":
        write_log(sys.argv[2], int(sys.argv[3]))
    else:
        for size in sys.argv[1:]:
            measure(int(size))

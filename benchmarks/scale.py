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

import numpy as np
import pyarrow as pa
import pyarrow.parquet

PART = 250_000


def draw(rng, rows):
    """The target's true value is 0.15, and the logger's 0.105."""
    context, action = rng.random((10, rows), np.float32), rng.integers(10, size=rows)
    wanted = (10 * context[0]).astype(int).clip(max=9)
    reward = rng.random(rows) < 0.2 * context[1] + 0.05 * (action == wanted)
    columns = {f"x{index}": column for index, column in enumerate(context)}
    columns |= {"action": action, "target_action": wanted, "reward": reward.astype(int)}
    return pa.table(columns | {"propensity": np.full(rows, 0.1)})


def write_log(path, rows):
    rng = np.random.default_rng(0)
    with pa.parquet.ParquetWriter(path, draw(rng, 1).schema) as writer:
        for start in range(0, rows, PART):
            writer.write_table(draw(rng, min(PART, rows - start)))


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

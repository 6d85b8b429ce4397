"""One side of one job, in a process of its own. It prints a JSON line a size.

python -m benchmarks.speed.worker AREA JOB SIDE FOLDER SIZE ...
"""

import json
import re
import resource
import sys
import time
from pathlib import Path

from .jobs import Reported, jobs_of

ENOUGH_SECONDS = 0.5  # a quicker call is repeated, and its best time counts
MOST_REPEATS = 5


def peak_megabytes():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def system_seconds():
    return resource.getrusage(resource.RUSAGE_SELF).ru_stime


def seconds_of(call):
    """In all, and without the system's share, which is mostly the handing out of fresh memory."""
    start, system = time.process_time(), system_seconds()
    answer = call()
    if isinstance(answer, Reported):
        return float(answer), float(answer)
    spent = time.process_time() - start
    return spent, spent - (system_seconds() - system)


def measure(call):
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from what is held now
    held = peak_megabytes()
    times = [seconds_of(call)]
    peak = peak_megabytes()
    while sum(spent for spent, _ in times) < ENOUGH_SECONDS and len(times) < MOST_REPEATS:
        times.append(seconds_of(call))
    seconds = dict(zip(("seconds", "user_seconds"), min(times), strict=True))
    return {**seconds, "megabytes": peak, "added_megabytes": peak - held}


def main(area, name, side, folder, *sizes):
    job = jobs_of(area)[name]
    setup = job.python if side == "python" else job.peers[side]
    folders = {size: Path(folder, str(rows)) for size, rows in job.sizes.items()}
    setup(job.sizes["small"], folders["small"])()  # imports and compilation are not timed
    for size in sizes:
        figures = measure(setup(job.sizes[size], folders[size]))
        print("\n" + json.dumps({"size": size, **figures}), flush=True)
        if side != "python" and figures["seconds"] > job.patience:
            break


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Time everything that users call, on one core, and rank the gaps.

Each job runs at a small size, a usual one and ten times that: through Python, through the command
line, and in each peer that is installed. Times are CPU-seconds, and memory is the process's peak.
It needs Linux.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from .jobs import SIZES, area_names, jobs_of
from .running import run
from .tables import report

SIDES = ("python", "command", "peers")


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--areas", nargs="*", choices=area_names(), default=area_names())
    add("--only", default="", help="a regular expression for the jobs' names")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES)
    add("--sides", nargs="+", choices=SIDES, default=SIDES)
    add("--peers", nargs="+", default=(), metavar="PYTHON", help="interpreters that have peers")
    add("--core", type=int, default=min(os.sched_getaffinity(0)))
    add("--keep", type=Path, metavar="FILE", help="add the figures to FILE, and report all of it")
    return parser.parse_args()


def measured(options, area, failed):
    chosen = {"sizes": options.sizes, "sides": options.sides, "pythons": tuple(options.peers)}
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs_of(area).items():
            if re.search(options.only, name):
                print(f"{area}: {name}", file=sys.stderr)
                try:
                    yield from run(area, job, Path(folder), **chosen)
                except RuntimeError as error:
                    print(error, file=sys.stderr)
                    failed.append(name)


def main():
    options = arguments()
    os.sched_setaffinity(0, {options.core})
    failed = []
    with options.keep.open("a+") if options.keep else tempfile.TemporaryFile("w+") as kept:
        for area in options.areas:
            for record in measured(options, area, failed):
                print(json.dumps(record), file=kept, flush=True)
        kept.seek(0)
        print(report([json.loads(line) for line in kept]))
    if failed:
        sys.exit(f"These jobs failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

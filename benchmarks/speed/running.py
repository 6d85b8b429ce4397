"""Run each side of a job in a fresh process, and collect the figures."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# Users' Pythons keep their bytecode, and start-up is part of a command's time.
ENVIRONMENT = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
# A child's peak memory starts at its parent's, so a small process stands between us and a command.
USAGE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def output_of(*words, folder):
    done = subprocess.run(words, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


@functools.cache
def python_for(needed, pythons):
    """The first interpreter that has a module, or ours for a program; None if it is nowhere."""
    probe = f"import importlib.util as u; print(u.find_spec({needed!r}) is not None)"
    for python in (*pythons, sys.executable):
        if output_of(python, "-c", probe, folder=ROOT).strip() == "True":
            return python
    return sys.executable if shutil.which(needed) else None


def in_python(python, area, job, side, folder, sizes):
    words = ("-m", "benchmarks.speed.worker", area, job.name, side, folder, *sizes)
    lines = output_of(python, *words, folder=folder).splitlines()
    return [json.loads(line) for line in lines if line.startswith('{"size"')]


def on_the_command_line(job, folder, size):
    rows = job.sizes[size]
    with tempfile.TemporaryDirectory() as out:
        words = ("-m", "banditlab", *job.command(rows, folder / str(rows)), f"out={out}/run")
        used = output_of(sys.executable, "-c", USAGE, sys.executable, *words, folder=out)
    seconds, megabytes = map(float, used.split())
    return {"size": size, "seconds": seconds, "megabytes": megabytes}


def run(area, job, folder, *, sizes, sides, pythons):
    """Yield a record for each side and size. `folder` keeps the files, which jobs may share."""
    for size in {"small", *sizes}:
        files = folder / str(job.sizes[size])
        files.mkdir(exist_ok=True)
        if job.write:
            job.write(job.sizes[size], files)
    found = {}
    if "python" in sides:
        found["python"] = in_python(sys.executable, area, job, "python", folder, sizes)
    if "command" in sides and job.command:
        found["command"] = [on_the_command_line(job, folder, size) for size in sizes]
    for peer in job.peers if "peers" in sides else ():
        if python := python_for(peer.split()[0], pythons):
            found[peer] = in_python(python, area, job, peer, folder, sizes)
        else:
            print(f"{job.name}: {peer} is not installed", file=sys.stderr)
    for side, records in found.items():
        for record in records:
            rows = job.sizes[record["size"]]
            yield {"area": area, "job": job.name, "side": side, "rows": rows, **record}

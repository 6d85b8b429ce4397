"""Where a sweep's cells run: here, in worker processes, or wherever a Hydra launcher sends them."""

import math
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import MissingConfigException
from joblib.externals.loky import ProcessPoolExecutor
from omegaconf import DictConfig

from banditlab.cli.composing import hydra_errors
from banditlab.cli.computing import Abandoned, Task, Worker
from banditlab.cli.overrides import Request
from banditlab.core.errors import InputError, suggestion
from banditlab.core.parallel import Progress, cores

WORTH_WORKERS = 4.0  # seconds of work; less is over before they have imported their libraries
PATIENCE = 0.5  # seconds for which a cell may hold up the workers' start, once it is compiled
CLUSTER_JOBS = 256  # as many as the Slurm launcher runs at once
LOCAL_LAUNCHERS = ("basic", "joblib", "submitit_local")
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
Tasks = Callable[[str], Task]  # from a key, so that only running cells have a config in memory


def compute_locally(
    worker: Worker, keys: list[str], task: Tasks, n_jobs: int | None, progress: Progress
) -> None:
    width, done = n_jobs or cores(), 0

    def report(share: float) -> None:
        progress((done + share) / len(keys))

    def count_one() -> None:
        nonlocal done
        done += 1
        report(0)

    if width == 1 or len(keys) == 1:
        for key in keys:
            worker.compute(task(key), width, report)
            count_one()
        return
    left = _begin_here(worker, keys, task, width, count_one)
    # Cells too few to go round get several threads each, so the last ones leave no core idle.
    whole = len(left) - len(left) % width
    with _Pool(worker, task, min(width, len(left)), count_one) as pool:
        pool.compute(left[:whole], 1)
        pool.compute(left[whole:], width // max(len(left) - whole, 1))


def _begin_here(
    worker: Worker, keys: list[str], task: Tasks, threads: int, count_one: Callable[[], None]
) -> list[str]:
    """Compile each kind of cell once, finish a short sweep, and return the keys that are left.

    The user's own code is never cached and may crash, so it is left to the workers.
    """
    firsts: dict[tuple[str, ...], str] = {}
    left, is_short = dict.fromkeys(keys), True
    for key in keys:
        if (found := task(key)).runs_own_code:
            is_short = False
        else:
            firsts.setdefault(found.kind, key)

    def attempt(key: str) -> bool:
        try:
            worker.compute(task(key), threads, _impatient())
        except Abandoned:
            return False
        del left[key]
        count_one()
        return True

    is_short &= all(list(map(attempt, firsts.values())))
    began = time.monotonic()
    for done, key in enumerate(list(left) if is_short else ()):
        if done and (time.monotonic() - began) / done * len(left) > WORTH_WORKERS:
            break
        if not attempt(key):
            break
    return list(left)


def _impatient() -> Progress:
    deadline = math.inf

    def check(share: float) -> None:
        nonlocal deadline
        if share > 0:
            deadline = min(deadline, time.monotonic() + PATIENCE)
        if time.monotonic() > deadline and share < 0.5:
            raise Abandoned

    return check


class _Pool:
    """Worker processes, of which a cell may kill one without harm to the other cells."""

    def __init__(self, worker: Worker, task: Tasks, size: int, count_one: Callable[[], None]):
        self.worker, self.task, self.size, self.count_one = worker, task, size, count_one
        self._executor: Any = None

    def __enter__(self) -> "_Pool":
        return self

    def __exit__(self, *error: object) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None

    def compute(self, keys: list[str], threads: int) -> None:
        waiting = deque(keys)
        while waiting:
            for key in self._until_broken(waiting, threads):  # which of them did it?
                if self._until_broken(deque([key]), threads):
                    self.worker.store.fail(key, "Its process died: a crash, or too little memory.")
                    self.count_one()

    def _until_broken(self, waiting: deque[str], threads: int) -> list[str]:
        """Compute cells until a process dies. Returns those that were under way then."""
        self._executor = self._executor or ProcessPoolExecutor(
            self.size, initializer=_serve, initargs=(os.getpid(),), env=ONE_THREAD
        )
        running: dict[Future[None], str] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 2 * self.size:
                    job = self._executor.submit(self.worker.compute, self.task(waiting[0]), threads)
                    running[job] = waiting.popleft()
                for job in wait(running, return_when=FIRST_COMPLETED).done:
                    job.result()
                    del running[job]
                    self.count_one()
        except BrokenExecutor:
            self.__exit__()
        return [key for key in running.values() if self.worker.store.read(key) is None]


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def compute_with_launcher(
    worker: Worker, keys: list[str], task: Tasks, request: Request
) -> str | None:
    """Deal the cells out to a launcher's jobs. Returns what went wrong with them, if anything."""
    is_local = request.launcher["hydra/launcher"] in LOCAL_LAUNCHERS
    jobs = min(len(keys), request.n_jobs or (cores() if is_local else CLUSTER_JOBS))
    if is_local:
        firsts = {task(key).kind: key for key in keys}
        for first in map(task, firsts.values()):
            if not first.runs_own_code:
                _compile(worker, first)
    scratch = Path(tempfile.mkdtemp(prefix="launch-", dir=worker.store.folder))
    for job in range(jobs):
        (scratch / f"{job}.tasks").write_bytes(pickle.dumps(list(map(task, keys[job::jobs]))))
    try:
        _launch(partial(_run_job, worker, scratch), jobs, request.launcher, scratch)
    except InputError:
        shutil.rmtree(scratch)
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        return f"Other jobs may still be running. The logs are in {scratch}.\n{cause}"
    shutil.rmtree(scratch, ignore_errors=True)
    return None


def _compile(worker: Worker, task: Task) -> None:
    def stop(share: float) -> None:
        if share > 0:
            raise Abandoned

    try:
        worker.compute(task, 1, stop)
    except Abandoned:
        return


def _launch(
    job: Callable[[DictConfig], None], jobs: int, launcher: dict[str, str], scratch: Path
) -> None:
    quiet = [{f"override hydra/{kind}_logging": "none"} for kind in ("job", "hydra")]
    sweep = {"dir": str(scratch).replace("${", r"\${"), "subdir": "."}
    settings = {"sweep": sweep, "output_subdir": None, "job": {"name": "banditlab"}}
    config = {"defaults": ["_self_", *quiet], "job": 0, "hydra": settings}
    ConfigStore.instance().store("banditlab_jobs", config)

    @hydra.main(version_base="1.3", config_path=None, config_name="banditlab_jobs")
    def main(config: DictConfig) -> None:
        job(config)

    # Only this setting is open to new keys; elsewhere a new key is a typing mistake.
    lines = [f"{'++' if 'parameters.' in k else ''}{k}={text}" for k, text in launcher.items()]
    arguments = ["banditlab", "--multirun", f"job=range({jobs})", *lines]
    environment = patch.dict(os.environ, HYDRA_FULL_ERROR="1", **ONE_THREAD)
    with hydra_errors(), patch.object(sys, "argv", arguments), environment:
        try:
            main()
        except MissingConfigException as error:
            name = launcher["hydra/launcher"]
            raise InputError(
                f"hydra/launcher={name} is not installed. {suggestion(name, error.options or ())}\n"
                "banditlab's extra `slurm` has the submitit launchers, and `joblib` that one."
            ) from None


def _run_job(worker: Worker, scratch: Path, config: DictConfig) -> None:
    threads = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    for task in pickle.loads((scratch / f"{config.job}.tasks").read_bytes()):
        if worker.store.read(task.key) is None:  # a job that was requeued goes on where it stopped
            worker.compute(task, min(threads, cores()))

"""A sweep's cells, computed on this machine: in this process, or in workers."""

import math
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from banditlab.cli.computing import Abandoned, Task, Worker
from banditlab.core.parallel import Progress, cores

WORTH_WORKERS = 4.0  # seconds of work; less is over before they have imported their libraries
PATIENCE = 0.5  # seconds for which a cell may hold up the workers' start, once it is compiled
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
        from joblib.externals.loky import ProcessPoolExecutor

        self._executor = self._executor or ProcessPoolExecutor(
            self.size, initializer=follow, initargs=(os.getpid(),), env=ONE_THREAD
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


def follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

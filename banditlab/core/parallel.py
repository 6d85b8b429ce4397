"""Independent jobs on threads, with progress and a prompt stop."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from banditlab.core.settings import Range, checked

T = TypeVar("T")
Jobs = Annotated[int, Range(-1, 1024)] | None
Progress = Callable[[float], object]  # is told the share of the work that is done
Advance = Callable[[float], None]  # a job says what further share of itself is done


def stream(seed: int, *key: int) -> np.random.Generator:
    """The random stream that belongs to `key`, whatever else is drawn and in whatever order."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def part_of(progress: Progress | None, index: int, count: int) -> Progress | None:
    """Progress through one of `count` equal parts of the work."""
    return None if progress is None else lambda share: progress((index + share) / count)


def cores() -> int:
    if _allowed:
        return _allowed[-1]
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_allowed: list[int] = []


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Make `cores` this process's share of the machine, while others have the rest."""
    _allowed.append(count)
    try:
        yield
    finally:
        _allowed.pop()


@cache
def _pools() -> Any:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Sums are then the same on any number of cores, and jobs do not fight over them."""
    limit: AbstractContextManager[Any] = _pools().limit(limits=1, user_api="blas")
    return limit


def thread_count(n_jobs: int | None, count: int) -> int:
    """How many threads `count` jobs get."""
    wanted: int | None = checked("n_jobs", n_jobs, Jobs)
    return min(count, wanted if wanted and wanted > 0 else cores())


class _StoppedError(Exception):
    pass


def spread_jobs(
    job: Callable[[int, Advance], T], count: int, n_jobs: int | None, progress: Progress | None
) -> list[T]:
    """The results of `job(0, advance)` to `job(count - 1, advance)`, in order."""
    threads = thread_count(n_jobs, count)
    lock, stopped, done = threading.Lock(), threading.Event(), 0.0

    def advance(share: float) -> None:
        nonlocal done
        if stopped.is_set():
            raise _StoppedError
        if progress:
            with lock:
                done += share / count
                progress(min(done, 1.0))

    with one_blas_thread():
        if threads == 1:
            return [job(index, advance) for index in range(count)]
        with ThreadPoolExecutor(threads) as pool:
            try:
                return list(pool.map(lambda index: job(index, advance), range(count)))
            finally:
                stopped.set()  # after an error or Ctrl-C, running jobs end at their next step

"""Processes that draw a command's figures, on cores that would otherwise be idle."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from typing import Any

from banditlab.cli.workers import follow
from banditlab.core.parallel import cores
from banditlab.reports.files import Mapper

MOST_PAINTERS = 4


@contextmanager
def painters(wanted: int, n_jobs: int | None = None) -> Iterator[Mapper]:
    """A `map` for figures. With cores to spare, its processes load matplotlib while we compute.

    They are forked, so that they import nothing else. That is safe on Linux before any work has
    begun, and a process that has matplotlib already is past that point.
    """
    width, pool = min(n_jobs or cores(), cores()), None
    if wanted and width > 1 and sys.platform == "linux" and "matplotlib" not in sys.modules:
        pool = _started(min(wanted, width))
    try:
        yield partial(_map, pool) if pool else map
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _started(size: int) -> ProcessPoolExecutor | None:
    try:
        pool = ProcessPoolExecutor(size, get_context("fork"), _get_ready, (os.getpid(),))
        pool.submit(int)  # processes start with the first job
    except (OSError, NotImplementedError):  # some sandboxes have no semaphores
        return None
    return pool


def _get_ready(parent: int) -> None:
    follow(parent)
    import_module("matplotlib.figure")
    import_module("matplotlib.backends.backend_agg")


def _map(pool: ProcessPoolExecutor, job: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
    with suppress(BrokenExecutor):  # a painter that was killed must not cost a long run its result
        return list(pool.map(job, *columns))
    return list(map(job, *columns))

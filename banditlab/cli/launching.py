"""A sweep's cells, computed wherever a Hydra launcher sends them."""

import os
import pickle
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import MissingConfigException
from omegaconf import DictConfig

from banditlab.cli.composing import hydra_errors, hydra_started
from banditlab.cli.computing import Abandoned, Task, Worker
from banditlab.cli.request import Request
from banditlab.cli.workers import ONE_THREAD, Tasks
from banditlab.core.errors import InputError, suggestion
from banditlab.core.parallel import cores

CLUSTER_JOBS = 256  # as many as the Slurm launcher runs at once
LOCAL_LAUNCHERS = ("basic", "joblib", "submitit_local")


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
    settings = {"sweep": sweep, "output_subdir": None}
    config = {"defaults": ["_self_", *quiet], "job": 0, "hydra": settings}
    ConfigStore.instance().store("banditlab_jobs", config)

    # Only this setting is open to new keys; elsewhere a new key is a typing mistake.
    lines = [f"{'++' if 'parameters.' in k else ''}{k}={text}" for k, text in launcher.items()]
    with hydra_started(), hydra_errors(), patch.dict(os.environ, ONE_THREAD):
        # `hydra.main` ends in this call, after reading sys.argv with a parser that fails on 3.14.
        runner: Any = GlobalHydra.instance().hydra
        try:
            runner.multirun("banditlab_jobs", job, [f"job=range({jobs})", *lines])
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

"""One cell of a sweep, computed and stored in whichever process it was sent to."""

import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from banditlab.cli.command import Command, Outcome
from banditlab.cli.composing import Composed, as_yaml
from banditlab.core.errors import InputError
from banditlab.core.parallel import Progress, one_blas_thread, using_cores
from banditlab.experiments.provenance import Input, versions
from banditlab.experiments.store import STORED, Store, write_json


class Task(NamedTuple):
    key: str
    cell: Composed
    inputs: list[Input]
    kind: tuple[str, ...]

    @property
    def runs_own_code(self) -> bool:
        return any(found.is_code for found in self.inputs)


class Abandoned(BaseException):
    """Raised from a progress report to drop a cell, which is then neither stored nor failed."""


@dataclass(frozen=True)
class Worker:
    command: Command
    store: Store
    versions: dict[str, str]  # of the process that planned the sweep

    def compute(self, task: Task, threads: int, progress: Progress | None = None) -> None:
        """A cell's own failure is recorded. Failing to store it, as on a full disk, is raised."""
        try:
            with using_cores(threads), one_blas_thread():
                outcome = task.cell.run(self.command, progress or (lambda share: None))
                self._refuse_changes(task)
        except (Exception, SystemExit) as error:
            self._fail(task, error)
            return
        try:
            with using_cores(threads):
                self.store.write(task.key, lambda folder: _fill(folder, task, outcome))
        except OSError:
            raise
        except Exception as error:
            self._fail(task, error)

    def _fail(self, task: Task, error: BaseException) -> None:
        if isinstance(error, InputError):
            self.store.fail(task.key, str(error))
        else:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(place.filename).name}, line {place.lineno}"
            message = f"{type(error).__name__}: {error} ({where})"
            self.store.fail(task.key, message, "".join(traceback.format_exception(error)))

    def _refuse_changes(self, task: Task) -> None:
        """A key was made from the files as they were at the start, so it must not hold others."""
        if versions() != self.versions:
            raise InputError("The worker has other versions of banditlab or its libraries.")
        for found in task.inputs:
            if found not in _imported and found.has_changed():
                raise InputError(f"{found.name} changed while the sweep ran. Run it again.")
            if found.is_code:
                _imported.add(found)


_imported: set[Input] = set()  # later edits to these files do not reach this process


def _fill(folder: Path, task: Task, outcome: Outcome) -> None:
    report, config = outcome.report, task.cell.config
    if outcome.write_more:
        outcome.write_more(folder)
    (folder / "config.yaml").write_text(as_yaml(config), encoding="utf-8")
    parts = {"result": report.result, "tables": report.tables, "warnings": report.warnings}
    write_json(folder / STORED, {"config": config, **parts})

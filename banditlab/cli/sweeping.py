"""Plan a sweep, have its missing cells computed, and report it."""

import shlex
import sys
from pathlib import Path
from typing import Any

from banditlab.cli.composing import Grid, Point, filled
from banditlab.cli.computing import Task, Worker
from banditlab.cli.painters import MOST_PAINTERS, painters
from banditlab.cli.terminal import print_report, progress_bar
from banditlab.cli.workers import compute_locally
from banditlab.core.errors import InputError, counted
from banditlab.experiments.provenance import digest_of, versions
from banditlab.experiments.results import Sweep
from banditlab.experiments.store import Plan, Store
from banditlab.reports.files import Mapper
from banditlab.reports.rebuilding import publish_sweep


def sweep(grid: Grid, out: Path) -> None:
    with painters(MOST_PAINTERS if grid.request.figures else 0, grid.request.n_jobs) as mapper:
        _sweep(grid, out, mapper)


def _sweep(grid: Grid, out: Path, mapper: Mapper) -> None:
    store = Store(out.absolute())
    plan, points = _plan(grid)
    number = store.add_plan(plan)
    missing = {key: point for key, point in points.items() if store.read(key) is None}
    for key in missing:
        store.forget_failure(key)
    stored = len(points) - len(missing)
    print(f"Cells in {out}: {stored:,} stored, {len(missing):,} to compute.", flush=True)
    try:
        trouble = _compute(grid, store, missing) if missing else None
    except (KeyboardInterrupt, OSError):
        place = shlex.quote(f"out={out}")
        print(f"Finished cells are kept. Run this again with {place} to go on.", file=sys.stderr)
        raise
    found = Sweep(store, plan)
    failures = found.failures
    if found.finished:
        print_report(publish_sweep(found, store.out, grid.request.figures, mapper), out)
    elif not found.waiting:  # a typing mistake, which should not hide the folder's last sweep
        store.plans()[number].unlink(missing_ok=True)
    total = counted(len(plan.cells), "cell")
    if failures:
        raise InputError(f"{len(failures):,} of {total} failed. {failures[0]}")
    if found.waiting:
        raise InputError(f"{found.waiting:,} of {total} did not finish. {trouble or ''}")


def _plan(grid: Grid) -> tuple[Plan, dict[str, Point]]:
    """The plan, and one point for each distinct cell."""
    points: dict[str, Point] = {}
    cells: dict[tuple[Any, ...], tuple[str, dict[str, Any]]] = {}
    for point in grid.points():
        config, choices = grid.compose(point)
        whole = filled(config)  # this imports the user's classes, so their files can be found
        inputs = [found.digest for found in grid.inputs.of(whole)]
        key = digest_of([grid.command.name, whole, choices, inputs, versions()])
        values = {name: _shown(override.value()) for name, override in point.items()}
        points.setdefault(key, point)
        cells.setdefault((key, *values.values()), (key, values))
    columns, record = grid.command.columns, grid.record(config)
    swept = grid.request.swept
    return Plan(record, swept, columns.labels, columns.measures, list(cells.values())), points


def _shown(value: Any) -> Any:
    if isinstance(value, list):
        return _shown(value[0]) if len(value) == 1 else f"[{','.join(map(str, value))}]"
    return str(value) if isinstance(value, dict) else value


def _compute(grid: Grid, store: Store, missing: dict[str, Point]) -> str | None:
    """Returns what went wrong with a launcher, if anything did."""

    def task(key: str) -> Task:
        cell = grid.compose(missing[key])
        return Task(key, cell, grid.inputs.of(filled(cell.config)), grid.kind(missing[key]))

    worker, request = Worker(grid.command, store, versions()), grid.request
    if request.launcher:
        from banditlab.cli.launching import compute_with_launcher

        return compute_with_launcher(worker, list(missing), task, request)
    with progress_bar(grid.command.name) as progress:
        compute_locally(worker, list(missing), task, request.n_jobs, progress)
    return None

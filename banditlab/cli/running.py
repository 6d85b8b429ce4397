"""Run a command once or as a sweep, and leave its folder."""

import os
from datetime import datetime
from pathlib import Path

from banditlab.cli.command import Command
from banditlab.cli.composing import Grid, as_yaml
from banditlab.cli.painters import painters
from banditlab.cli.request import parse
from banditlab.cli.terminal import print_report, progress_bar
from banditlab.core.parallel import cores, using_cores
from banditlab.experiments.store import RECORD, write_json
from banditlab.reports.files import write_run
from banditlab.reports.folder import check_folder, publishing


def run(command: Command, arguments: list[str]) -> None:
    request = parse(command, arguments)
    out = request.out or new_folder(command.name)
    check_folder(out)
    grid = Grid(command, request)
    if request.shows_config:
        configs = (as_yaml(grid.compose(point).config) for point in grid.points())
        print(*configs, sep="---\n", end="")
    elif request.is_sweep:
        from banditlab.cli.sweeping import sweep

        sweep(grid, out)
    else:
        _run_once(grid, out)


def new_folder(command: str) -> Path:
    return Path("outputs", command, f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{os.getpid()}")


def _run_once(grid: Grid, out: Path) -> None:
    formats, width = grid.request.figures, grid.request.n_jobs or cores()
    with (
        painters(1 if formats else 0, width) as mapper,
        using_cores(width),
        progress_bar(grid.command.name) as progress,
    ):
        cell = grid.compose({})
        outcome = cell.run(grid.command, progress)
        grid.inputs.of(cell.config)
        with publishing(out) as draft:
            write_run(outcome.report, draft, formats, mapper)
            (draft / "config.yaml").write_text(as_yaml(cell.config), encoding="utf-8")
            write_json(draft / RECORD, grid.record(cell.config), indent=2)
            if outcome.write_more:
                outcome.write_more(draft)
    print_report(outcome.report, out)

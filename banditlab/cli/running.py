"""Run a command once or as a sweep, and leave its folder."""

import os
from datetime import datetime
from pathlib import Path

from banditlab.cli.command import Command, Config, Outcome
from banditlab.cli.composing import as_yaml, launch
from banditlab.cli.overrides import parse
from banditlab.cli.sweeping import sweep
from banditlab.cli.terminal import print_report, progress_bar
from banditlab.reports.files import write_report
from banditlab.reports.folder import check_folder, publishing


def run(command: Command, arguments: list[str]) -> None:
    request = parse(command, arguments)
    stamp = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{os.getpid()}"
    out = request.out or Path("outputs", command.name, stamp)
    check_folder(out)

    def once(config: Config) -> None:
        with progress_bar(command.name) as progress:
            outcome = command.run(config, progress)
            _publish(outcome, config, out)
        print_report(outcome.report, out)

    if request.shows_config:
        launch(command, request, lambda config: print(as_yaml(config), end=""))
    elif request.is_sweep:
        sweep(command, request, out)
    else:
        launch(command, request, once)


def _publish(outcome: Outcome, config: Config, out: Path) -> None:
    with publishing(out) as draft:
        write_report(outcome.report, draft)
        (draft / "config.yaml").write_text(as_yaml(config), encoding="utf-8")
        if outcome.write_more:
            outcome.write_more(draft)

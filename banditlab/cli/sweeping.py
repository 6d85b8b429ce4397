"""Run every cell of a sweep, and report them together."""

import math
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser

from banditlab.cli.command import Command, Config
from banditlab.cli.composing import as_yaml, launch
from banditlab.cli.overrides import Request
from banditlab.cli.terminal import print_report, progress_bar
from banditlab.core.errors import InputError, counted
from banditlab.core.parallel import Progress
from banditlab.reports.files import write_report
from banditlab.reports.folder import publishing
from banditlab.reports.of_sweep import report_sweep


def sweep(command: Command, request: Request, out: Path) -> None:
    count = math.prod(len(list(request.overrides[key].sweep_iterator())) for key in request.swept)
    keys = {request.overrides[key].key_or_group: key for key in request.swept}
    in_process = "hydra/launcher" not in request.overrides
    with publishing(out) as draft, tempfile.TemporaryDirectory(dir=out, prefix=".cells-") as name:
        scratch = Path(name).resolve()
        with progress_bar(command.name) as progress:
            shown: Progress = progress if in_process else lambda share: None
            launch(
                command,
                request,
                lambda config: _run_cell(
                    command, config, keys, count, shown, scratch, draft.resolve()
                ),
                scratch,
            )
        paths = sorted(scratch.glob("*.cell"), key=lambda path: int(path.stem))
        cells = [pickle.loads(path.read_bytes()) for path in paths]
        failures = [cell["failure"] for cell in cells if "failure" in cell]
        finished = [cell for cell in cells if "failure" not in cell]
        if not finished:
            raise InputError(failures[0])
        summary = pd.concat([cell["summary"] for cell in finished], ignore_index=True)
        report = report_sweep(summary, request.swept, command.columns, failures)
        warnings = [warning for cell in finished for warning in cell["warnings"]]
        report = replace(report, warnings=[*report.warnings, *warnings])
        write_report(report, draft)
        settings = {
            key: str(o.input_line).partition("=")[2] for key, o in request.overrides.items()
        }
        (draft / "config.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    print_report(report, out)
    if failures:
        raise InputError(f"{len(failures)} of {counted(count, 'cell')} failed. {failures[0]}")


def _run_cell(
    command: Command,
    config: Config,
    keys: dict[str, str],
    count: int,
    progress: Progress,
    scratch: Path,
    draft: Path,
) -> None:
    """It may run in another process, so its results go through files."""
    hydra = HydraConfig.get()
    number, record = hydra.job.num, dict[str, Any]()
    overrides = OverridesParser.create().parse_overrides(list(hydra.overrides.task))
    values = {
        keys[o.key_or_group]: _cell_value(o.value()) for o in overrides if o.key_or_group in keys
    }
    name = " ".join(f"{key}={value}" for key, value in values.items())
    try:
        outcome = command.run(config, lambda share: progress((number + share) / count))
    except InputError as error:
        record["failure"] = f"{name}: {error}" if name else str(error)
    else:
        summary = outcome.report.tables["summary"]
        settings = {key: value for key, value in values.items() if key not in summary}
        record["summary"] = pd.DataFrame(settings, summary.index).join(summary)
        record["warnings"] = [f"{name}: {warning}" for warning in outcome.report.warnings]
        (folder := draft / "cells" / str(number)).mkdir(parents=True)
        (folder / "config.yaml").write_text(as_yaml(config), encoding="utf-8")
        if outcome.write_more:
            outcome.write_more(folder)
    (scratch / f"{number}.cell").write_bytes(pickle.dumps(record))


def _cell_value(value: Any) -> Any:
    return f"[{','.join(map(str, value))}]" if isinstance(value, list) else value

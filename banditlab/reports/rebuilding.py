"""From stored results to a folder of tables, figures and a page."""

import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import yaml
from matplotlib.figure import Figure

from banditlab.experiments.results import Run, Sweep
from banditlab.experiments.store import RECORD, Json, Store, write_json
from banditlab.reports.document import Report, Section
from banditlab.reports.files import write_csv, write_report
from banditlab.reports.folder import publishing
from banditlab.reports.of_simulation import draw_regret
from banditlab.reports.of_study import draw_accuracy
from banditlab.reports.of_sweep import MOST_STACKED_ROWS, report_sweep

ROWS_AT_ONCE = 20_000
# The figures of single runs that need nothing but the stored tables.
REDRAWN: dict[str, Callable[[Figure, Run], None]] = {
    "regret": lambda figure, run: draw_regret(figure, run.curves),
    "bias": lambda figure, run: draw_accuracy(figure, run.summary, run.result["level"]),
}


def publish_sweep(sweep: Sweep, formats: Sequence[str], out: Path | None = None) -> Report:
    report, out = report_sweep(sweep), out or sweep.store.out
    with Store(out).locked(), publishing(out) as draft:
        write_report(report, draft, formats)
        for name, rows in sweep.table_rows.items():
            if name != "summary" and rows <= MOST_STACKED_ROWS:
                stem = f"{name}_by_cell" if name in report.tables else name
                write_csv(_in_parts(sweep, name), draft, stem)
        settings = yaml.safe_dump(sweep.record["settings"], sort_keys=False, allow_unicode=True)
        (draft / "config.yaml").write_text(settings, encoding="utf-8")
        write_json(draft / RECORD, sweep.record, indent=2)
    return report


def _in_parts(sweep: Sweep, name: str) -> Iterator[pd.DataFrame]:
    step = max(1, ROWS_AT_ONCE * len(sweep.finished) // max(sweep.table_rows[name], 1))
    columns = list(dict.fromkeys([*sweep.plan.swept, *sweep.table_columns[name]]))
    for start in range(0, len(sweep.finished), step):
        yield sweep.table(name, sweep.finished[start : start + step]).reindex(columns=columns)


def publish_run(run: Run, source: Path, out: Path, formats: Sequence[str]) -> Report:
    def section(heading: str, text: str, table: object, figure: str | None) -> Section:
        shown = pd.DataFrame(table) if isinstance(table, dict) else None
        if figure is None or not (figure in REDRAWN or figure in kept):
            return Section(heading, text, shown)
        return Section(heading, text, shown, (figure, lambda blank: REDRAWN[figure](blank, run)))

    stems = {part["figure"] for part in run.page["sections"]} - {None, *REDRAWN}
    kept = {path.stem: path for path in source.glob("*.png") if path.stem in stems}
    sections = [section(**part) for part in run.page["sections"]]
    page: Json = run.page | {"table": pd.DataFrame(run.page["table"]), "sections": sections}
    report = Report(**page, result=run.result, tables=run.tables)
    with publishing(out, adding=out.resolve() == source.resolve()) as draft:
        for path in kept.values():
            shutil.copy(path, draft)
        write_report(report, draft, formats)
    if any(not (source / f"{stem}.{suffix}").exists() for stem in stems for suffix in formats):
        again = f"banditlab repeat {shlex.quote(str(source))} 'figures=[{','.join(formats)}]'"
        note = f"These figures are drawn from the data itself. For other formats, run: {again}"
        return replace(report, notes=[*report.notes, note])
    return report

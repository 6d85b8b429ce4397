"""From stored results to a folder of tables, figures and a page."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import yaml

from banditlab.experiments.results import Run, Sweep
from banditlab.experiments.store import RECORD, Json, Store, write_json
from banditlab.reports.document import Report, Section
from banditlab.reports.figures import runs
from banditlab.reports.figures.files import from_stored
from banditlab.reports.files import Mapper, write_csv, write_report
from banditlab.reports.folder import publishing
from banditlab.reports.of_sweep import MOST_STACKED_ROWS, report_sweep

ROWS_AT_ONCE = 20_000


def publish_sweep(sweep: Sweep, out: Path, formats: Sequence[str], mapper: Mapper) -> Report:
    report = report_sweep(sweep)
    with Store(out).locked(), publishing(out) as draft:
        write_report(report, draft, formats, mapper)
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
    figures = _figures(run)
    redrawn = figures if formats else {}
    stems = {part["figure"] for part in run.page["sections"]} - {None, *redrawn}
    pictures = {path.stem: path for path in source.glob("*.png") if path.stem in stems}

    def section(heading: str, text: str, table: Json | None, figure: str) -> Section:
        shown = None if table is None else pd.DataFrame(table)
        return Section(heading, text, shown, (figure, figures.get(figure)) if figure else None)

    page = {key: value for key, value in run.page.items() if key != "figures"}
    page |= {
        "table": pd.DataFrame(page["table"]),
        "sections": [section(**s) for s in page["sections"]],
    }
    report = Report(**page, result=run.result, tables=run.tables)
    with publishing(out, adding=out.resolve() == source.resolve()) as draft:
        for path in pictures.values():
            shutil.copy(path, draft)
        write_report(report, draft, formats)
    if stems and set(formats) - {"png"}:
        report.notes.append(
            "This run stored no data for its figures. `banditlab repeat` draws them."
        )
    return report


def _figures(run: Run) -> dict[str, partial[None]]:
    """A folder of release 0.1.0 has no figures' data, but two kinds need only its tables."""
    if "figures" in run.page:
        return {stem: from_stored(stored) for stem, stored in run.page["figures"].items()}
    stems = [part["figure"] for part in run.page["sections"]]
    if stems == ["regret"]:
        return {"regret": partial(runs.draw_regret, curves=run.curves)}
    if stems == ["bias"]:
        return {"bias": partial(runs.draw_accuracy, curves=run.summary, level=run.result["level"])}
    return {}

"""A report as files: JSON, tidy CSVs, figures and one self-contained page."""

import base64
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader

from banditlab.logs import guard_cell
from banditlab.reports.document import Report
from banditlab.reports.drawing import save_figure
from banditlab.reports.folder import FORMAT_VERSION

MOST_PAGE_ROWS = 500


def write_report(report: Report, folder: Path) -> None:
    result = _strict({"format_version": FORMAT_VERSION, **report.result})
    (folder / "result.json").write_text(json.dumps(result, indent=2, allow_nan=False) + "\n")
    for stem, table in report.tables.items():
        _guarded(table).to_csv(folder / f"{stem}.csv", index=False)
    images = {}
    for stem, draw in (section.figure for section in report.sections if section.figure):
        save_figure(draw, path := folder / f"{stem}.png")
        images[stem] = base64.b64encode(path.read_bytes()).decode()
    templates = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("page.html").render(
        report=report, images=images, most_rows=MOST_PAGE_ROWS
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _guarded(table: pd.DataFrame) -> pd.DataFrame:
    """The table with no cell that a spreadsheet would run as a formula."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = [guard_cell(cell) if isinstance(cell, str) else cell for cell in table[name]]
    return table.rename(columns=guard_cell)

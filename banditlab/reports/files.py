"""A report as files: JSON, tidy CSVs, figures and one self-contained page."""

import base64
import json
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader

from banditlab.experiments.store import FORMAT_VERSION, STORED, write_json
from banditlab.logs import guard_cell
from banditlab.reports.document import Report
from banditlab.reports.figures.files import FORMATS, as_stored, save_figure

MOST_PAGE_ROWS = 500
Mapper = Callable[..., Iterable[Any]]  # `map`, or one that draws figures in other processes


def write_run(
    report: Report, folder: Path, formats: Sequence[str] = FORMATS[:1], mapper: Mapper = map
) -> None:
    """A single run's report, and what `load` and `banditlab report` read it back from."""
    write_report(report, folder, formats, mapper)
    page = {k: v for k, v in vars(report).items() if k not in ("result", "tables")}
    page["sections"] = [vars(s) | {"figure": s.figure and s.figure[0]} for s in report.sections]
    page["figures"] = {stem: as_stored(draw) for stem, draw in report.figures.items()}
    write_json(folder / STORED, {"result": report.result, "tables": report.tables, "page": page})


def write_report(
    report: Report, folder: Path, formats: Sequence[str] = FORMATS[:1], mapper: Mapper = map
) -> None:
    """Figures are drawn if there are any `formats`, and then always as PNG too, for the page."""
    result = _strict({"format_version": FORMAT_VERSION, **report.result})
    with (folder / "result.json").open("w") as file:
        json.dump(result, file, indent=2, allow_nan=False)
        file.write("\n")
    for stem, table in report.tables.items():
        write_csv([table], folder, stem)
    stems = [section.figure[0] for section in report.sections if section.figure]
    paths = {stem: _file(folder, stem, "png") for stem in stems}
    figures = report.figures if formats else {}
    save = partial(save_figure, formats=formats)
    list(mapper(save, list(figures.values()), [paths[stem] for stem in figures]))
    images = {
        stem: base64.b64encode(path.read_bytes()).decode()
        for stem, path in paths.items()
        if path.exists()
    }
    templates = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("page.html").render(
        report=report, images=images, most_rows=MOST_PAGE_ROWS
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def write_csv(parts: Iterable[pd.DataFrame], folder: Path, stem: str) -> None:
    with _file(folder, stem, "csv").open("w", encoding="utf-8", newline="") as file:
        for index, part in enumerate(parts):
            _guarded(part).to_csv(file, index=False, header=index == 0)


def _file(folder: Path, stem: str, suffix: str) -> Path:
    """The stem may come from someone else's stored results, and must not lead out of `folder`."""
    return folder / f"{quote(stem, safe='')}.{suffix}"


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
        cells = table[name].tolist()
        safe = {cell: guard_cell(cell) for cell in {c for c in cells if isinstance(c, str)}}
        table[name] = [safe[cell] if isinstance(cell, str) else cell for cell in cells]
    return table.rename(columns=guard_cell)

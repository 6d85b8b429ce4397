"""Write a log to a file that reads back whole."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError, counted
from banditlab.core.paths import user_path
from banditlab.logs import arguments, stored
from banditlab.logs.layout import METADATA
from banditlab.logs.options import ROLES
from banditlab.logs.record import Log
from banditlab.logs.rows import categorical, recode
from banditlab.logs.source import as_text
from banditlab.logs.spelling import guard_cell, header_key

_FORMATS = {
    ".parquet": "FORMAT parquet",
    ".csv": "FORMAT csv, HEADER true, COMPRESSION none",
    ".csv.gz": "FORMAT csv, HEADER true, COMPRESSION gzip",
}


def write_log(
    log: Log, path: str | os.PathLike[str], *, extra: Mapping[str, Any] | None = None
) -> None:
    """Write `log` as Parquet or CSV, by the suffix of `path`, with any `extra` columns.

    The file appears whole or not at all.
    """
    path = user_path(path)
    suffix = next((suffix for suffix in _FORMATS if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise InputError(f"The name {path.name} must end in .parquet, .csv or .csv.gz.")
    frame, metadata = stored.flatten(log)
    columns: dict[str, Any] = {str(name): values.values for name, values in frame.items()}
    for name, values in (extra or {}).items():
        if name in columns or header_key(name) in (*ROLES, METADATA):
            raise InputError(f"The extra column {name!r} has a name that the log uses.")
        columns[name] = _extra_column(name, values, len(log))
    headers = _headers(list(columns))
    metadata["names"] = {header: name for header, name in headers.items() if header != name}
    table = {header: columns[name] for header, name in headers.items()}
    first_only = np.full(len(log), -1, np.int8)
    first_only[:1] = 0
    table[METADATA] = categorical(first_only, [stored.to_json(metadata)])
    cells = {
        header: _as_cells(values, guarded=suffix != ".parquet") for header, values in table.items()
    }
    _save(cells, path, _FORMATS[suffix])


def _extra_column(name: str, values: Any, rows: int) -> Any:
    if (found := arguments.length(name, values)) != rows:
        raise InputError(f"The extra column {name!r} has {counted(found, 'row')}, not {rows:,}.")
    values = arguments.as_flat(name, values)
    return values if values.dtype.kind in "biufM" else as_text(values)


def _headers(names: list[str]) -> dict[str, str]:
    """A header for each name that is inert, on one line, and unique even if case is ignored."""
    headers: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        header = guard_cell(" ".join(name.split())) or "~"
        while header.lower() in taken:
            header += "~"
        taken.add(header.lower())
        headers[header] = name
    return headers


def _as_cells(values: Any, guarded: bool) -> Any:
    if not isinstance(values, pd.Categorical):
        return values
    if not len(values.categories):
        return np.full(len(values), np.nan)
    levels = as_text(values.categories)
    texts = [guard_cell(text) if guarded else text for text in levels.categories]
    return recode(values, levels.codes, pd.Index(texts, dtype=object))


def _save(cells: dict[str, Any], path: Path, settings: str) -> None:
    import duckdb  # slow to load, and not needed for logs in memory

    from banditlab.logs.database import Database, first_line, identifier, literal

    frame = pd.DataFrame({f"c{at}": values for at, values in enumerate(cells.values())}, copy=False)
    selected = ", ".join(
        f"c{at}{'::VARCHAR' * isinstance(values, pd.Categorical)} AS {identifier(header)}"
        for at, (header, values) in enumerate(cells.items())
    )
    database = Database()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder,
            database.cursor(len(frame), 2 * len(cells)) as cursor,
        ):
            draft = Path(folder, "log").absolute()
            cursor.register("cells", frame)
            cursor.execute(f"COPY (SELECT {selected} FROM cells) TO {literal(draft)} ({settings})")
            draft.replace(path)
    except (OSError, UnicodeError, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"Cannot write {path}: {reason}.") from None

"""Write a log to a file that reads back whole."""

import gzip
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from banditlab.core.arrays import CHUNK_CELLS, release
from banditlab.core.errors import InputError, counted
from banditlab.core.paths import user_path
from banditlab.logs import arguments, stored
from banditlab.logs.cells import TEXT, Cells, text_of, to_json
from banditlab.logs.layout import METADATA
from banditlab.logs.options import ROLES
from banditlab.logs.record import Log
from banditlab.logs.rows import categorical
from banditlab.logs.source import as_text, ids_of
from banditlab.logs.spelling import guard_cell, header_key

_SUFFIXES = (".parquet", ".csv", ".csv.gz")


def write_log(
    log: Log, path: str | os.PathLike[str], *, extra: Mapping[str, Any] | None = None
) -> None:
    """Write `log` as Parquet or CSV, by the suffix of `path`, with any `extra` columns.

    The file appears whole or not at all.
    """
    path = user_path(path)
    suffix = next(filter(path.name.lower().endswith, _SUFFIXES), None)
    if suffix is None:
        raise InputError(f"The name {path.name} must end in .parquet, .csv or .csv.gz.")
    columns, metadata = stored.flatten(log), stored.describe(log)
    for name, values in (extra or {}).items():
        if name in columns or header_key(name) in (*ROLES, METADATA):
            raise InputError(f"The extra column {name!r} has a name that the log uses.")
        columns[name] = _extra_column(name, values, len(log))
    headers = _headers(list(columns))
    metadata["names"] = {header: name for header, name in headers.items() if header != name}
    table = {header: columns[name] for header, name in headers.items()}
    first_only = np.full(len(log), -1, np.int8)
    first_only[:1] = 0
    table[METADATA] = categorical(first_only, [to_json(metadata)])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
            draft = Path(folder, "log")
            _save(_batches(table, len(log), guarded=suffix != ".parquet"), draft, suffix)
            draft.replace(path)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"Cannot write {path}: {reason}.") from None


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


def _batches(table: dict[str, Any], rows: int, guarded: bool) -> Iterator[Any]:
    slicers = {header: _slicer(values, guarded) for header, values in table.items()}
    step = max(2 * CHUNK_CELLS // len(table), 2048)
    for start in range(0, max(rows, 1), step):
        yield pa.table({name: cut(slice(start, start + step)) for name, cut in slicers.items()})
        release()


def _slicer(values: Any, guarded: bool) -> Callable[[slice], Cells]:
    if isinstance(values, pa.ChunkedArray):
        return (_guarded(values) if guarded else values).__getitem__  # type: ignore[no-any-return]
    if not isinstance(values, pd.Categorical):
        return lambda rows: pa.array(values[rows], from_pandas=True)
    levels = pa.chunked_array(map(text_of, ids_of(values.categories.to_series())), TEXT)
    levels = (_guarded(levels) if guarded else levels).combine_chunks()
    return lambda rows: levels.take(pa.array(values.codes[rows], mask=values.codes[rows] < 0))


def _guarded(cells: Cells) -> Cells:
    """`guard_cell` on each, though only those with an odd first or last character need it."""
    is_odd = pc.match_substring_regex(cells, r"^[^\w\[{]|[^!-~]$").fill_null(False)
    if not pc.any(is_odd).as_py():
        return cells
    mended = pa.array(map(guard_cell, cells.filter(is_odd).to_pylist()), TEXT)
    whole = pc.replace_with_mask(cells.combine_chunks(), is_odd.combine_chunks(), mended)
    return pa.chunked_array([whole])


def _save(batches: Iterator[Any], path: Path, suffix: str) -> None:
    first = next(batches)
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("wb"))
        if suffix == ".parquet":
            from pyarrow.parquet import ParquetWriter  # slow to load

            # A dictionary of values that mostly differ would be built only to be given up.
            repeated = [
                name
                for name, cells in zip(first.column_names, first[:256].columns, strict=True)
                if len(cells.unique()) < 200
            ]
            writer = ParquetWriter(file, first.schema, use_dictionary=repeated, store_schema=False)
        else:
            if suffix == ".csv.gz":
                file = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
            writer = pyarrow.csv.CSVWriter(file, first.schema)
        with writer:
            for batch in chain([first], batches):
                writer.write_table(batch)

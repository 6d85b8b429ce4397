"""The rows of a file with one JSON object a line. A nested field is the column `user.age`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from banditlab.logs import files
from banditlab.logs.cells import TEXT, Cells, is_list, text_of, to_json
from banditlab.logs.files import BadLineError, Block, Places
from banditlab.logs.tables import leaf, leaves

BLOCK_LINES = 4096  # few, since each line may bring columns of its own

_MOST_OPENINGS = 256
_AS_WRITTEN = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def _parse_typed(block: Block) -> Any:
    """The block as Arrow reads it, if each line is one object and each field has one type."""
    codes = np.frombuffer(block.data, np.uint8)
    if (codes[starts := block.starts()] != ord("{")).any():
        return None
    if np.diff(starts, append=len(codes)).max() > 2 * _MOST_OPENINGS:
        # Arrow has no limit on nesting. The bit that is set makes [ into {.
        openings = np.flatnonzero(codes | 0x20 == ord("{"))
        if np.diff(np.searchsorted(openings, starts), append=len(openings)).max() > _MOST_OPENINGS:
            return None
    try:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1)
        table = pyarrow.json.read_json(pa.py_buffer(block.data), options)
        table.validate(full=b"\\" in block.data)  # an escape may be half a character
    except pa.ArrowException:
        return None
    is_whole = len(table) == block.size and table.num_columns
    return table.combine_chunks().to_batches()[0] if is_whole else None


def parse_regular(block: Block) -> dict[str, Cells] | None:
    """Numbers and dates keep their types here, and so lose their spelling."""
    if (batch := _parse_typed(block)) is None:
        return None
    ways = [way for way, _ in leaves(batch.schema)]
    columns = {".".join(way): leaf(batch, way) for way in ways}
    if len(columns) < len(ways) or max(map(len, ways), default=np.inf) > files.DEEPEST_NESTING:
        return None
    for name, cells in columns.items():
        if is_list(cells.type) and cells.type.value_type in (pa.string(), pa.int64(), pa.null()):
            columns[name] = text_of(cells.cast(pa.list_(TEXT)))
    return columns


def is_as_written(cells: Cells) -> bool:
    return cells.type in (TEXT, pa.string(), pa.int64(), pa.bool_(), pa.null())


def parse_rows(block: Block, path: Path, places: Places) -> dict[str, Cells]:
    """Every cell as it is written, with the line of each row, or its fault, put in `places`."""
    rows, numbers = [], []
    for line, text in enumerate(block.lines(), block.line):
        if not text.strip():
            continue
        cells: dict[str, str | None] = {}
        try:
            if not isinstance(record := files.parse_json(text, _AS_WRITTEN), dict):
                raise BadLineError("is not a JSON object")
            _flatten(record, "", cells, 1)
        except BadLineError as error:
            places.fault(path, line, error)
            continue
        numbers.append(line)
        rows.append(cells)
    places.add(path, numbers)
    names = dict.fromkeys(name for cells in rows for name in cells)
    table = pa.array(rows, pa.struct(dict.fromkeys(names, TEXT)))
    return dict(zip(names, table.flatten(), strict=True))


def _flatten(record: dict[str, Any], prefix: str, cells: dict[str, Any], depth: int) -> None:
    if depth > files.DEEPEST_NESTING:
        raise files.too_deep()
    for key, value in record.items():
        if value is None or isinstance(value, str):
            cells[prefix + key] = value
        elif isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", cells, depth + 1)
        else:
            cells[prefix + key] = to_json(value)

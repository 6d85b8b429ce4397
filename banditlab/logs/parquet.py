"""Parquet files, read in place."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from banditlab.core.arrays import CHUNK_ROWS, chunks
from banditlab.core.errors import InputError
from banditlab.logs.files import Places
from banditlab.logs.options import ReadOptions
from banditlab.logs.source import refuse_repeated_names
from banditlab.logs.tables import FileSource, Headers, Piece, blanks, leaf, leaves


class _File(NamedTuple):
    path: Path
    stamp: tuple[int, int] | None
    rows: int
    columns: dict[int, tuple[str, ...]]


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with pa.OSFile(os.fsencode(path.absolute())) as file:
            yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} is cut off, damaged or not Parquet: {reason}") from None


class ParquetSource(FileSource):
    def __init__(self, paths: list[Path], options: ReadOptions) -> None:
        headers, places = Headers(), Places(paths, options, unit="row")
        self._files = []
        for path in paths:
            with _opened(path) as file:
                ways, rows = list(leaves(file.schema_arrow)), file.metadata.num_rows
            refuse_repeated_names(names := [".".join(way) for way in ways], str(path))
            columns = dict(zip(headers.add(path, names), ways, strict=True))
            self._files.append(_File(path.absolute(), _stamp(path), rows, columns))
            places.add(path, range(1, rows + 1))
        super().__init__(headers, places)

    def pieces(self, columns: Sequence[int], as_written: bool) -> Iterator[Piece]:
        first = 0
        for path, stamp, rows, ways in self._files if columns else ():
            if _stamp(path) != stamp:
                raise InputError(f"{path} has changed or gone since it was read. Read it again.")
            with _opened(path) as file:
                for column in columns:
                    start = first
                    for cells in _read(file, ways.get(column), rows):
                        yield Piece(column, start, cells)
                        start += len(cells)
                    if start != first + rows:
                        raise pa.ArrowInvalid("a column lacks some rows")
            first += rows


def _read(file: Any, way: tuple[str, ...] | None, rows: int) -> Iterator[Any]:
    if way is None or not rows:
        return (blanks(chunk.stop - chunk.start) for chunk in chunks(rows))
    batches = file.iter_batches(CHUNK_ROWS, columns=[".".join(way)], use_threads=False)
    return (leaf(batch, way) for batch in batches)

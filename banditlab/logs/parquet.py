"""Parquet files, read in place."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from banditlab.core.arrays import CHUNK_CELLS, CHUNK_ROWS, chunks
from banditlab.core.errors import InputError
from banditlab.logs.cells import is_text
from banditlab.logs.files import Places
from banditlab.logs.options import ReadOptions
from banditlab.logs.source import refuse_repeated_names
from banditlab.logs.tables import FileSource, Headers, Piece, blanks, leaf, leaves

COLUMNS_AT_ONCE = 16  # each holds a page or two in memory


class _File(NamedTuple):
    path: Path
    stamp: tuple[int, int] | None
    metadata: Any
    columns: dict[int, tuple[str, ...]]
    coded: list[int]  # the places of text columns with few values


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} is cut off, damaged or not Parquet: {reason}") from None


def _open(path: Path, metadata: Any = None, coded: list[int] | None = None) -> Any:
    """The file closes when the last reference to this goes."""
    return pq.ParquetFile(
        pa.OSFile(os.fsencode(path.absolute())),
        metadata=metadata,
        read_dictionary=coded,
        buffer_size=2**18,
        pre_buffer=False,
    )


def _coded_places(kinds: list[Any], metadata: Any) -> list[int]:
    if len(kinds) != metadata.num_columns or not metadata.num_row_groups:
        return []
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))

    def is_coded(at: int) -> bool:
        is_short = groups[0].column(at).total_uncompressed_size < 4 * groups[0].num_rows
        # Arrow cannot read text that is stored as differences into a dictionary.
        encodings = (name for group in groups for name in group.column(at).encodings)
        return is_short and not any(name.startswith("DELTA") for name in encodings)

    return [at for at, kind in enumerate(kinds) if is_text(kind) and is_coded(at)]


class ParquetSource(FileSource):
    def __init__(self, paths: list[Path], options: ReadOptions) -> None:
        headers, places = Headers(), Places(paths, options, unit="row")
        self._files = []
        for path in paths:
            with _naming(path):
                file = _open(path)
                found, metadata = list(leaves(file.schema_arrow)), file.metadata
                coded = _coded_places([kind for _, kind in found], metadata)
            ways = [way for way, _ in found]
            refuse_repeated_names(names := list(map(".".join, ways)), str(path))
            columns = dict(zip(headers.add(path, names), ways, strict=True))
            self._files.append(_File(path.absolute(), _stamp(path), metadata, columns, coded))
            places.add(path, range(1, metadata.num_rows + 1))
        # A wide file is slow to open, so a lone one stays open while a log is made from it.
        self._held = None if len(paths) > 1 else _open(path, metadata, coded) if coded else file
        super().__init__(headers, places)

    def close(self) -> None:
        self._held = None

    def pieces(self, columns: Sequence[int], as_written: bool) -> Iterator[Piece]:
        first = 0
        for path, stamp, metadata, ways, coded in self._files if columns else ():
            if _stamp(path) != stamp:
                raise InputError(f"{path} has changed or gone since it was read. Read it again.")
            present = [(column, ways[column]) for column in columns if column in ways]
            with _naming(path):
                file = self._held or _open(path, metadata, coded)
                for at in range(0, len(present), COLUMNS_AT_ONCE):
                    yield from _read(file, dict(present[at : at + COLUMNS_AT_ONCE]), first)
            for column in set(columns) - ways.keys():
                for rows in chunks(metadata.num_rows):
                    yield Piece(column, first + rows.start, blanks(rows.stop - rows.start))
            first += metadata.num_rows


def _read(file: Any, ways: dict[int, tuple[str, ...]], start: int) -> Iterator[Piece]:
    size, end = min(CHUNK_ROWS, CHUNK_CELLS // len(ways)), start + file.metadata.num_rows
    names = [".".join(way) for way in ways.values()]
    for batch in file.iter_batches(size, columns=names, use_threads=False) if start < end else ():
        yield from (Piece(column, start, leaf(batch, way)) for column, way in ways.items())
        start += len(batch)
    if start != end:
        raise pa.ArrowInvalid("some rows are missing")

"""A table in Parquet files, read through DuckDB in flat memory."""

import glob
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd

from banditlab.core.arrays import CHUNK_CELLS, Floats, Ints, allocate, chunks, release
from banditlab.core.errors import InputError
from banditlab.core.parallel import cores
from banditlab.logs.files import Places
from banditlab.logs.rows import categorical, code_type
from banditlab.logs.source import Source, as_text
from banditlab.logs.spelling import Times

MOST_NAMED_GROUPS = 1_000_000  # more users than this are numbered, since each name costs memory
VECTOR_ROWS = 2048

_NUMERIC = ("INT", "FLOAT", "DOUBLE", "DECIMAL", "BOOLEAN")


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def exact_path(path: Path) -> str:
    """SQL for one file. DuckDB takes every path for a glob."""
    return literal(glob.escape(str(path.absolute())))


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]


class Database:
    """A DuckDB connection, opened when needed, and a temporary folder for its working files."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="banditlab-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._connection: duckdb.DuckDBPyConnection | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, ()

    @contextmanager
    def cursor(self, rows: int = 0, width: int = 0) -> Iterator[duckdb.DuckDBPyConnection]:
        """A cursor with enough memory for a table of that size. Beyond it, DuckDB spills."""
        if self._connection is None:
            self._connection = duckdb.connect(
                config={
                    "autoinstall_known_extensions": False,
                    "autoload_known_extensions": False,
                    "temp_directory": str(self.folder / "spill"),
                    "disabled_optimizers": "common_subexpressions",  # quadratic in the columns
                    "threads": min(cores(), 4),
                }
            )
        with self._connection.cursor() as cursor:
            megabytes = 320 + rows // 90_000 + 2 * width
            cursor.execute(f"SET memory_limit='{megabytes}MB'; SET enable_progress_bar=false")
            yield cursor

    def reachable(self, path: Path) -> Path:
        """DuckDB takes a backslash in a glob for a slash, so such a file is given another name."""
        if os.sep == "\\" or "\\" not in str(path.absolute()):
            return path
        link = Path(tempfile.mkdtemp(dir=self.folder), "link")
        link.symlink_to(path.absolute())
        return link

    def close(self) -> None:
        self._connection = None


class Field(NamedTuple):
    sql: str
    kind: str = "VARCHAR"

    @property
    def is_numeric(self) -> bool:
        return not self.is_nested and self.kind != "INTERVAL" and self._is(*_NUMERIC)

    @property
    def is_nested(self) -> bool:
        return self.kind.endswith("]") or self.kind.startswith(("MAP", "STRUCT"))

    def _is(self, *kinds: str) -> bool:
        return any(kind in self.kind for kind in kinds)


def scan(files: Sequence[Path]) -> str:
    paths = ", ".join(map(exact_path, files))
    return f"read_parquet([{paths}], union_by_name=true, hive_partitioning=false)"


class FileSource(Source):
    """`files` are the user's own, or copies of text files that live as long as `database`."""

    def __init__(
        self, database: Database, files: list[Path], fields: dict[str, Field], places: Places
    ) -> None:
        self.names, self.rows = list(fields), places.rows
        self.skipped = places.skipped
        self._database, self._places = database, places
        self._fields = list(fields.values())
        self._files = [path.absolute() for path in files]
        self._stamps = self._stamp()

    def _stamp(self) -> list[tuple[int, int] | None]:
        found = [path.stat() if path.exists() else None for path in self._files]
        return [status and (status.st_size, status.st_mtime_ns) for status in found]

    def _field(self, name: str) -> Field:
        return self._fields[self.names.index(name)]

    def _text(self, name: str) -> str:
        field = self._field(name)
        if field.is_nested:
            return f"to_json({field.sql})::VARCHAR"
        if field.kind in ("FLOAT", "DOUBLE"):
            return (
                f"CASE WHEN isnan({field.sql}) THEN NULL "
                f"ELSE regexp_replace({field.sql}::VARCHAR, '\\.0$', '') END"
            )
        return f"nullif({field.sql}::VARCHAR, '')"

    def _number(self, name: str) -> str:
        """SQL for a column as numbers, with infinity for a cell that needs a closer look."""
        if (field := self._field(name)).is_numeric:
            return f"coalesce({field.sql}::DOUBLE, 'nan')"
        text = self._text(name)
        if self.decimal == "," or (self.decimal is None and self.commas_seen):
            plain = f"replace(replace({text}, '.', '!'), ',', '.')"
        else:
            plain = text
        return (
            f"CASE WHEN {text} IS NULL THEN 'nan'::DOUBLE WHEN contains({text}, '_') THEN 'inf' "
            f"ELSE coalesce(TRY_CAST({plain} AS DOUBLE), 'inf') END"
        )

    def _cells(self, name: str) -> str:
        """SQL for the cells of a column that are not blank, as `cell`, with their `place`."""
        numbered = f"SELECT row_number() OVER () - 1 AS place, {self._text(name)} AS cell"
        return f"(FROM ({numbered} FROM {scan(self._files)}) WHERE cell IS NOT NULL)"

    @contextmanager
    def _cursor(self, width: int = 1) -> Iterator[duckdb.DuckDBPyConnection]:
        origin = self._places.paths[0]
        if self._stamp() != self._stamps:
            raise InputError(f"{origin} has changed or gone since it was read. Read it again.")
        try:
            with self._database.cursor(self.rows, width) as cursor:
                yield cursor
        except duckdb.Error as error:
            raise InputError(f"Cannot read {origin}: {first_line(error)}") from None

    def _fill(self, block: Any, columns: Sequence[str]) -> Any:
        """Fill each row of `block` from one SQL expression, and say which hold an infinity."""
        has_infinity = np.zeros(len(columns), bool)
        with self._cursor(len(columns)) as cursor:
            selected = ", ".join(f"{sql} AS v{index}" for index, sql in enumerate(columns))
            cursor.execute(f"SELECT {selected} FROM {scan(self._files)}")
            start = 0
            for batch in _batches(cursor, len(columns)):
                block[:, start : start + batch.shape[1]] = batch
                has_infinity |= np.isinf(batch).any(axis=1)
                start += batch.shape[1]
        return has_infinity

    def where(self, row: int) -> str:
        return self._places.where(row)

    def floats(self, names: Sequence[str]) -> tuple[Floats, list[str]]:
        block = allocate((len(names), self.rows))
        if not names:
            return block, []
        unread = self._fill(block, [self._number(name) for name in names])
        return block, [name for name, is_unread in zip(names, unread, strict=True) if is_unread]

    def times(self, name: str) -> Times | None:
        field, text = self._field(name), self._text(name)
        if field.kind.startswith(("TIMESTAMP", "DATE")) and not field.is_nested:
            micros = f"CASE WHEN isfinite({field.sql}) THEN epoch_us({field.sql}) END"
        elif field.kind == "VARCHAR" and self.date_format in (None, "day_first", "month_first"):
            iso = r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-]\d\d(:?\d\d)?)?)?"
            is_iso = f"regexp_full_match({text}, {literal(iso)})"
            # A cast to TIMESTAMPTZ would take a time without a zone to be local.
            zoned = f"regexp_matches({text}, ':.*[+-]')"
            micros = (
                f"CASE WHEN NOT {is_iso} THEN NULL "
                f"WHEN {zoned} THEN epoch_us(TRY_CAST({text} AS TIMESTAMPTZ)) "
                f"ELSE epoch_us(TRY_CAST({text} AS TIMESTAMP)) END"
            )
        else:
            return None
        block = allocate((1, self.rows), np.int64)
        self._fill(block, [f"coalesce({micros}, {np.iinfo(np.int64).min})::BIGINT"])
        times: Times = block[0].view("datetime64[us]")
        is_whole = not any(np.isnat(times[rows]).any() for rows in chunks(self.rows))
        return times if is_whole or field.kind != "VARCHAR" else None

    def text(self, name: str) -> pd.Categorical:
        return self._coded(name, most_named=self.rows)

    def groups(self, name: str) -> pd.Categorical:
        return self._coded(name, MOST_NAMED_GROUPS)

    def _coded(self, name: str, most_named: int) -> pd.Categorical:
        cells = self._cells(name)
        with self._cursor() as cursor:
            (count,) = cursor.execute(
                "CREATE TEMP TABLE levels AS "
                "SELECT cell, row_number() OVER (ORDER BY earliest) - 1 AS code "
                f"FROM (SELECT cell, min(place) AS earliest FROM {cells} GROUP BY cell)"
            ).fetchall()[0]
            codes = allocate(self.rows, code_type(count))
            cursor.execute(f"SELECT place, code FROM {cells} JOIN levels USING (cell)")
            _scatter(cursor, codes)
            if count > most_named:
                return categorical(codes, pd.RangeIndex(count))
            levels = cursor.execute("SELECT cell FROM levels ORDER BY code").fetchnumpy()["cell"]
        return categorical(codes, pd.Index(levels))

    def _slice(self, name: str, start: int, rows: int) -> Any:
        query = f"SELECT {self._text(name)} AS cell FROM {scan(self._files)}"
        with self._cursor() as cursor:
            return cursor.execute(f"{query} LIMIT {rows} OFFSET {start}").df()["cell"]

    def cell(self, name: str, row: int) -> str:
        return str(self._slice(name, row, 1).fillna("").iloc[0])

    def sample(self, name: str, rows: int) -> pd.Categorical:
        return as_text(self._slice(name, 0, rows))

    def repeats(self, name: str) -> Ints:
        # Hashes are far smaller than ids, and only the ids whose hashes repeat need comparing.
        text = self._text(name)
        with self._cursor() as cursor:
            cursor.execute(
                f"CREATE TEMP TABLE suspects AS SELECT hash({text}) AS digest "
                f"FROM {scan(self._files)} WHERE {text} IS NOT NULL "
                "GROUP BY digest HAVING count(*) > 1"
            )
            found = cursor.execute(
                f"SELECT place FROM {self._cells(name)} SEMI JOIN suspects ON hash(cell) = digest "
                "QUALIFY row_number() OVER (PARTITION BY cell ORDER BY place) > 1 ORDER BY place"
            ).fetchnumpy()
        return np.asarray(found["place"], np.int64)

    def locate(self, name: str, table: Source, key: str) -> Ints:
        if not isinstance(table, FileSource):
            return super().locate(name, table, key)
        found = allocate(self.rows, np.int64)
        with self._cursor() as cursor:
            cursor.execute(
                f"SELECT ours.place, theirs.place FROM {self._cells(name)} ours "
                f"JOIN {table._cells(key)} theirs USING (cell)"
            )
            _scatter(cursor, found)
        return found

    def close(self) -> None:
        self._database.close()


def _batches(cursor: duckdb.DuckDBPyConnection, width: int) -> Iterator[Any]:
    """The result of a query in pieces, each with one row a column."""
    vectors = max(1, CHUNK_CELLS // (VECTOR_ROWS * max(width, 4)))
    while len(batch := cursor.fetch_df_chunk(vectors)):
        yield batch.to_numpy().T
        release()


def _scatter(cursor: duckdb.DuckDBPyConnection, into: Ints) -> None:
    """Store a result of (row, value) pairs, which a join gives in any order. Other rows get -1."""
    for rows in chunks(len(into)):
        into[rows] = -1
    for places, values in _batches(cursor, 2):
        into[places] = values

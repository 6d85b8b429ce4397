"""Open CSV, JSON Lines and Parquet files as one table.

Text files are parsed once, into temporary Parquet files that keep every cell as text. Types are
never guessed from a sample.
"""

import csv
import json
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb

from banditlab.core.errors import InputError, counted, listed
from banditlab.logs import delimited, files
from banditlab.logs.database import (
    Database,
    Field,
    FileSource,
    exact_path,
    first_line,
    identifier,
    literal,
    scan,
)
from banditlab.logs.files import BadLineError, Places
from banditlab.logs.layout import METADATA
from banditlab.logs.options import SEPARATORS, ReadOptions
from banditlab.logs.source import refuse_repeated_names
from banditlab.logs.spelling import header_key

MOST_COLUMNS = 25_000

# SQL for a cell. Trimming is slow, and few cells need it.
_TRIMMED = (
    "CASE WHEN contains({0}, ' ') OR contains({0}, '\t') OR contains({0}, '\u00a0') "
    "THEN trim({0}, ' \t\u00a0') ELSE {0} END"
)
_UNGUARDED = f"CASE WHEN starts_with({{0}}, '''') THEN {{0}}[2:] ELSE {_TRIMMED} END"
_AS_WRITTEN = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def open_parquet(paths: list[Path], options: ReadOptions) -> FileSource:
    database, places = Database(), Places(paths, options, unit="row")
    links, headers = [database.reachable(path) for path in paths], {}
    with database.cursor() as cursor:
        for path, link in zip(paths, links, strict=True):
            try:
                table = cursor.sql(f"FROM {scan([link])}")
                places.add(path, 1, table.count("*").fetchall()[0][0])
            except (duckdb.Error, UnicodeError) as error:
                raise InputError(
                    f"{path} is cut off, damaged or not Parquet: {first_line(error)}"
                ) from None
            headers[path] = {name.lower(): name for name in table.columns}
        try:
            table = cursor.sql(f"FROM {scan(links)}")
        except duckdb.Error as error:
            raise InputError(f"The files do not fit together: {first_line(error)}") from None
        fields = dict(_leaves(zip(table.columns, table.types, strict=True), "", ""))
        schema = cursor.sql(f"SELECT name FROM parquet_schema({exact_path(links[0])})")
        written = {name for (name,) in schema.fetchall()}
        fields = {_as_written(name, written, fields): field for name, field in fields.items()}
        names = {name.lower(): name for name in table.columns}
    _refuse_width(len(fields), paths[0])
    source = FileSource(database, links, fields, places)
    source.notes = _missing_columns(names, headers)
    return source


def _as_written(name: str, written: set[str], read: Container[str]) -> str:
    """DuckDB ignores case, and so reads the second of `target_a` and `target_A` as `target_A_1`."""
    stem, _, number = name.rpartition("_")
    is_renamed = number.isdecimal() and name not in written and stem in written
    return stem if is_renamed and stem not in read else name


def _leaves(columns: Iterable[Any], prefix: str, parent: str) -> Iterator[tuple[str, Field]]:
    """The columns of a Parquet file, with the members of a struct named `struct.member`."""
    for name, kind in columns:
        sql = parent + identifier(name)
        if kind.id == "struct":
            yield from _leaves(kind.children, f"{prefix}{name}.", f"{sql}.")
        else:
            yield prefix + name, Field(sql, str(kind))


def _missing_columns(names: dict[Any, str], headers: dict[Path, Any]) -> tuple[str, ...]:
    for path, header in headers.items():
        if missing := [name for key, name in names.items() if key not in header]:
            count = sum(len(other) < len(names) for other in headers.values())
            return (
                f"Columns are missing from {counted(count, 'file')} and read as blank there: "
                f"{path} lacks {listed(missing)}.",
            )
    return ()


def _refuse_width(width: int, path: Path) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"{path} has more columns than the limit of {MOST_COLUMNS:,}.")


class TextLoader:
    """Copies text files into Parquet, with the column of each name in the same place."""

    def __init__(self, paths: list[Path], options: ReadOptions) -> None:
        self.options = options
        self.database, self.places = Database(), Places(paths, options)
        self.numbers: dict[str, int] = {}
        self.copies: list[Path] = []
        self.headers: dict[Path, set[int]] = {}
        self.notes: list[str] = []
        self.commas_seen = False

    def finish(self) -> FileSource:
        self.places.refuse_faults()
        if not self.numbers:
            raise InputError(" ".join([f"{self.places.paths[0]} is empty.", *self.places.notes]))
        fields = {name: Field(f"c{number}") for name, number in self.numbers.items()}
        source = FileSource(self.database, self.copies, fields, self.places)
        missing = _missing_columns(dict(enumerate(self.numbers)), self.headers)
        source.notes = (*self.notes, *self.places.notes, *missing)
        source.commas_seen = self.commas_seen
        return source

    def add_csv(self, path: Path) -> None:
        dialect = delimited.find_dialect(path, self.options)
        _refuse_width(len(dialect.names), path)
        names = [name or f"unnamed_{at + 1}" for at, name in enumerate(dialect.names)]
        refuse_repeated_names(names, str(path))
        columns = self._columns(names)
        self.headers[path] = set(columns)
        self.commas_seen |= dialect.has_decimal_commas
        if dialect.titles and not self.notes:
            titles = counted(dialect.titles, "title line")
            self.notes.append(f"Skipped {titles} above the header of {path.name}.")
        cell = _UNGUARDED if METADATA in map(header_key, names) else _TRIMMED
        if not self._copy_regular(path, dialect, columns, cell):
            self._copy_rows(delimited.read_rows(path, dialect, self.places), columns, cell)

    def _columns(self, names: list[str]) -> list[int]:
        """The place of each name. Files may differ in the order, case and spacing of headers."""
        keys = Counter(map(header_key, names))
        known = {header_key(name): number for name, number in self.numbers.items()}
        return [
            known[key]
            if name not in self.numbers and keys[key := header_key(name)] == 1 and key in known
            else self.numbers.setdefault(name, len(self.numbers))
            for name in names
        ]

    def _copy_regular(
        self, path: Path, dialect: delimited.Dialect, columns: list[int], cell: str
    ) -> bool:
        """The fast way, for UTF-8 with one row on every line. Says whether the file is such."""
        is_usual = dialect.separator in SEPARATORS.values() and not dialect.pads_quotes
        if self.options.encoding or not is_usual:
            return False
        lines, is_ended = delimited.count_lines(path)
        expected = lines - dialect.header_end
        settings = (
            f"skip={dialect.header_end}, delim={literal(dialect.separator)}, "
            f"compression='{'gzip' if files.is_gzip(path) else 'none'}'"
        )
        try:
            link = self.database.reachable(path)
            is_regular = self._copy(link, columns, cell, settings, filled_only=True) == expected
        except (duckdb.Error, UnicodeError):
            return False  # reading it row by row will name the fault
        if is_regular and expected > 0:
            self.places.add(path, dialect.header_end + 1, expected)
            self.copies.append(self._next_copy)
            if not is_ended:
                self.places.note_open_end(path)
        return is_regular and expected > 0

    def _copy_rows(self, rows: Iterable[list[str]], columns: list[int], cell: str) -> None:
        """`columns` may grow while `rows` is read; the earlier rows are then padded."""
        tidy, longest = self.database.folder / "tidy.csv", 0
        try:
            with tidy.open("w", encoding="utf-8", errors="replace", newline="") as file:
                writer = csv.writer(file, quoting=csv.QUOTE_ALL)
                for row in rows:
                    longest = max(longest, writer.writerow(row or [""]))
            self.places.refuse_faults()
            if columns:
                settings = "delim=',', new_line='\\r\\n', null_padding=true, parallel=false"
                self._copy(tidy, columns, cell, settings, longest=4 * longest)
                self.copies.append(self._next_copy)
        except (duckdb.Error, OSError) as error:
            raise InputError(
                f"Cannot keep a working copy in {tidy.parent.parent}: {first_line(error)}"
            ) from None
        finally:
            tidy.unlink(missing_ok=True)

    @property
    def _next_copy(self) -> Path:
        return self.database.folder / f"{len(self.copies)}.parquet"

    def _copy(
        self,
        path: Path,
        columns: list[int],
        cell: str,
        settings: str,
        filled_only: bool = False,
        longest: int = 0,
    ) -> int:
        names = [f"c{number}" for number in columns]
        kinds = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        cells = ", ".join(f"nullif({cell.format(name)}, '') AS {name}" for name in names)
        line_size = max(longest + 8, 2**21)
        query = (
            f"SELECT {cells} FROM read_csv({exact_path(path)}, columns={{{kinds}}}, {settings}, "
            f"max_line_size={line_size}, buffer_size={2 * line_size}, auto_detect=false, "
            "header=false, quote='\"', escape='\"', hive_partitioning=false)"
        )
        if filled_only:
            query = f"FROM ({query}) WHERE coalesce({', '.join(names)}) IS NOT NULL"
        group = min(2**16, max(2048, 2**19 // len(names)))
        with self.database.cursor(width=len(names) + line_size // 2**17) as cursor:
            cursor.execute("PRAGMA disable_optimizer")  # it takes minutes over a wide table
            copied = cursor.execute(
                f"COPY ({query}) TO {literal(self._next_copy)} "
                f"(FORMAT parquet, ROW_GROUP_SIZE {group}, DICTIONARY_SIZE_LIMIT 256)"
            )
            return int(copied.fetchall()[0][0])

    def add_json_lines(self, path: Path) -> None:
        columns: list[int] = []
        self._copy_rows(self._json_rows(path, columns), columns, "{}")

    def _json_rows(self, path: Path, columns: list[int]) -> Iterator[list[str]]:
        for line, text in enumerate(files.read_lines(path, self.options.encoding), 1):
            if not text.strip():
                continue
            cells: dict[str, str] = {}
            try:
                if not isinstance(record := files.parse_json(text, _AS_WRITTEN), dict):
                    raise BadLineError("is not a JSON object")
                _flatten(record, "", cells, 1)
            except BadLineError as error:
                self.places.fault(path, line, error)
                continue
            if len(columns) < len(self.numbers) or not cells.keys() <= self.numbers.keys():
                for name in cells:
                    self.numbers.setdefault(name, len(self.numbers))
                _refuse_width(len(self.numbers), path)
                columns[:] = self.numbers.values()
            self.places.add(path, line)
            yield [cells.get(name, "") for name in self.numbers]


def _flatten(record: dict[str, Any], prefix: str, cells: dict[str, str], depth: int) -> None:
    if depth > files.DEEPEST_NESTING:
        raise files.too_deep()
    for key, value in record.items():
        if isinstance(value, str):
            cells[prefix + key] = value
        elif isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", cells, depth + 1)
        else:
            cells[prefix + key] = "" if value is None else json.dumps(value)


def open_table(paths: list[Path], container: str, options: ReadOptions) -> FileSource:
    if container == "parquet":
        return open_parquet(paths, options)
    loader = TextLoader(paths, options)
    for path in paths:
        (loader.add_json_lines if container == "jsonl" else loader.add_csv)(path)
    return loader.finish()

"""CSV and JSON Lines files, parsed once into a working copy.

Arrow parses each block of lines that is regular, and Python any other, row by row, which names its
faults. A column that looks like numbers is parsed as such, and its text is kept too, so a wrong
guess changes no answer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, counted
from banditlab.logs import delimited, json_lines
from banditlab.logs.cells import Cells
from banditlab.logs.delimited import NUMBERS, PLAIN, Parser, Use, Uses
from banditlab.logs.dialects import find_dialect
from banditlab.logs.files import BLOCK_SIZE, Block, Places, read_blocks, read_head
from banditlab.logs.layout import METADATA
from banditlab.logs.options import ReadOptions
from banditlab.logs.source import refuse_repeated_names
from banditlab.logs.spelling import header_key
from banditlab.logs.spool import Spool
from banditlab.logs.tables import FileSource, Headers, Piece, blanks

_Columns = dict[int, Cells]


@dataclass(frozen=True)
class _Part:
    """The rows of one block. If some columns are put off, the block is kept to parse them from."""

    rows: int
    columns: _Columns
    is_padded: bool = False
    is_guarded: bool = False
    numeric: dict[int, int] = field(default_factory=dict)  # further columns' rows in `numbers`
    numbers: Floats = field(default_factory=lambda: np.empty(0))
    put_off: frozenset[int] = frozenset()  # absent, or there without their spelling
    data: Any = b""
    parse: Callable[[Any], _Columns] | None = None

    def cells(self, column: int) -> Any:
        return (
            self.numbers[self.numeric[column]]
            if column in self.numeric
            else self.columns.get(column)
        )

    def whole(self) -> "_Part":
        if self.parse is None:
            return self
        return _Part(self.rows, self.parse(self.data), self.is_padded, self.is_guarded)


def _kept(parts: Iterator[_Part]) -> list[_Part]:
    shells, spool = [], Spool()
    for part in parts:
        shells.append(
            (replace(part, columns={}, numbers=np.empty(0), data=b""), list(part.columns))
        )
        data = pa.array(np.frombuffer(part.data, np.uint8))
        if not spool.is_spilling:  # Arrow gets fresh memory several times as fast as Python
            data = pa.concat_arrays([data])
        for columns in ([*part.columns.values()], [part.numbers.ravel()], [data]):
            spool.add(pa.record_batch(columns, [""] * len(columns)))
    stored = iter(spool)
    return [
        replace(
            part,
            columns=dict(zip(columns, next(stored).columns, strict=True)),
            numbers=next(stored)[0].to_numpy().reshape(len(part.numeric), part.rows),
            data=next(stored)[0].to_numpy(),
        )
        for part, columns in shells
    ]


class TextSource(FileSource):
    def __init__(
        self,
        paths: list[Path],
        container: str,
        options: ReadOptions,
        uses: Uses | None,
    ) -> None:
        self._options = options
        self._headers, self.places = Headers(), Places(paths, options)
        self._titles: list[str] = []
        self._decimals: set[str] = set()
        read = self._json_parts if container == "jsonl" else partial(self._csv_parts, uses)
        self._parts = _kept(part for path in paths for part in read(path) if part.rows)
        self.places.refuse_faults()
        if not self._headers.numbers:
            raise InputError(" ".join([f"{paths[0]} is empty.", *self.places.notes]))
        if len(self._decimals) > 1:  # a later file has put the numbers of an earlier one in doubt
            self._parts = _kept(map(_Part.whole, self._parts))
        super().__init__(self._headers, self.places)
        self.notes = (*self._titles[:1], *self.notes)

    def pieces(self, columns: Sequence[int], as_written: bool) -> Iterator[Piece]:
        if any(
            as_written or part.cells(column) is None
            for part in self._parts
            for column in part.put_off.intersection(columns)
        ):
            self._parts = _kept(map(_Part.whole, self._parts))
        start = 0
        for part in self._parts:
            for column in columns:
                cells = blanks(part.rows) if (cells := part.cells(column)) is None else cells
                yield Piece(column, start, cells, part.is_padded, part.is_guarded)
            start += part.rows

    def _csv_parts(self, uses: Uses | None, path: Path) -> Iterator[_Part]:
        head = read_head(path, self._options.encoding)
        dialect = find_dialect(path, head, self._options)
        names = [name or f"unnamed_{at + 1}" for at, name in enumerate(dialect.names)]
        numbers = self._headers.add(path, names)
        refuse_repeated_names(names, str(path))
        self.commas_seen |= dialect.has_decimal_commas(head)
        self._decimals.add(decimal := self._options.decimal_mark or ".,"[self.commas_seen])
        if dialect.titles:
            titles = counted(dialect.titles, "title line")
            self._titles.append(f"Skipped {titles} above the header of {path.name}.")
        is_ours = METADATA in map(header_key, names)
        types = delimited.likely_types(dialect, _first_columns(names, uses, is_ours), decimal)
        parser = Parser(dialect.separator, len(names), types, decimal)
        everything = replace(parser, types=dict.fromkeys(range(len(names)), PLAIN))
        rest = partial(_csv_columns, everything, numbers)
        # Each column of a block has a fixed cost, so a wide table has longer blocks.
        size = max(2 * BLOCK_SIZE, 2**13 * len(types), 2**8 * len(names))
        for block in (blocks := self.places.blocks(path, size, dialect.header_end)):
            before = self.places.rows
            parsed, cautious = parser.parse_regular(block), parser.without_numbers
            if not parsed and cautious and (parsed := cautious.parse_regular(block)):
                parser = cautious  # the text will be needed, so later blocks start with it
            if parsed:
                self.places.add(path, parsed[1])
                part = _csv_part(parsed[0], parser.types, numbers)
                part = replace(part, data=block.data, parse=rest) if part.put_off else part
            else:
                found = delimited.parse_rows(block, blocks, dialect, path, self.places)
                part = _Part(self.places.rows - before, dict(zip(numbers, found, strict=False)))
            yield replace(part, is_padded=True, is_guarded=is_ours)

    def _json_parts(self, path: Path) -> Iterator[_Part]:
        head = read_head(path, self._options.encoding)
        size = json_lines.BLOCK_LINES * sum(map(len, head)) // max(len(head), 1)
        for block in read_blocks(path, self._options.encoding, max(size, 1)):
            before = self.places.rows
            if found := json_lines.parse_regular(block):
                self.places.add(path, block.numbers)
            else:
                found = json_lines.parse_rows(block, path, self.places)
            columns = dict(zip(self._headers.extend(path, found), found.values(), strict=True))
            part = _Part(self.places.rows - before, columns)
            if typed := [
                at for at, cells in columns.items() if not json_lines.is_as_written(cells)
            ]:
                rest = partial(_json_columns, self._headers.numbers, path)
                part = replace(part, put_off=frozenset(typed), data=block.data, parse=rest)
            yield part


def _first_columns(names: list[str], uses: Uses | None, is_ours: bool) -> dict[int, Use | None]:
    """The columns to parse at once: all of them, unless most are unlikely to be used."""
    if uses is None:
        return dict.fromkeys(range(len(names)), "either")
    found = dict(enumerate(map(uses, names)))
    if is_ours:
        return {at: use or "either" for at, use in found.items()}
    expected = {at: use for at, use in found.items() if use or not at}
    return expected if 2 * len(expected) < len(found) else found


def _csv_part(batch: Any, types: dict[int, Any], numbers: list[int]) -> _Part:
    columns, numeric = {}, {}
    for at, (place, kind) in enumerate(types.items()):
        if kind is NUMBERS:
            numeric[numbers[place]] = at
        else:
            columns[numbers[place]] = batch.column(at)
    part = _Part(len(batch), columns, put_off=frozenset(numbers).difference(columns))
    if not numeric:
        return part
    matrix = batch.select(list(numeric.values())).to_tensor(null_to_nan=True, row_major=False)
    rows = {column: row for row, column in enumerate(numeric)}
    return replace(part, numeric=rows, numbers=matrix.to_numpy().T)


def _csv_columns(parser: Parser, numbers: list[int], data: Any) -> _Columns:
    return dict(zip(numbers, parser.parse(data).columns, strict=True))


def _json_columns(numbers: dict[str, int], path: Path, data: Any) -> _Columns:
    places, block = Places([path], ReadOptions()), Block(bytes(data), 1, 0)
    found = json_lines.parse_rows(block, path, places)
    places.refuse_faults()
    return {numbers[name]: cells for name, cells in found.items() if name in numbers}

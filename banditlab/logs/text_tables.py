"""CSV and JSON Lines files, parsed once into a working copy.

Arrow parses each block of lines that is regular, and Python any other, row by row, which names its
faults. Types are never guessed from a sample.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from banditlab.core.errors import InputError, counted
from banditlab.logs import delimited, json_lines
from banditlab.logs.cells import Cells
from banditlab.logs.files import BLOCK_SIZE, Block, Places, read_blocks, read_head
from banditlab.logs.layout import METADATA
from banditlab.logs.options import ReadOptions
from banditlab.logs.source import refuse_repeated_names
from banditlab.logs.spelling import header_key
from banditlab.logs.spool import Spool
from banditlab.logs.tables import FileSource, Headers, Piece, blanks

WIDE = 40  # columns, beyond which those that nobody expects to use are parsed on demand

_Columns = dict[int, Cells]


@dataclass(frozen=True)
class _Part:
    """The rows of one block. If some columns are put off, the block is kept to parse them from."""

    rows: int
    columns: _Columns
    is_padded: bool = False
    is_guarded: bool = False
    put_off: frozenset[int] = frozenset()  # absent from `columns`, or there without their spelling
    data: Any = b""
    parse: Callable[[Block], _Columns] | None = None

    def whole(self) -> "_Part":
        if self.parse is None:
            return self
        columns = self.parse(Block(bytes(self.data), 1, self.rows))
        return _Part(self.rows, columns, self.is_padded, self.is_guarded)


def _kept(parts: Iterator[_Part]) -> list[_Part]:
    shells, spool = [], Spool()
    for part in parts:
        shells.append((replace(part, columns={}, data=b""), list(part.columns)))
        spool.add(pa.record_batch([*part.columns.values()], [""] * len(part.columns)))
        spool.add(pa.record_batch([np.frombuffer(part.data, np.uint8)], [""]))
    stored = list(spool)
    return [
        replace(
            part,
            columns=dict(zip(numbers, batch.columns, strict=True)),
            data=data[0].buffers()[1] or b"",
        )
        for (part, numbers), batch, data in zip(shells, stored[::2], stored[1::2], strict=True)
    ]


class TextSource(FileSource):
    def __init__(
        self,
        paths: list[Path],
        container: str,
        options: ReadOptions,
        is_expected: Callable[[str], bool] | None,
    ) -> None:
        self._options, self._is_expected = options, is_expected
        self._headers, self.places = Headers(), Places(paths, options)
        self._titles: list[str] = []
        read = self._json_parts if container == "jsonl" else self._csv_parts
        self._parts = _kept(part for path in paths for part in read(path) if part.rows)
        self.places.refuse_faults()
        if not self._headers.numbers:
            raise InputError(" ".join([f"{paths[0]} is empty.", *self.places.notes]))
        super().__init__(self._headers, self.places)
        self.notes = (*self._titles[:1], *self.notes)

    def pieces(self, columns: Sequence[int], as_written: bool) -> Iterator[Piece]:
        if any(
            as_written or column not in part.columns
            for part in self._parts
            for column in part.put_off.intersection(columns)
        ):
            self._parts = _kept(map(_Part.whole, self._parts))
        start = 0
        for part in self._parts:
            for column in columns:
                cells = part.columns[column] if column in part.columns else blanks(part.rows)
                yield Piece(column, start, cells, part.is_padded, part.is_guarded)
            start += part.rows

    def _csv_parts(self, path: Path) -> Iterator[_Part]:
        dialect = delimited.find_dialect(path, self._options)
        names = [name or f"unnamed_{at + 1}" for at, name in enumerate(dialect.names)]
        numbers = self._headers.add(path, names)
        refuse_repeated_names(names, str(path))
        self.commas_seen |= dialect.has_decimal_commas
        dialect = replace(dialect, body=[])
        if dialect.titles:
            titles = counted(dialect.titles, "title line")
            self._titles.append(f"Skipped {titles} above the header of {path.name}.")
        is_ours = METADATA in map(header_key, names)
        part = partial(_Part, is_padded=True, is_guarded=is_ours)
        everything = used = dict(enumerate(numbers))
        if self._is_expected and len(names) > WIDE and not is_ours:
            expected = {at: numbers[at] for at in used if not at or self._is_expected(names[at])}
            used = expected if 2 * len(expected) < len(used) else used
        put_off = frozenset(numbers) - set(used.values())
        parse = partial(_csv_columns, dialect, everything) if put_off else None
        # Each column of a block has a fixed cost, so a wide table has longer blocks.
        size = max(BLOCK_SIZE, 2**14 * len(used), 2**9 * len(names))
        for block in (blocks := self.places.blocks(path, size, dialect.header_end)):
            before = self.places.rows
            if columns := _csv_columns(dialect, used, block):
                self.places.add(path, block.numbers)
                data = block.data if put_off else b""
                yield part(block.size, columns, put_off=put_off, data=data, parse=parse)
            else:
                found = delimited.parse_rows(block, blocks, dialect, path, self.places)
                yield part(self.places.rows - before, dict(zip(numbers, found, strict=False)))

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


def _csv_columns(dialect: delimited.Dialect, numbers: dict[int, int], block: Block) -> _Columns:
    found = delimited.parse_regular(block, dialect, list(numbers))
    return dict(zip(numbers.values(), found, strict=True)) if found else {}


def _json_columns(numbers: dict[str, int], path: Path, block: Block) -> _Columns:
    places = Places([path], ReadOptions())
    found = json_lines.parse_rows(block, path, places)
    places.refuse_faults()
    return {numbers[name]: cells for name, cells in found.items() if name in numbers}

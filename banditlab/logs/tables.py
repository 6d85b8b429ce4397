"""A table that lies in files, and is read a piece of a column at a time."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.core.arrays import CHUNK_CELLS, Floats, allocate, release
from banditlab.core.errors import InputError, counted, listed
from banditlab.logs.cells import TEXT, Cells, floats_of, text_of, unpadded
from banditlab.logs.files import Places
from banditlab.logs.source import Source
from banditlab.logs.spelling import Times, header_key

MOST_COLUMNS = 25_000

Way = tuple[str, ...]  # the names that lead to a nested column


class Piece(NamedTuple):
    column: int
    start: int  # its first row
    cells: Cells  # or an ndarray of numbers, where they need not be as written
    is_padded: bool = False  # as a CSV file's cells may be
    is_guarded: bool = False

    def tidied(self) -> Cells:
        return text_of(self.compact())

    def compact(self) -> Cells:
        """As `Source.ids` gives it."""
        cells = self.cells
        if pa.types.is_dictionary(cells.type):
            levels = self._replace(cells=cells.dictionary).tidied()
            return pa.DictionaryArray.from_arrays(cells.indices, levels, safe=False)
        if pa.types.is_integer(cells.type):
            return cells
        return text_of(unpadded(cells, self.is_guarded) if self.is_padded else cells)


class Headers:
    """The columns of some files, which may differ in the order, case and spacing of headers."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._files: dict[Path, set[int]] = {}

    def add(self, path: Path, names: Sequence[str]) -> list[int]:
        """The number of each of a file's columns."""
        alike = {}
        if self.numbers and not self.numbers.keys() >= set(names):
            keys = Counter(map(header_key, names))
            known = {header_key(name): number for name, number in self.numbers.items()}
            alike = {
                name: known[key]
                for name in names
                if name not in self.numbers and keys[key := header_key(name)] == 1 and key in known
            }
        self.extend(path, [name for name in names if name not in alike])
        numbers = [alike[name] if name in alike else self.numbers[name] for name in names]
        self._files[path] = set(numbers)
        return numbers

    def extend(self, path: Path, names: Iterable[str]) -> list[int]:
        """Like `add`, for exact names that need not be all of the file's."""
        numbers = [self.numbers.setdefault(name, len(self.numbers)) for name in names]
        if len(self.numbers) > MOST_COLUMNS:
            raise InputError(f"{path} has more columns than the limit of {MOST_COLUMNS:,}.")
        return numbers

    @property
    def notes(self) -> tuple[str, ...]:
        short = {path: own for path, own in self._files.items() if len(own) < len(self.numbers)}
        for path, own in short.items():
            missing = [name for name, number in self.numbers.items() if number not in own]
            return (
                f"Columns are missing from {counted(len(short), 'file')} and read as blank there: "
                f"{path} lacks {listed(missing)}.",
            )
        return ()


class FileSource(Source):
    def __init__(self, headers: Headers, places: Places) -> None:
        super().__init__(list(headers.numbers), places.rows)
        self.places, self.skipped = places, places.skipped
        self.notes = (*places.notes, *headers.notes)

    @abstractmethod
    def pieces(self, columns: Sequence[int], as_written: bool) -> Iterator[Piece]:
        """The columns, each in the order of its rows. With `as_written`, 1.50 is not yet 1.5."""

    def _walk(self, names: Sequence[str], as_written: bool = False) -> Iterator[Piece]:
        cells = 0
        for piece in self.pieces([self.numbers[name] for name in names], as_written):
            yield piece
            if (cells := cells + len(piece.cells)) > CHUNK_CELLS:
                cells = 0
                release()
        release()

    def where(self, row: int) -> str:
        return self.places.where(row)

    def ids(self, name: str) -> Iterator[Cells]:
        return (piece.compact() for piece in self._walk([name], as_written=True))

    def floats(self, names: Sequence[str]) -> tuple[Floats, set[str]]:
        block, unread = allocate((len(names), self.rows)), set()
        has_commas = self.decimal == "," or (self.decimal is None and self.commas_seen)
        places: dict[int, list[int]] = {}
        for place, name in enumerate(names):
            places.setdefault(self.numbers[name], []).append(place)
        for piece in self._walk(list(dict.fromkeys(names))):
            if (name := self.names[piece.column]) in unread:
                continue
            cells = piece.cells
            values = cells if isinstance(cells, np.ndarray) else floats_of(cells, has_commas)
            if values is None and (values := floats_of(piece.compact(), has_commas)) is None:
                unread.add(name)
                if len(unread) == len(places):
                    break
                continue
            for place in places[piece.column]:
                block[place, piece.start : piece.start + len(values)] = values
        return block, unread

    def times(self, name: str) -> Times | None:
        pieces = self._walk([name], as_written="%" in (self.date_format or ""))
        return self._times_from(map(_dated, pieces))


def _dated(piece: Piece) -> Cells | None:
    """The cells as times or as text, or None if they are numbers."""
    if isinstance(piece.cells, np.ndarray) or pa.types.is_floating(piece.cells.type):
        return None
    return piece.cells if pa.types.is_temporal(piece.cells.type) else piece.tidied()


def leaves(fields: Iterable[Any], path: Way = ()) -> Iterator[tuple[Way, Any]]:
    """The way to each column of a schema, in which a struct's members are columns, and its type."""
    for field in fields:
        if isinstance(kind := field.type, pa.StructType):
            yield from leaves(kind, (*path, field.name))
        else:
            yield (*path, field.name), kind


def leaf(batch: Any, path: Way) -> Cells:
    cells = batch.column(path[0])
    for name in path[1:]:
        cells = pc.struct_field(cells, cells.type.get_field_index(name))
    return cells


def blanks(rows: int) -> Cells:
    return pa.nulls(rows, TEXT)

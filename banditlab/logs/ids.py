"""Number, compare and match long columns of text ids, in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from banditlab.core.arrays import CHUNK_ROWS, Ints, allocate, chunks, release
from banditlab.logs.cells import TEXT, Cells, parts_of, places_in, text_of
from banditlab.logs.rows import code_type
from banditlab.logs.spool import Spool

SHARE_ROWS = 2**20  # ids that are compared at once
HELD_SHARES = 4  # where a row takes little memory

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


def coded(pieces: Iterable[Cells], rows: int) -> tuple[Ints, Cells]:
    """Each cell's number, or -1 for a blank, and the distinct cells in order of appearance."""
    codes, start = allocate(rows, np.int32), 0
    levels, waiting, count = pa.array([], TEXT), [], 0
    for piece in pieces:
        waiting.append(_with_places(piece))
        count += len(piece)
        # The known cells are hashed again each time, so more new ones must share that cost.
        if count >= max(HELD_SHARES * SHARE_ROWS, 3 * len(levels)) or start + count == rows:
            found = pa.chunked_array([levels, *(cells for cells, _ in waiting)]).dictionary_encode()
            numbers = pa.chunked_array([part.indices for part in found.chunks], pa.int32())
            numbers, end = numbers.fill_null(-1).to_numpy(), len(levels)
            for cells, places in waiting:
                part = numbers[end : (end := end + len(cells))]
                part = part if places is None else np.append(part, np.int32(-1)).take(places)
                codes[start : (start := start + len(part))] = part
            levels, waiting, count = found.chunks[-1].dictionary if found.chunks else levels, [], 0
            release()
    if code_type(len(levels)) is np.int32:
        return codes, levels
    short = allocate(rows, code_type(len(levels)))
    for chunk in chunks(rows):
        short[chunk] = codes[chunk]
    return short, levels


def _with_places(piece: Cells) -> tuple[Cells, Ints | None]:
    """Text in order of appearance, and each row's place in it, unless it has a cell a row."""
    if piece.type == TEXT:
        return piece, None
    if not pa.types.is_dictionary(piece.type):
        used = piece.dictionary_encode()
        return used.dictionary.cast(TEXT), places_in(used)
    if np.array_equal(
        pd.unique((places := places_in(piece))[:2048]), np.arange(len(piece.dictionary))
    ):
        return piece.dictionary, places  # the first rows show that it is in order
    used = piece.indices.dictionary_encode()
    return piece.dictionary.take(used.dictionary), places_in(used)


def are_distinct(pieces: Iterable[Cells], rows: int) -> bool:
    """Whether hashes alone show that no cell repeats. They sort far faster than ids."""
    hashes, end, kinds = allocate(rows, np.uint64), 0, set()
    for piece in pieces:
        kinds.add(kind := piece.type if pa.types.is_integer(piece.type) else TEXT)
        cells = text_of(piece) if pa.types.is_dictionary(piece.type) else piece
        cells = cells.drop_null() if cells.null_count else cells
        found = _hashes(cells) if kind == TEXT else cells.to_numpy().astype(np.uint64) * _MIXER
        hashes[end : (end := end + len(found))] = found
    runs = np.array_split(hashes[:end], 1 + end // (HELD_SHARES * SHARE_ROWS))
    edges = np.arange(1, len(runs), dtype=np.uint64) * np.uint64((2**64 - 1) // len(runs))
    parts = []
    for run in runs:
        run.sort()
        parts.append(np.split(run, run.searchsorted(edges)))
        release()
    for share in zip(*parts, strict=True):
        ordered = np.sort(np.concatenate(share)) if len(share) > 1 else share[0]
        if (ordered[1:] == ordered[:-1]).any():
            return False
        release()
    return len(kinds) == 1  # 7 and "7" have different hashes


def repeats(pieces: Iterable[Cells], rows: int) -> Ints:
    """The rows whose cell is not blank and has occurred before, in order."""
    found = [np.empty(0, np.int64)]
    for share in _shares(pieces, _count_shares(rows)):
        ordered = np.sort(share["hash"].to_numpy())
        if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
            suspects = share.filter(pc.is_in(share["hash"], pa.array(twice)))
            found.append(suspects["row"].to_numpy()[suspects["cell"].to_pandas().duplicated()])
    return np.sort(np.concatenate(found))


def locate(ours: Iterable[Cells], rows: int, theirs: Iterable[Cells], their_rows: int) -> Ints:
    """For each of our cells, the row of the first equal cell of theirs, or else -1."""
    found, count = allocate(rows, np.int64), _count_shares(max(rows, their_rows))
    for chunk in chunks(rows):
        found[chunk] = -1
    for asked, known in zip(_shares(ours, count), _shares(theirs, count), strict=True):
        places = pc.index_in(asked["cell"], known["cell"])
        found[asked["row"].to_numpy()] = known["row"].take(places).fill_null(-1).to_numpy()
    return found


def _count_shares(rows: int) -> int:
    return min(-(-rows // SHARE_ROWS), 256)


def _shares(pieces: Iterable[Cells], count: int) -> Iterator[Any]:
    """The filled cells with their rows, dealt into tables so that equal cells are in one."""
    if count == 1:
        yield pa.Table.from_batches(_hashed(pieces))
        return
    bounds = []

    def dealt(table: Any) -> Any:
        shares = (table["hash"].to_numpy() % np.uint64(count)).astype(np.uint8)
        bounds.append(np.append(0, np.bincount(shares, minlength=count).cumsum()))
        release()
        return table.take(np.argsort(shares, kind="stable"))

    tables = list(Spool(map(dealt, _hashed(pieces))))
    for share in range(count):
        parts = zip(tables, bounds, strict=True)
        yield pa.Table.from_batches(table[ends[share] : ends[share + 1]] for table, ends in parts)
        release()


def _hashed(pieces: Iterable[Cells]) -> Iterator[Any]:
    start = 0
    for piece in pieces:
        for at in range(0, len(piece), CHUNK_ROWS):
            cells = piece[at : at + CHUNK_ROWS]
            rows = np.arange(start, start := start + len(cells))
            batch = pa.record_batch({"cell": cells, "row": rows, "hash": _hashes(cells)})
            yield batch.drop_null() if cells.null_count else batch


def _hashes(cells: Cells) -> NDArray[np.uint64]:
    """Arrow has no hash function to call. This one mixes in eight bytes at a time."""
    starts, data = parts_of(cells)
    padded = np.append(data[starts[0] : starts[-1]], np.zeros(8, np.uint8))
    words: Any = np.ndarray(len(padded) - 7, np.uint64, padded, strides=(1,))
    places, left = starts[:-1] - starts[0], np.diff(starts)
    hashes = left.astype(np.uint64)
    rows: Any = slice(None)
    while len(left):
        word, shortest = words[places], left.min()
        if shortest < 8:
            word &= _MASKS.take(left, mode="clip")
        word = (hashes[rows] * _MIXER ^ word) * _MIXER
        hashes[rows] = word ^ word >> np.uint64(32)
        if shortest <= 8:
            longer = np.flatnonzero(left > 8)
            rows = longer if isinstance(rows, slice) else rows[longer]
            places, left = places[longer], left[longer]
        places, left = places + 8, left - 8
    return hashes

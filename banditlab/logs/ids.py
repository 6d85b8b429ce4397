"""Number, compare and match long columns of text ids, in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from banditlab.core.arrays import CHUNK_ROWS, Ints, allocate, chunks, release
from banditlab.logs.cells import TEXT, Cells, parts_of
from banditlab.logs.rows import code_type
from banditlab.logs.spool import Spool

SHARE_ROWS = 2**20  # ids that are compared at once

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


def coded(pieces: Iterable[Cells], rows: int) -> tuple[Ints, Cells]:
    """Each cell's number, or -1 for a blank, and the distinct cells in order of appearance."""
    codes, start = allocate(rows, np.int32), 0
    levels, waiting, count = pa.array([], TEXT), [], 0
    for piece in pieces:
        waiting.append(piece)
        count += len(piece)
        # The known cells are hashed again each time, so more new ones must share that cost.
        if count >= max(SHARE_ROWS, 3 * len(levels)) or start + count == rows:
            found = pa.chunked_array([levels, *waiting]).dictionary_encode()
            for part in found[len(levels) :].chunks:
                codes[start : start + len(part)] = part.indices.fill_null(-1).to_numpy()
                start += len(part)
            levels, waiting, count = found.chunks[-1].dictionary, [], 0
            release()
    if code_type(len(levels)) is np.int32:
        return codes, levels
    short = allocate(rows, code_type(len(levels)))
    for chunk in chunks(rows):
        short[chunk] = codes[chunk]
    return short, levels


def repeats(pieces: Iterable[Cells], rows: int) -> Ints:
    """The rows whose cell is not blank and has occurred before, in order."""
    found = [np.empty(0, np.int64)]
    for share in _shares(pieces, _count_shares(rows)):
        # Hashes sort far faster than ids, and mostly show that there is nothing to look for.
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

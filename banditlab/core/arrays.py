"""Per-row arrays for logs of any length.

A large array lives in an unnamed temporary file. It is still a plain ndarray, and code that walks
it with `chunks` keeps only the current chunk in memory.
"""

import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from banditlab.core.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

CHUNK_CELLS = 2**20
CHUNK_ROWS = 2**16
LARGEST_IN_MEMORY = 2**25  # bytes of a column
MOST_HELD_COLUMNS = 8  # of that size, in one matrix

_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def allocate(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An array of zeros, backed by a temporary file when it is large."""
    sides = shape if isinstance(shape, tuple) else (shape,)
    size = math.prod(sides) * np.dtype(dtype).itemsize
    columns = min(math.prod(sorted(sides)[:-1]), MOST_HELD_COLUMNS)
    if size <= columns * LARGEST_IN_MEMORY or not hasattr(os, "posix_fallocate"):
        return np.zeros(shape, dtype)
    with needing_room(), tempfile.TemporaryFile() as file:
        # Reserved now, because a mapped write to a full disk kills the process.
        os.posix_fallocate(file.fileno(), 0, size)
        return np.frombuffer(mapped(file), dtype).reshape(shape)


@contextmanager
def needing_room() -> Iterator[None]:
    """Around writes to temporary files."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"No room for working files in {tempfile.gettempdir()} ({error.strerror}). "
            "Set TMPDIR to a folder on a larger disk."
        ) from None


def mapped(file: IO[bytes]) -> mmap.mmap:
    """The whole file as memory, which `release` hands back."""
    memory = mmap.mmap(file.fileno(), 0)
    if hasattr(memory, "madvise"):
        _mapped.add(memory)
    return memory


def release() -> None:
    """Hand the pages of file-backed arrays back to the system. Their contents stay."""
    for memory in list(_mapped):
        memory.madvise(mmap.MADV_DONTNEED)


def chunks(rows: int, width: int = 1) -> Iterator[slice]:
    """Slices that cover `rows`, each small enough for a temporary array `width` columns wide."""
    step = max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(width, 1)))
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))
        if start // (8 * CHUNK_ROWS) != (start + step) // (8 * CHUNK_ROWS):
            release()

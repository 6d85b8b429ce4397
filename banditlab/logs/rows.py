"""Work on per-row arrays a chunk at a time, so that a long log never sits in memory whole."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from banditlab.core.arrays import (
    CHUNK_ROWS,
    LARGEST_IN_MEMORY,
    Bools,
    Ints,
    allocate,
    chunks,
    release,
)


def flagged(rows: int, test: Callable[[slice], Bools], width: int = 1) -> tuple[int, int]:
    """How many rows `test` flags, and the first of them."""
    count, first = 0, -1
    for chunk in chunks(rows, width):
        flags = test(chunk)
        if found := int(np.count_nonzero(flags)):
            first = first if count else chunk.start + int(flags.argmax())
            count += found
    return count, first


def rows_where(rows: int, test: Callable[[slice], Bools]) -> Ints:
    """The numbers of the rows that `test` flags."""
    numbers, filled = allocate(flagged(rows, test)[0], np.int64), 0
    for chunk in chunks(rows):
        found = np.flatnonzero(test(chunk))
        numbers[filled : filled + len(found)] = found + chunk.start
        filled += len(found)
    return numbers


def gather(values: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`values[rows]`."""
    taken = allocate((len(rows), *values.shape[1:]), values.dtype)
    is_flat = values.ndim == 1 and values.flags.c_contiguous
    for chunk in chunks(len(rows), values[:1].size):
        part = rows[chunk]
        taken[chunk] = values.take(part) if is_flat else values[part]  # which is slower
        # Rows picked far apart bring in the pages between them.
        if values.nbytes > LARGEST_IN_MEMORY and np.ptp(part) > 8 * CHUNK_ROWS:
            release()
    return taken


def pick(matrix: Any, rows: Ints, actions: Ints) -> Any:
    """`matrix[rows, actions]`, for a dense or a sparse matrix."""
    if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:
        return matrix.take(rows * matrix.shape[1] + actions)  # twice as fast as two indices
    return matrix[rows, actions] if len(rows) else np.empty(0, matrix.dtype)


def code_type(levels: int) -> type[np.signedinteger[Any]]:
    """The integer type that pandas keeps codes in. Any other would be copied."""
    return next(kind for kind in (np.int8, np.int16, np.int32) if levels < np.iinfo(kind).max)


def categorical(codes: Ints, levels: Any) -> "pd.Categorical[Any]":
    return pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(levels), validate=False)


def named(codes: Ints, levels: Any) -> "pd.Categorical[Any]":
    """`categorical`, for ids in Arrow that are known to have no blank and no repeat."""
    # To check them again, pandas would make and hash a Python object for each.
    unchecked = getattr(pd.CategoricalDtype, "_from_fastpath", pd.CategoricalDtype)
    kind = unchecked(pd.Index(levels.cast("large_string").to_pandas()), False)
    return pd.Categorical.from_codes(codes, dtype=kind, validate=False)


def recode(values: pd.Categorical, new_codes: Ints, levels: Any) -> pd.Categorical:
    """`values` with its level number i turned into level number `new_codes[i]` of `levels`."""
    return categorical(renumbered(values.codes, new_codes, len(levels)), levels)


def renumbered(codes: Ints, new_codes: Ints, levels: int) -> Ints:
    return gather(np.append(new_codes, -1).astype(code_type(levels)), codes)  # -1 stays blank


def with_levels(values: pd.Categorical, levels: Any) -> pd.Categorical:
    """`values` coded by `levels`. Any value that is not among them becomes blank."""
    levels = pd.Index(levels)
    if levels.equals(values.categories):
        return values
    return recode(values, levels.get_indexer(values.categories), levels)


def are_used(codes: Ints, levels: int) -> Bools:
    used = np.zeros(levels + 1, bool)
    for chunk in chunks(len(codes)):
        used[codes[chunk]] = True
    return used[:-1]


def take_rows(values: Any, rows: Ints) -> Any:
    """Some rows of an array, a sparse array, a Categorical or a table of features."""
    if isinstance(values, np.ndarray):
        return gather(values, rows)
    if isinstance(values, pd.Categorical):
        return pd.Categorical.from_codes(
            gather(values.codes, rows), dtype=values.dtype, validate=False
        )
    if isinstance(values, pd.DataFrame):
        columns = {name: take_rows(column.values, rows) for name, column in values.items()}
        return frame_over(columns, len(rows))
    return None if values is None else _take_sparse(values, rows)


def _take_sparse(sparse: "csr_array[Any]", rows: Ints) -> "csr_array[Any]":
    sizes = np.diff(sparse.indptr)
    total = sum(int(sizes[rows[chunk]].sum()) for chunk in chunks(len(rows)))
    kind = np.int32 if total < 2**31 else np.int64
    starts, columns = allocate(len(rows) + 1, kind), allocate(total, kind)
    values = allocate(total, sparse.dtype)
    for chunk in chunks(len(rows), total // max(len(rows), 1)):
        part, start = sparse[rows[chunk]], starts[chunk.start]
        starts[chunk.start : chunk.stop + 1] = start + part.indptr
        columns[start : start + part.nnz] = part.indices
        values[start : start + part.nnz] = part.data
    return csr_array((values, columns, starts), shape=(len(rows), sparse.shape[1]))


def frame_over(columns: dict[Any, Any], rows: int) -> pd.DataFrame:
    """A DataFrame that shares the memory of `columns`."""
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)


def owners_of(sizes: Ints) -> Ints:
    """For runs of entries, one after another, the number of each entry's run."""
    return np.repeat(np.arange(len(sizes)), sizes)


def starts_of(sizes: Ints) -> Ints:
    return np.cumsum(sizes) - sizes


def places_of(sizes: Ints) -> Ints:
    """0, 1, 2 ... within each run."""
    return spans(np.zeros_like(sizes), sizes)


def spans(starts: Ints, sizes: Ints) -> Ints:
    """`sizes[i]` consecutive numbers from each `starts[i]`."""
    return np.repeat(starts - starts_of(sizes), sizes) + np.arange(sizes.sum())


def entries(sets: "csr_array[Any]", rows: Ints) -> Ints:
    """The places in `sets.indices` of the entries of `rows`."""
    starts = sets.indptr[rows].astype(np.int64)
    return spans(starts, sets.indptr[rows + 1] - starts)


def sparse_rows(sizes: Any, columns: Any, values: Any, width: int) -> "csr_array[Any]":
    """A sparse array from each row's number of entries, and the entries row after row."""
    starts = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    kind = np.int32 if starts[-1] < 2**31 else np.int64
    parts = (np.asarray(values), np.asarray(columns, kind), starts.astype(kind))
    return csr_array(parts, shape=(len(sizes), width))

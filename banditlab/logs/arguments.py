"""Turn the arguments of `Log` into the types that it holds."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, sparray, spmatrix

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted, listed
from banditlab.logs.columns import Columns
from banditlab.logs.rows import categorical, frame_over, recode, sparse_rows, take_rows
from banditlab.logs.source import FrameSource, as_text, refuse_repeated_names
from banditlab.logs.spelling import Times, id_text, natural_order

MOST_ACTIONS = 10_000_000
LARGEST_COLUMN_NUMBER = 100_000  # beyond it, integers that stand alone are taken for ids


def _is_sparse(values: object) -> bool:
    return isinstance(values, sparray | spmatrix)


def length(name: str, values: Any) -> int:
    if _is_sparse(values):
        return int(values.shape[0])
    is_sized = hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0
    if isinstance(values, str | bytes | dict | set) or not is_sized:
        raise InputError(f"{name} must hold one entry a row, not {values!r:.60}.")
    return len(values)


def is_reordered(theirs: "pd.Index[Any]", ours: "pd.Index[Any]") -> bool:
    """Whether two indexes have the same labels in different orders."""
    if theirs.equals(ours) or theirs.nlevels != ours.nlevels or not theirs.is_unique:
        return False
    return bool(theirs.isin(ours).all())


def refuse_mixed_orders(columns: Mapping[str, Any]) -> None:
    """Rows are matched by place, which pandas users do not expect of Series."""
    labelled = pd.Series | pd.DataFrame
    indexes = [(name, c.index) for name, c in columns.items() if isinstance(c, labelled)]
    for (first, ours), (name, theirs) in pairwise(indexes):
        if is_reordered(theirs, ours):
            raise InputError(
                f"The index of {name} has the rows of {first} in another order. Put them in one "
                "order, or pass .to_numpy() to match them by place."
            )


def as_floats(name: str, values: Any, dimensions: int = 1) -> Floats:
    try:
        if isinstance(values, pd.Series | pd.DataFrame) and np.any(values.dtypes != np.float64):
            values = values.to_numpy(np.float64, na_value=np.nan)
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if array.ndim == dimensions + 1 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.ndim != dimensions:
        wanted = counted(dimensions, "dimension")
        raise InputError(f"{name} must have {wanted}, but its shape is {array.shape}.")
    return array


def as_flat(name: str, values: Any) -> Any:
    """A one-dimensional array or Categorical. A list keeps the types of its items."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return values if isinstance(values, pd.Categorical) else values.array
    if not hasattr(values, "shape"):
        values = pd.Series(list(values))
    array = np.asarray(values)
    if array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must have 1 dimension, but its shape is {array.shape}.")
    return array.reshape(-1)


def as_groups(name: str, values: Any) -> pd.Categorical:
    values = as_flat(name, values)
    if isinstance(values, pd.Categorical):
        return values
    if values.dtype.kind not in "iu":
        return as_text(values)
    # Numbers from 0, all of which occur early on, are their own codes and need no hashing.
    early = np.unique(values[:256])
    if len(early) and values.min() == 0 and values.max() == len(early) - 1:
        return categorical(values, early)
    return categorical(*pd.factorize(values, sort=True))


def as_column(name: str, values: Any) -> Columns:
    return Columns(FrameSource(pd.DataFrame({name: as_flat(name, values)}, copy=False)))


def as_times(values: Any) -> Times:
    if isinstance(values, np.ndarray) and values.dtype in (np.float64, np.dtype("datetime64[us]")):
        return as_flat("time", values)  # type: ignore[no-any-return]
    is_dated = getattr(getattr(values, "dtype", None), "kind", "") == "M"
    column = pd.Series(values).array if is_dated else as_flat("time", values)
    return Columns(FrameSource(pd.DataFrame({"time": column}))).times("time")


def as_features(name: str, values: Any, prefix: str) -> pd.DataFrame:
    """A table whose columns are each float64 or categories."""
    if isinstance(values, pd.Series):
        values = values.to_frame(f"{prefix}0" if values.name is None else values.name)
    if not isinstance(values, pd.DataFrame):
        try:
            array = np.asarray(values.toarray() if _is_sparse(values) else values)
        except ValueError:
            raise InputError(f"The rows of {name} differ in length.") from None
        if array.ndim not in (1, 2):
            raise InputError(f"{name} must have 2 dimensions, but its shape is {array.shape}.")
        array = array[:, None] if array.ndim == 1 else array
        names = pd.Index([f"{prefix}{column}" for column in range(array.shape[1])], dtype=object)
        if array.dtype.kind in "biuf":
            return pd.DataFrame(array.astype(np.float64, copy=False), columns=names, copy=False)
        return Columns(FrameSource(pd.DataFrame(array, columns=names))).features(list(names))
    refuse_repeated_names(labels := [str(column) for column in values.columns.tolist()], name)
    if all(kind == np.float64 for kind in values.dtypes):
        frame = values.copy(deep=False)
        frame.index, frame.columns = pd.RangeIndex(len(frame)), pd.Index(labels)
        return frame
    columns = {str(label): _feature(column) for label, column in values.items()}
    return frame_over(columns, len(values))


def _feature(column: "pd.Series[Any]") -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype == np.float64:
        return column.values
    column = column.infer_objects()
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    return as_column("feature", column).text("feature")


def as_probabilities(values: Any) -> Any:
    if _is_sparse(values):
        return _canonical(csr_array(values, dtype=np.float64))
    return as_floats("logging_probabilities", values, dimensions=2)


def _canonical(sparse: "csr_array[Any]") -> "csr_array[Any]":
    if not (sparse.has_canonical_format and sparse.data.all()):
        sparse = sparse.copy()
        sparse.sum_duplicates()
        sparse.eliminate_zeros()
    return sparse


def as_mask(eligible: Any) -> "csr_array[Any] | None":
    """`eligible` as a sparse mask, or None if it lists ids."""
    if _is_sparse(eligible):
        return _canonical(csr_array(eligible, dtype=bool))
    if getattr(eligible, "ndim", 1) == 2:
        cells = np.asarray(eligible)
        is_mask = cells.dtype == bool or (
            cells.dtype.kind in "iuf" and np.isin(cells, (0, 1)).all()
        )
        return csr_array(cells.astype(bool, copy=False)) if is_mask else None
    first = np.asarray(next(iter(eligible)))
    is_mask = first.dtype == bool and first.ndim == 1
    return csr_array(as_floats("eligible", list(eligible), 2) > 0) if is_mask else None


def as_id_lists(eligible: Any) -> tuple[list[int], list[Any]]:
    """The length of each row's list, and the ids row after row."""
    sets = list(np.asarray(eligible) if isinstance(eligible, pd.DataFrame) else eligible)
    if any(isinstance(ids, str) or not isinstance(ids, Iterable) for ids in sets):
        raise InputError("eligible must be a boolean array, or hold one list of ids a row.")
    return [len(ids) for ids in sets], [action for ids in sets for action in ids]


def mask_of(sizes: list[int], ids: Any, actions: "pd.Index[Any]") -> "csr_array[Any]":
    named = ids if isinstance(ids, pd.Categorical) else as_text(pd.Series(ids, dtype=object))
    columns = np.append(column_numbers(actions, named.categories), -1)[named.codes]
    if (columns < 0).any():
        unknown = ids[int(columns.argmin())]
        raise InputError(f"eligible names {unknown!r}, which is not among the actions.")
    mask = sparse_rows(sizes, columns, np.ones(len(ids), bool), len(actions))
    if not mask.has_canonical_format:
        mask.sum_duplicates()
    return mask


def column_numbers(actions: Iterable[object], ids: Iterable[object]) -> Ints:
    """Where each id stands among `actions`, compared as text, or else -1."""
    numbers = {id_text(action): number for number, action in enumerate(_items(actions))}
    return np.array([numbers.get(id_text(name), -1) for name in _items(ids)], np.int64)


def _items(values: Iterable[object]) -> Iterable[object]:
    return values.tolist() if isinstance(values, pd.Index) else values  # an index is slow to walk


def as_actions(actions: Any) -> "pd.Index[Any]":
    """A count or a list of ids as an index of integers or of text."""
    if isinstance(actions, int | np.integer):
        if not 1 <= actions <= MOST_ACTIONS:
            raise InputError(f"actions must be from 1 to {MOST_ACTIONS:,}, not {actions}.")
        return pd.RangeIndex(int(actions))
    length("actions", actions)
    index = actions if isinstance(actions, pd.Index) else pd.Index(list(actions))
    ids = [] if index.dtype.kind in "iu" else index.tolist()
    if index.hasnans or "" in ids:
        raise InputError("actions holds a blank id.")
    if index.dtype.kind not in "iu" and not (ids and index.dtype == "str"):
        index = pd.Index(list(map(id_text, ids)))
    if not index.is_unique:
        raise InputError(f"actions names {listed(index[index.duplicated()])} more than once.")
    return index


def _integers(values: Any) -> Any:
    """`values` as integers, if that is what they are."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "iu":
            return values
        is_real = values.dtype.kind in "bf" and (np.abs(values) < 2**53).all()
        if is_real and (values == values.astype(np.int64)).all():
            return values.astype(np.int64)
    return None


def infer_actions(action: Any, width: int | None, eligible_ids: list[Any]) -> "pd.Index[Any]":
    """The actions of a log that does not list them. `width` is that of its per-action arrays."""
    if isinstance(action, pd.Categorical):
        known = as_actions(action.categories)
        more = list(dict.fromkeys(eligible_ids))
        return extended(known, more) if more else known
    if eligible_ids:
        action = as_flat("action", [*pd.unique(action), *dict.fromkeys(eligible_ids)])
    if (numbers := _integers(action)) is not None:
        if numbers.min() >= 0 and (width or numbers.max() < LARGEST_COLUMN_NUMBER):
            return pd.RangeIndex(width or int(numbers.max()) + 1)
        ids: pd.Index[Any] = pd.Index(np.unique(numbers))
    else:
        ids = pd.Index(natural_order(as_text(action).categories))
    if width:
        raise InputError(
            "The actions are ids, so the columns of logging_probabilities, eligible or "
            "candidate_features need names. List the ids in column order with actions=."
        )
    return ids


def extended(actions: "pd.Index[Any]", ids: Iterable[object]) -> "pd.Index[Any]":
    """`actions`, and after them those of `ids` that are new."""
    texts = list(dict.fromkeys(map(id_text, ids)))
    new = [text for text, at in zip(texts, column_numbers(actions, texts), strict=True) if at < 0]
    if actions.dtype.kind in "iu":
        numbers = [int(text) for text in new if len(text) < 18 and text.lstrip("-").isdecimal()]
        if list(map(str, numbers)) == new:
            return pd.Index([*actions, *numbers])
    return as_actions([*map(id_text, actions), *new])


def code_actions(action: Any, actions: "pd.Index[Any]", place: Columns) -> pd.Categorical:
    """The logged actions, coded by their column numbers."""
    numbers = _integers(action)
    if numbers is not None and numbers.min() >= 0 and numbers.max() < len(actions):
        if actions.dtype.kind in "iu":
            are_columns = actions.equals(pd.RangeIndex(len(actions)))
        else:
            are_columns = not any(name.isdecimal() for name in actions)
        if are_columns:
            return categorical(numbers, actions)
    named = as_groups("action", action if numbers is None else numbers)
    if named.categories.equals(actions):
        return named
    coded = recode(named, column_numbers(actions, named.categories), actions)
    place.refuse(
        lambda rows: (coded.codes[rows] < 0) & (named.codes[rows] >= 0),
        f"The action is not among the {counted(len(actions), 'action')} ({listed(actions)})",
        "List them all with actions=.",
        lambda row: repr(id_text(named[row])),
    )
    return coded


def as_action_features(values: Any, actions: "pd.Index[Any]") -> pd.DataFrame:
    """One row an action. A DataFrame that is indexed by action id is put in their order."""
    features = as_features("action_features", values, "a")
    if len(features) != len(actions):
        raise InputError(
            f"action_features has {counted(len(features), 'row')} "
            f"for {counted(len(actions), 'action')}."
        )
    if isinstance(values, pd.DataFrame) and not isinstance(values.index, pd.RangeIndex):
        order = column_numbers(values.index, actions)
        if (order < 0).any():
            raise InputError(f"action_features has no row for {listed(actions[order < 0])}.")
        features = take_rows(features, order)
    return features


def as_candidate_features(values: Any, eligible: "csr_array[Any] | None") -> pd.DataFrame:
    """One row for each stored entry of `eligible`."""
    if eligible is None:
        raise InputError("candidate_features needs eligible, or the shape (rows, actions, m).")
    if isinstance(values, np.ndarray) and values.ndim == 3:
        if values.shape[:2] != eligible.shape:
            raise InputError(
                f"candidate_features must start with the shape {eligible.shape}, "
                f"not {values.shape[:2]}."
            )
        is_full = eligible.nnz == values.shape[0] * values.shape[1]
        values = values.reshape(eligible.nnz, -1) if is_full else values[eligible.nonzero()]
    features = as_features("candidate_features", values, "c")
    if len(features) != eligible.nnz:
        raise InputError(
            f"candidate_features has {counted(len(features), 'row')}, "
            f"but eligible has {eligible.nnz:,} entries."
        )
    return features

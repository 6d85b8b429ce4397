"""A piece of a column, held by Arrow, as text, numbers or times."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from banditlab.core.arrays import Floats
from banditlab.logs.spelling import Times, id_text

Cells = Any  # an Arrow array
TEXT = pa.large_string()
PADDING = " \t\u00a0"

_TEXT_IDS = {kind.id for kind in (pa.string(), TEXT, pa.string_view())}
_COMMAS_TO_POINTS = bytes.maketrans(b",.", b".!")  # a point among decimal commas is no number
_UNPRINTABLE = re.compile(rb"""[^ -~]|[\\'"]""")
_ISO_TIMES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]


def is_text(kind: Any) -> bool:
    return kind.id in _TEXT_IDS


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not (
        types.is_map(kind)
    )


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def text_of(cells: Cells) -> Cells:
    """Cells of any type as text, with null for a blank. A list becomes JSON."""
    kind = cells.type
    if types.is_dictionary(kind):
        return text_of(cells.dictionary_decode())
    if is_text(kind):
        cells = _as_large(cells)
        starts = parts_of(cells)[0]
        has_empty = (starts[1:] == starts[:-1]).any()
        return pc.if_else(pc.equal(cells, ""), None, cells) if has_empty else cells
    if types.is_integer(kind) or types.is_boolean(kind):
        return cells.cast(TEXT)
    if is_list(kind) and (is_text(kind.value_type) or types.is_integer(kind.value_type)):
        return _lists_as_json(cells)
    if types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return pa.array(map(_as_text, cells.to_pylist()), TEXT)
    coded = cells.dictionary_encode()
    levels = coded.dictionary
    if kind == pa.float32():  # by its shortest digits, which Python's float would lose
        levels = levels.cast(TEXT).cast(pa.float64())
    return pa.array(map(_as_text, levels.to_pylist()), TEXT).take(coded.indices)


def _as_large(cells: Cells) -> Cells:
    return cells if cells.type == TEXT else cells.cast(TEXT)  # a cast that does nothing is not free


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return to_json(value)
    if isinstance(value, bytes):
        value = _UNPRINTABLE.sub(lambda byte: b"\\x%02X" % ord(byte[0]), value).decode()
    return None if pd.isna(value) else id_text(value) or None


def _lists_as_json(cells: Cells) -> Cells:
    items = cells.flatten().dictionary_encode(null_encoding="encode")
    spelt = pa.array(map(to_json, items.dictionary.to_pylist()), TEXT).take(items.indices)
    lists = bracketed(spelt, pc.list_value_length(cells).fill_null(0).to_numpy(), "[]")
    return pc.if_else(cells.is_valid(), lists, None)


def bracketed(items: Cells, sizes: Any, brackets: str) -> Cells:
    """Each run of `sizes` items as one text, with commas between them."""
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(sizes, dtype=np.int64)), items)
    return joined(brackets[0], pc.binary_join(lists, pa.scalar(",", TEXT)), brackets[1])


def joined(*parts: Cells | str) -> Cells:
    texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*texts)


def parts_of(cells: Cells) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Where each cell of type TEXT starts, and the bytes that those places are in."""
    _, starts, data = cells.buffers()
    places = np.frombuffer(starts, np.int64, len(cells) + 1, 8 * cells.offset)
    return places, np.frombuffer(data or b"", np.uint8)


def places_in(coded: Cells) -> NDArray[Any]:
    """Each cell's place in its dictionary, or -1 for a null."""
    places = coded.indices.cast(pa.int64()).fill_null(-1) if coded.null_count else coded.indices
    return np.asarray(places)


def cells_over(starts: Any, data: Any) -> Cells:
    """The reverse of `parts_of`."""
    return pa.Array.from_buffers(TEXT, len(starts) - 1, [None, *map(pa.py_buffer, (starts, data))])


def floats_of(cells: Cells, has_decimal_commas: bool = False) -> Floats | None:
    """With NaN for a blank, or None if a cell is not a plain number."""
    if (kind := cells.type) == pa.float64():
        return np.asarray(cells)
    if types.is_dictionary(kind):
        levels = floats_of(cells.dictionary, has_decimal_commas)
        return None if levels is None else np.append(levels, np.nan).take(places_in(cells))
    if is_text(kind) and has_decimal_commas:
        valid, starts, data = (cells := cells.cast(TEXT)).buffers()
        points = pa.py_buffer(bytes(data or b"").translate(_COMMAS_TO_POINTS))
        cells = pa.Array.from_buffers(TEXT, len(cells), [valid, starts, points], -1, cells.offset)
    elif types.is_decimal(kind):
        cells = cells.cast(TEXT)  # a direct cast is not the nearest float
    elif types.is_duration(kind):
        cells = cells.cast(pa.int64())  # in the unit that it was stored in
    elif types.is_temporal(kind) or types.is_nested(kind):
        return None
    return _converted(cells, pa.float64())


def times_of(cells: Cells) -> Times | None:
    """In UTC, or None if the cells are neither times nor all in one form of ISO 8601."""
    if types.is_timestamp(cells.type) or types.is_date(cells.type):
        return _converted(cells, pa.timestamp("us"))
    texts = text_of(cells)
    found = (_converted(texts, kind) for kind in _ISO_TIMES if not texts.null_count)
    return next((times.astype("datetime64[us]") for times in found if times is not None), None)


def _converted(cells: Cells, kind: Any) -> NDArray[Any] | None:
    try:
        if is_text(cells.type) and (len(cells) > 2**14 or kind != pa.float64()):
            cells[:4].cast(kind, safe=False)  # a cast that fails is slow for every bad cell
        return np.asarray(cells.cast(kind, safe=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def unpadded(cells: Cells, are_guarded: bool = False) -> Cells:
    """CSV cells without the spaces around them, or the apostrophe that `guard_cell` put first."""
    starts, data = parts_of(cells := _as_large(cells))
    text = data[starts[0] : starts[-1]]
    # As signed bytes, those outside ASCII are below the space too.
    if text.view(np.int8).min(initial=127) > ord("'" if are_guarded else " "):
        return cells
    trimmed = pc.utf8_trim(cells, PADDING)
    if are_guarded:
        return pc.if_else(pc.starts_with(cells, "'"), pc.utf8_slice_codeunits(cells, 1), trimmed)
    return trimmed

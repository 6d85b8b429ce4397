"""How a log is laid out in our own files, in both directions.

The file is a plain table with columns named after their roles. What a table cannot say is JSON in
the first cell of one more column, so that it travels with the rows through other tools.
"""

import json
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from banditlab.core.arrays import chunks
from banditlab.core.errors import InputError
from banditlab.logs import arguments
from banditlab.logs.cells import TEXT, Cells, bracketed, joined, to_json
from banditlab.logs.choices import EligibleSets
from banditlab.logs.columns import Columns
from banditlab.logs.layout import METADATA, Layout, context_column
from banditlab.logs.record import GROUPS, NUMBERS, Log
from banditlab.logs.rows import categorical, frame_over, sparse_rows
from banditlab.logs.source import as_text
from banditlab.logs.spelling import id_text
from banditlab.logs.words import distinct

VERSION = 1
SPARSE_PROBABILITIES = "logging.probabilities"

Metadata = dict[str, Any]


def flatten(log: Log) -> dict[str, Any]:
    """The columns: arrays, Categoricals, and Arrow text where most cells differ."""
    columns: dict[str, Any] = {}
    if log.event_id is not None:
        columns["event_id"] = log.event_id.texts(log.event_id.names[0])
    columns |= {role: getattr(log, role) for role in ("time", *GROUPS)}
    is_numbered = log.user_id is not None and log.user_id.categories.dtype.kind == "i"
    if is_numbered and "user_id" in log.roles:
        columns["user_id"] = log.other.texts(log.roles["user_id"])
    columns |= {context_column(str(name)): values.values for name, values in log.context.items()}
    columns |= {role: getattr(log, role) for role in ("action", *NUMBERS)}
    columns |= _per_action_columns(log)
    return {name: values for name, values in columns.items() if values is not None}


def as_frame(log: Log) -> pd.DataFrame:
    columns = {
        name: as_text(values.to_pandas()) if isinstance(values, pa.ChunkedArray) else values
        for name, values in flatten(log).items()
    }
    return frame_over(columns, len(log))


def describe(log: Log) -> Metadata:
    features = log.action_features
    return {
        "version": VERSION,
        "actions": log.actions.tolist(),
        "context": _kinds(log.context),
        "candidate_features": _kinds(log.candidate_features),
        "action_features": _kinds(features),
        "action_values": {} if features is None else {n: _plain(v) for n, v in features.items()},
        "propensity_floor": log.propensity_floor,
        "reward_range": log.declared_range,
        "adaptive": bool(log.adaptive),
        "reward_is_cost": log.reward_is_cost,
    }


def _per_action_columns(log: Log) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    probabilities, eligible = log.logging_probabilities, log.eligible
    if isinstance(probabilities, np.ndarray):
        names = (f"logging_{id_text(action)}" for action in log.actions.tolist())
        columns |= zip(names, probabilities.T, strict=True)
    elif probabilities is not None:
        actions = categorical(probabilities.indices, log.actions)
        columns[SPARSE_PROBABILITIES] = _by_row(probabilities, "{}", actions, probabilities.data)
    if eligible is not None:
        columns["eligible"] = _by_row(eligible, "[]", categorical(eligible.indices, log.actions))
    if log.candidate_features is not None:
        for name, values in log.candidate_features.items():
            columns[f"candidate.{name}"] = _by_row(eligible, "[]", values.values)
    return columns


def _by_row(sparse: Any, brackets: str, *entries: Any) -> Cells:
    """A JSON list or object for each row, from values, or keys and values, one a stored entry."""
    spellers, pieces = list(map(_json_speller, entries)), []
    for rows in chunks(sparse.shape[0], sparse.nnz // max(sparse.shape[0], 1)):
        starts = sparse.indptr[rows.start : rows.stop + 1]
        first, *second = (spell(slice(starts[0], starts[-1])) for spell in spellers)
        items = joined(first, ":", *second) if second else first
        pieces.append(bracketed(items, np.diff(starts), brackets))
    return pa.chunked_array(pieces, TEXT)


def _json_speller(values: Any) -> Callable[[slice], Cells]:
    if not isinstance(values, pd.Categorical):
        return lambda at: pa.array(values[at], from_pandas=True).cast(TEXT).fill_null("null")
    levels = pa.array(["null", *(to_json(id_text(level)) for level in values.categories)], TEXT)
    return lambda at: levels.take(values.codes[at].astype(np.int32) + 1)


def _kinds(features: pd.DataFrame | None) -> dict[Any, str] | None:
    if features is None:
        return None
    return {
        name: "number" if kind == np.float64 else "category"
        for name, kind in features.dtypes.items()
    }


def _plain(values: "pd.Series[Any]") -> list[Any]:
    convert = float if values.dtype == np.float64 else id_text
    pairs = zip(values.tolist(), values.isna(), strict=True)
    return [None if is_blank else convert(value) for value, is_blank in pairs]


def _features(kinds: Mapping[str, str], values: Mapping[str, Any], rows: int) -> pd.DataFrame:
    def typed(name: str) -> Any:
        if kinds[name] == "number":
            return np.array(values[name], np.float64)
        return arguments.as_column(name, np.array(values[name], object)).text(name)

    return frame_over({name: typed(name) for name in kinds}, rows)


def stored_layout(table: Columns) -> tuple[Columns, Layout]:
    """The table with its true column names, and what its metadata says."""
    try:
        descriptions = [json.loads(cell) for cell in table.text(METADATA).categories]
        for version in {description["version"] for description in descriptions} - {VERSION}:
            raise InputError(
                f"This log has format version {version}, and this banditlab reads version "
                f"{VERSION}. Upgrade banditlab to read it."
            )
        if not descriptions:
            raise InputError(
                f"Column {METADATA!r} is empty, so the log's context and actions are unknown. "
                "Put back the log's first row, or remove the column and give context=."
            )
        return _restore(table, _merged(descriptions))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"Column {METADATA!r} is damaged, or does not fit the table ({error!r:.80}). "
            "Write the log again, or remove the column and give context=."
        ) from None


def _merged(descriptions: list[Metadata]) -> Metadata:
    """One description for a glob of files, which may differ in the actions that they know."""
    merged = dict(descriptions[0])
    for description in descriptions[1:]:
        for key, value in description.items():
            if key == "actions" and not (merged["action_features"] or merged["candidate_features"]):
                merged[key] = arguments.extended(arguments.as_actions(merged[key]), value).tolist()
            elif key == "adaptive":
                merged[key] |= value
            elif merged[key] != value:
                raise InputError(f"These logs differ in {key}, so they cannot be read as one.")
    return merged


def _restore(table: Columns, metadata: Metadata) -> tuple[Columns, Layout]:
    source = table.source
    source.rename([metadata["names"].get(name, name) for name in source.names])
    table = Columns(source)
    actions = arguments.as_actions(metadata["actions"])
    context = {name: table.require(context_column(name)) for name in metadata["context"]}
    source.marked = {context[name] for name in context if metadata["context"][name] == "category"}
    settings = ("propensity_floor", "reward_range", "adaptive", "reward_is_cost")
    layout = Layout(
        context=context,
        actions=actions,
        arguments={name: metadata[name] for name in settings},
        consumed={table.require(METADATA)},
    )

    def read_json(name: str) -> list[Any]:
        layout.consumed.add(table.require(name))
        if (cells := table.texts(name)).null_count:
            raise ValueError(f"{name} has blank cells")
        return list(map(orjson.loads, cells.to_pylist()))

    if (kinds := metadata["action_features"]) is not None:
        layout.arguments["action_features"] = _features(
            kinds, metadata["action_values"], len(actions)
        )
    if (kinds := metadata["candidate_features"]) is not None:
        eligible = EligibleSets(table, "eligible", pd.Index([])).mask(actions)
        values = {name: list(chain.from_iterable(read_json(f"candidate.{name}"))) for name in kinds}
        layout.arguments["eligible"] = eligible
        layout.arguments["candidate_features"] = _features(kinds, values, eligible.nnz)
    if table.find(SPARSE_PROBABILITIES):
        rows = read_json(SPARSE_PROBABILITIES)
        names, codes = distinct(pa.array(chain.from_iterable(rows), TEXT))
        if ((numbers := arguments.column_numbers(actions, names.to_pylist())) < 0).any():
            raise ValueError(f"{SPARSE_PROBABILITIES} names an unknown action")
        chances = np.fromiter(chain.from_iterable(map(dict.values, rows)), float)
        layout.arguments["logging_probabilities"] = sparse_rows(
            list(map(len, rows)), numbers[codes], chances, len(actions)
        )
    return table, layout

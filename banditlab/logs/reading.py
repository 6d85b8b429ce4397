"""Read a log, a plain table, or a table joined to a log, from any source."""

import re
from collections.abc import Mapping
from contextlib import closing
from fnmatch import translate
from pathlib import Path
from typing import Any

import pandas as pd

from banditlab.core.errors import InputError
from banditlab.logs import dsjson, hints, obp, recorded, vw, yahoo
from banditlab.logs.assembly import assemble
from banditlab.logs.checks import refuse_repeats
from banditlab.logs.columns import Columns
from banditlab.logs.delimited import Use, Uses
from banditlab.logs.files import find_files
from banditlab.logs.layout import METADATA, Layout
from banditlab.logs.options import ROLES, ReadOptions
from banditlab.logs.recognition import recognise
from banditlab.logs.record import NUMBERS, Log
from banditlab.logs.source import FrameSource, Source
from banditlab.logs.spelling import header_key
from banditlab.logs.stored import stored_layout
from banditlab.logs.text_tables import TextSource

_READERS = {
    "vw_cb": vw.read_cb,
    "vw_eval": vw.read_cb,
    "vw_adf": vw.read_adf,
    "dsjson": dsjson.read,
    "yahoo_r6": yahoo.read,
    "recorder": recorded.read,
    "obp_dict": obp.read_json,
}


def read_log(source: Any, **keywords: Any) -> Log:
    """Read a log from a path, a glob, a list of paths, a DataFrame or obp's dict.

    The keywords are the fields of `ReadOptions`.
    """
    options = ReadOptions.from_keywords(keywords)
    table, layout, paths = _open(source, options, _likely_uses(options))
    if options.format == "open_bandit" or (not options.format and obp.is_open_bandit(table)):
        layout = obp.open_bandit_layout(table)
        if options.action_features is None and (items := obp.item_file(paths)):
            layout.item_file = read_table(items)
            layout.notes.append(f"Took the items and their features from {items}.")
        elif not options.actions and options.action_features is None:
            layout.notes.append("Without an item_context.csv, only the logged items are known.")
    if options.action_features is not None and options.action_features is not False:
        layout.item_file = read_table(_with_ids(options.action_features), **_spelling(options))
    with closing(table.source):
        return assemble(table, layout, options)


def read_table(source: Any, **keywords: Any) -> Columns:
    """Any table, as it is. Of the options, those that concern files and spelling apply."""
    table = _open(source, ReadOptions.from_keywords(keywords))[0]
    table.source.close()
    return table


def join_columns(log: Log, source: Any, **keywords: Any) -> Columns:
    """A second table, with one row for each of the log's, matched on the event id."""
    ids = log.event_id
    if ids is None:
        raise InputError("A join needs the log's event ids. Name their column with event_id=.")
    table = read_table(source, **keywords)
    owner = "The joined table" if isinstance(source, pd.DataFrame) else str(source)
    name = ids.names[0]
    if (key := table.find(name) or table.find("event_id")) is None:
        raise InputError(f"{owner} has no column {name!r} to join on.")
    refuse_repeats(
        table.select([key]), table.source.repeats(key), f"{owner} must have one row an event."
    )
    found = ids.locate(name, table.source, key)
    ids.refuse(
        lambda rows: found[rows] < 0,
        f"{owner} lacks the log's event id",
        f"Its own first id is {table.cell(key, 0)!r:.80}.",
        lambda row: repr(ids.cell(name, row)),
    )
    return table.take(found)


def _open(
    source: Any, options: ReadOptions, uses: Uses | None = None
) -> tuple[Columns, Layout, list[Path]]:
    paths: list[Path] = []
    opened: Source
    layout = Layout()
    if isinstance(source, pd.DataFrame):
        opened = FrameSource(source)
    elif isinstance(source, Mapping):
        opened, layout = obp.read_dict(source)
    else:
        paths = find_files(source)
        if (name := recognise(paths, options)) == "parquet":
            from banditlab.logs.parquet import ParquetSource  # slow to load

            opened = ParquetSource(paths, options)
        elif name in ("csv", "jsonl"):
            opened = TextSource(paths, name, options, uses)
        else:
            opened, layout = _READERS[name](paths, options)
    if not opened.rows:
        owner = paths[0] if paths else "The table"
        raise InputError(" ".join([f"{owner} has no rows.", *opened.notes]))
    opened.decimal, opened.date_format = options.decimal_mark, options.date_format
    table = Columns(opened)
    return (*stored_layout(table), paths) if table.find(METADATA) else (table, layout, paths)


def _likely_uses(options: ReadOptions) -> Uses:
    """What a log is likely to want of a column, by its name."""
    named: dict[str, Use] = dict.fromkeys((*obp.COLUMNS, "target_action"), "text")
    for role in (*ROLES, "cost"):
        is_number = role in (*NUMBERS, "cost") and not (
            role == "propensity" and options.propensity_unit
        )
        named[header_key(getattr(options, role) or role)] = "numbers" if is_number else "text"
    families = [
        f"{options.logging_probabilities or 'logging_'}*",
        "target_*",
        *(options.context or ()),
    ]
    numeric = re.compile("|".join(translate(header_key(family)) for family in families))

    def use(name: str) -> Use | None:
        if (key := header_key(name)) in named:
            return named[key]
        if hints.is_user_id(key):
            return "text"
        return "numbers" if key.startswith(obp.CONTEXT) or numeric.match(key) else None

    return use


def _with_ids(items: Any) -> Any:
    """A DataFrame of action features may keep its ids in its index."""
    if not isinstance(items, pd.DataFrame) or "action" in items.columns:
        return items
    is_plain = items.index.name is None and items.index.dtype.kind == "i"
    return items if is_plain else items.reset_index(names="action", allow_duplicates=True)


def _spelling(options: ReadOptions) -> dict[str, Any]:
    return {"encoding": options.encoding, "decimal": options.decimal}

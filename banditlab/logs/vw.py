"""Vowpal Wabbit's text formats: --cb, --cb --eval and --cb_adf."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError
from banditlab.logs.arguments import LARGEST_COLUMN_NUMBER
from banditlab.logs.cells import TEXT, Cells, joined, parts_of
from banditlab.logs.events import Events, Records, SkippedError, lines_of
from banditlab.logs.features import Features
from banditlab.logs.files import Block
from banditlab.logs.layout import Layout
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import places_of, spans, sparse_rows
from banditlab.logs.source import Source
from banditlab.logs.words import (
    Faults,
    Parts,
    are_filled,
    are_repeats,
    distinct,
    halves,
    holds,
    lengths,
    shown,
    split,
)


def _features(texts: Cells, faults: Faults, records: Ints) -> tuple[Features, Ints]:
    """What follows the first bar of some lines, as `namespace.name`, and each line's set."""
    texts, sets = distinct(texts)
    sections, found = split(texts, "|"), Faults()
    words = split(sections.cells)
    opening = words.nth(0)  # empty, unless a namespace touches the bar
    spaces, scales = halves(opening, ":")
    has_scale = lengths(scales) > 0
    scales = found.numbers(_or_null(scales), "a namespace's scale", sections.owners)
    scales = np.where(has_scale, scales, 1.0)

    words = words.filled(after=1)
    section, (names, values) = words.owners, halves(words.cells, ":")
    owners, scales, has_value = sections.owners[section], scales[section], holds(values.is_valid())
    values = found.numbers(values, lambda at: f"the feature {shown(names, at)}", owners)
    levels = pa.nulls(len(names), TEXT)
    if (is_bare := ~has_value & (scales == 1)).any():  # the word `name=text` is a category
        key, level = halves(names, "=")
        is_text = is_bare & (lengths(key) > 0) & (lengths(level) > 0)
        names, levels = pc.if_else(is_text, key, names), pc.if_else(is_text, level, None)
    if (is_nameless := lengths(names) == 0).any():
        positions = pa.array(places_of(words.sizes)).cast(TEXT)
        names = pc.if_else(is_nameless, joined("_", positions), names)
    faults.adopt(found, sets, records)
    with np.errstate(all="ignore"):  # what is not finite is a fault later
        amounts = scales * np.where(has_value, values, 1.0)
    prefixes = pc.if_else(lengths(opening) > 0, joined(spaces, "."), opening)
    return Features(
        len(texts), owners, *_full_names(prefixes, section, names), amounts, levels
    ), sets


def _full_names(prefixes: Cells, section: Ints, names: Cells) -> tuple[Cells, Ints]:
    """`distinct` of each name behind its section's prefix. Each pair is joined only once."""
    (prefixes, firsts), (names, seconds) = distinct(prefixes), distinct(names)
    width = max(len(names), 1)
    codes, pairs = pd.factorize(firsts.astype(np.int64)[section] * width + seconds, size_hint=width)
    whole, merged = distinct(joined(prefixes.take(pairs // width), names.take(pairs % width)))
    return whole, merged[codes]


def _or_null(cells: Cells) -> Cells:
    return pc.if_else(lengths(cells) > 0, cells, None)


class _Lines(NamedTuple):
    labels: Parts  # each line's words before its tag
    tags: Cells
    features: Cells


def _split(texts: Cells, faults: Faults, records: Ints) -> _Lines:
    heads, features = halves(texts, "|")
    faults.flag(features.is_null(), "has no '|', so it is cut off or is not a VW example", records)
    parts = split(heads)
    touches_bar = lengths(parts.cells)[parts.starts + parts.sizes - 1] > 0
    words = parts.filled()
    ends = words.starts + words.sizes - 1
    last = words.cells.take(pa.array(ends, mask=words.sizes == 0))
    is_quoted = holds(pc.starts_with(last, "'"))
    is_shared = holds(pc.equal(last, "shared")) & (words.sizes == 1)
    is_tag = (is_quoted | touches_bar) & ~is_shared
    if (is_bare := is_tag & ~is_quoted).any():
        faults.flag(
            is_bare & holds(pc.equal(pc.count_substring(last, ":"), 2)),
            lambda at: f"has its label {shown(last, at)} against the '|', which makes it a tag",
            records,
        )
    tags = pc.if_else(is_quoted, pc.utf8_slice_codeunits(last, 1), pc.if_else(is_tag, last, None))
    is_label = np.ones(len(words.cells), bool)
    is_label[ends[is_tag]] = False
    return _Lines(words.keeping(is_label), _or_null(tags), features.fill_null(""))


def _outcomes(
    words: Cells, records: Ints, places: Ints, count: int, faults: Faults
) -> tuple[Floats, Floats, Ints]:
    """The reward, propensity and place of each record's one word with a cost and a probability."""
    parts = split(words, ":")
    faults.flag(
        parts.sizes > 3,
        lambda at: f"has the label {shown(words, at)}, not action:cost:probability",
        records,
    )
    is_whole = parts.sizes == 3
    cost, chance = (
        faults.numbers(_or_null(parts.nth(place).filter(is_whole)), meaning, records[is_whole])
        for place, meaning in ((1, "a cost"), (2, "a probability"))
    )
    records, places, is_label = records[is_whole], places[is_whole], chance != 0
    labels = np.bincount(records[is_label], minlength=count)
    faults.flag(
        labels > 1, lambda at: f"starts an event with {labels[at]} labels, where one is allowed"
    )
    faults.flag(labels[records] == 0, "with a probability of 0", records, SkippedError)
    faults.flag(labels == 0, "without a label", kind=SkippedError)
    reward, propensity, chosen = np.zeros(count), np.zeros(count), np.zeros(count, np.int32)
    for into, values in ((reward, 0 - cost), (propensity, chance), (chosen, places)):
        into[records[is_label]] = values[is_label]
    return reward, propensity, chosen


def _actions(
    words: Cells, count: int | None, faults: Faults, records: Ints
) -> tuple[list[str | None], Ints]:
    """The different actions that some words start with, and each word's number among them."""
    texts, codes = distinct(halves(words, ":")[0])
    largest = count or LARGEST_COLUMN_NUMBER
    numbers = np.array(
        [int(t) if t.isdecimal() and len(t) < 10 else 0 for t in texts.to_pylist()], int
    )
    limit = f"actions={count}" if count else f"{largest:,}"
    faults.flag(
        ((numbers < 1) | (numbers > largest))[codes],
        lambda at: (
            f"has the action {shown(texts, codes[at])}, but --cb numbers them from 1 to {limit}"
        ),
        records,
    )
    numbers, merged = np.unique(numbers, return_inverse=True)
    return list(map(str, numbers.tolist())), merged[codes]


def _cb_records(count: int | None, has_target: bool, lines: Ints, texts: Cells) -> Records:
    faults, records = Faults(), np.arange(len(lines))
    words, tags, features = _split(texts, faults, records)
    context = _features(features, faults, records)
    cells = {"vw.tag": tags}
    if has_target:
        ids, numbers = _actions(words.nth(0).fill_null("1"), count, faults, records)
        cells["target_action"], words = pa.array(ids, TEXT).take(numbers), words.rest()
    ids, numbers = _actions(words.cells, count, faults, words.owners)
    faults.flag(are_repeats(words.owners, numbers), "lists an action twice", words.owners)
    outcomes = _outcomes(words.cells, words.owners, places_of(words.sizes), len(lines), faults)
    offers = Features.none(), np.zeros(len(numbers), int)
    return Records(
        lines, faults, *outcomes, words.sizes, ids, numbers, *context, *offers, cells=cells
    )


def read_cb(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    count = options.actions if isinstance(options.actions, int) else None
    events = Events(paths, options, partial(_cb_records, count, options.format == "vw_eval"))
    if count is None:
        count = int(events.ids[-1])
        if options.actions is None:
            events.layout.notes.append(
                f"The file does not say how many actions there are. Took {count}, the largest "
                "seen; actions= says otherwise."
            )
    if count > LARGEST_COLUMN_NUMBER:
        raise InputError(f"A --cb log may have at most {LARGEST_COLUMN_NUMBER:,} actions.")
    actions = [str(action) for action in range(1, count + 1)]
    source, layout = events.table("Vowpal Wabbit --cb", actions)
    layout.arguments["reward_is_cost"] = True
    listed = layout.arguments.pop("eligible", None)
    is_open = events.sizes == 1  # a label that stands alone allows every action
    if listed is not None and not is_open.all():
        columns = places_of(sizes := np.where(is_open, count, events.sizes))
        columns[np.repeat(~is_open, sizes)] = listed[~is_open].indices
        layout.arguments["eligible"] = sparse_rows(sizes, columns, columns >= 0, count)
    return source, layout


def _whole_events(blocks: Iterable[Block]) -> Iterator[tuple[Ints, Cells, Bools]]:
    """The filled lines of whole events, and which of them starts one.

    As in VW, only a line with nothing on it ends an event. A line of spaces does not.
    """
    waiting: list[tuple[Ints, Cells, Bools]] = []

    def together() -> tuple[Ints, Cells, Bools]:
        numbers, texts, is_empty = zip(*waiting, strict=True)
        whole = pa.concat_arrays(texts)
        is_filled = are_filled(whole)
        events = np.cumsum(np.concatenate(is_empty))[is_filled]
        is_first = np.diff(events, prepend=-1) > 0
        return np.concatenate(numbers)[is_filled], whole.filter(is_filled), is_first

    for numbers, texts in map(lines_of, blocks):
        starts, data = parts_of(texts)
        is_empty = np.isin(data[starts[:-1]], list(b"\r\n"))
        end = 0
        if is_empty.any():
            end = np.flatnonzero(is_empty)[-1]
            waiting.append((numbers[:end], texts[:end], is_empty[:end]))
            yield together()
            waiting.clear()
        waiting.append((numbers[end:], texts[end:], is_empty[end:]))
    if waiting:
        yield together()


def _adf_records(lines: Ints, texts: Cells, is_first: Bools) -> Records:
    faults, records, count = Faults(), np.cumsum(is_first) - 1, int(is_first.sum())
    # The lines of actions mostly come again from event to event.
    texts, kinds = distinct(texts)
    words, tags, features = _split(texts, found := Faults(), np.arange(len(texts)))
    faults.adopt(found, kinds, records)
    is_shared = holds(pc.equal(words.nth(0), "shared"))[kinds]
    shared = features.take(pa.array(kinds[is_first], mask=~is_shared[is_first])).fill_null("")
    context = _features(shared, faults, np.arange(count))
    is_offer = ~(is_shared & is_first)
    kinds, records = kinds[is_offer], records[is_offer]
    numbers, used = pd.factorize(kinds)
    offers, sets = _features(features.take(used), found := Faults(), np.arange(len(used)))
    faults.adopt(found, numbers, records)
    faults.flag(
        is_shared[is_offer],
        "starts an event with a second 'shared' line; an empty line must end it",
        records,
    )
    sizes, counts = np.bincount(records, minlength=count), words.sizes[kinds]
    labels = words.cells.take(spans(words.starts[kinds], counts))
    places = np.repeat(places_of(sizes), counts)
    outcomes = _outcomes(labels, np.repeat(records, counts), places, count, faults)
    ids, id_numbers = distinct(tags.take(used))
    named = ids.to_pylist(), id_numbers[numbers]
    return Records(
        lines[is_first], faults, *outcomes, sizes, *named, *context, offers, sets[numbers]
    )


def read_adf(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    events = Events(paths, options, _adf_records, _whole_events, options.action_id)
    events.layout.arguments["reward_is_cost"] = True
    return events.table("Vowpal Wabbit --cb_adf")

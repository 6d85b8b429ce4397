"""Vowpal Wabbit's text formats: --cb, --cb --eval and --cb_adf."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from banditlab.core.errors import InputError
from banditlab.logs.arguments import LARGEST_COLUMN_NUMBER
from banditlab.logs.events import Event, Events, SkippedError, id_from
from banditlab.logs.features import Features, number, put
from banditlab.logs.files import BadLineError
from banditlab.logs.layout import Layout
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import sparse_rows
from banditlab.logs.source import Source


@lru_cache(maxsize=4096)
def parse_features(text: str) -> Features:
    """What follows the first bar, as `namespace.name`. The word `name=text` is a category."""
    features: dict[str, float | str] = {}
    for section in text.split("|"):
        words, prefix, scale = section.split(), "", 1.0
        if words and not section[0].isspace():
            namespace, _, factor = words.pop(0).partition(":")
            prefix, scale = f"{namespace}.", number(factor or 1, "a namespace's scale")
        for position, word in enumerate(words):
            name, has_value, value = word.partition(":")
            key, _, level = name.partition("=")
            if key and level and not has_value and scale == 1:
                put(features, prefix + key, level)
            else:
                amount = scale * number(value, f"the feature {name!r:.40}") if has_value else scale
                put(features, prefix + (name or f"_{position}"), amount)
    return tuple(features.items())


def _split(line: str) -> tuple[list[str], str | None, Features]:
    """A line's label words, its tag and its features."""
    head, bar, rest = line.partition("|")
    if not bar:
        raise BadLineError("has no '|', so it is cut off or is not a VW example")
    words, tag = head.split(), None
    if words and words != ["shared"] and (words[-1].startswith("'") or not head[-1].isspace()):
        tag = words.pop()
        if tag.count(":") == 2 and not tag.startswith("'"):
            raise BadLineError(f"has its label {tag!r:.40} against the '|', which makes it a tag")
    return words, tag and tag.removeprefix("'"), parse_features(rest)


def _outcome(entries: Iterable[tuple[int, str]]) -> tuple[int, float, float]:
    """The place, reward and propensity of the one entry that has a cost and a probability."""
    labels, has_zero = [], False
    for place, entry in entries:
        parts = entry.split(":")
        if len(parts) > 3:
            raise BadLineError(f"has the label {entry!r:.40}, not action:cost:probability")
        if len(parts) == 3:
            cost = number(parts[1] or math.nan, "a cost")
            if chance := number(parts[2] or math.nan, "a probability"):
                labels.append((place, 0 - cost, chance))
            has_zero |= not chance
    if len(labels) > 1:
        raise BadLineError(f"starts an event with {len(labels)} labels, where one is allowed")
    if not labels:
        raise SkippedError("with a probability of 0" if has_zero else "without a label")
    return labels[0]


def _action(word: str, count: int | None) -> str:
    text, largest = word.partition(":")[0], count or LARGEST_COLUMN_NUMBER
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= largest):
        limit = f"actions={count}" if count else f"{largest:,}"
        raise BadLineError(f"has the action {text!r:.40}, but --cb numbers them from 1 to {limit}")
    return str(int(text))


def _cb_event(count: int | None, has_target: bool, line: str) -> Event:
    words, tag, context = _split(line)
    target = _action(words.pop(0), count) if has_target and words else None
    ids = [_action(word, count) for word in words]
    if len(set(ids)) < len(ids):
        raise BadLineError("lists an action twice")
    chosen, reward, propensity = _outcome(enumerate(words))
    candidates = [(name, ()) for name in ids]
    cells = {"vw.tag": tag, "target_action": target}
    return Event(chosen, reward, propensity, context, candidates, cells=cells)


def read_cb(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    count = options.actions if isinstance(options.actions, int) else None
    events = Events(paths, options, partial(_cb_event, count, options.format == "vw_eval"))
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
        sizes = np.where(is_open, count, events.sizes)
        columns = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        columns[np.repeat(~is_open, sizes)] = listed[~is_open].indices
        layout.arguments["eligible"] = sparse_rows(sizes, columns, columns >= 0, count)
    return source, layout


def _blocks(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """As in VW, only a line with nothing on it ends a block. A line of spaces does not."""
    start = 0
    block: list[str] = []
    for at, line in enumerate(lines, 1):
        if line.strip():
            start = start if block else at
            block.append(line)
        elif block and not line.strip("\r\n"):
            yield start, block
            block = []
    if block:
        yield start, block


def _adf_event(id_feature: str | None, block: list[str]) -> Event:
    lines = [_split(line) for line in block]
    context = lines.pop(0)[2] if lines[0][0][:1] == ["shared"] else ()
    if any(words[:1] == ["shared"] for words, _, _ in lines):
        raise BadLineError("starts an event with a second 'shared' line; an empty line must end it")
    chosen, reward, propensity = _outcome(
        (place, word) for place, (words, _, _) in enumerate(lines) for word in words
    )
    candidates = [(tag or None, features) for _, tag, features in lines]
    return Event(chosen, reward, propensity, context, id_from(id_feature, candidates))


def read_adf(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    events = Events(paths, options, partial(_adf_event, options.action_id), _blocks)
    events.layout.arguments["reward_is_cost"] = True
    return events.table("Vowpal Wabbit --cb_adf")

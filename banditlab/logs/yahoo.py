"""Yahoo's front-page logs, R6A and R6B: `time article click |user ... |article ... |article`."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from banditlab.logs.events import Event, Events
from banditlab.logs.features import Features, number, put
from banditlab.logs.files import BadLineError
from banditlab.logs.layout import Layout
from banditlab.logs.options import ReadOptions
from banditlab.logs.source import Source


def read(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    events = Events(paths, options, _event)
    events.layout.notes.append(
        "The file has no propensities. Took 1 over the size of each visit's pool, as for "
        "articles drawn uniformly."
    )
    return events.table("Yahoo R6")


@lru_cache(maxsize=4096)
def _section(text: str) -> tuple[str, Features]:
    """The name after a bar, and its features: `index:value`, or a bare index for a 1."""
    if not (words := text.split()):
        raise BadLineError("has nothing after a '|'")
    prefix = "user." if words[0] == "user" else "article."
    features: dict[str, float | str] = {}
    for word in words[1:]:
        index, has_value, value = word.partition(":")
        if not index.isdecimal():
            raise BadLineError(f"has {word!r:.40} where a numbered feature should be")
        put(features, prefix + index, number(value, "a feature") if has_value else 1.0)
    return words[0], tuple(sorted(features.items()))


def _event(line: str) -> Event:
    head, *rest = line.split("|")
    words, sections = head.split(), [_section(text.strip()) for text in rest]
    if len(words) != 3 or not sections or sections[0][0] != "user":
        raise BadLineError("does not start with 'time article click |user'")
    time, shown, click = words
    (_, context), *pool = sections
    ids = [name for name, _ in pool]
    if shown not in ids:
        raise BadLineError(f"shows the article {shown!r:.40}, which is not in its pool")
    if len(set(ids)) < len(ids):
        raise BadLineError("lists an article twice")
    if len({len(features) for _, features in pool}) > 1:
        raise BadLineError("is cut off, or its articles differ in their number of features")
    if click not in ("0", "1"):
        raise BadLineError(f"has the click {click!r:.40}, not 0 or 1")
    if not (time.isascii() and time.isdecimal() and len(time) <= 11):
        raise BadLineError(f"has the time {time!r:.40}, not Unix seconds")
    cells = {"time": np.datetime64(int(time), "s")}
    return Event(ids.index(shown), float(click), 1 / len(pool), context, pool, cells=cells)

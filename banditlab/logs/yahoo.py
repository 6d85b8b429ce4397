"""Yahoo's front-page logs, R6A and R6B: `time article click |user ... |article ... |article`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.core.arrays import Ints
from banditlab.logs.cells import TEXT, Cells, joined
from banditlab.logs.events import Events, Records
from banditlab.logs.features import Features
from banditlab.logs.layout import Layout
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import places_of
from banditlab.logs.source import Source
from banditlab.logs.words import Faults, are_repeats, distinct, halves, holds, shown, split


def read(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    events = Events(paths, options, _records)
    events.layout.notes.append(
        "The file has no propensities. Took 1 over the size of each visit's pool, as for "
        "articles drawn uniformly."
    )
    return events.table("Yahoo R6")


def _sections(
    texts: Cells, prefix: str, faults: Faults, records: Ints
) -> tuple[Cells, Features, Ints]:
    """The name and features of each different text after a bar, and which each text is."""
    texts, sets = distinct(texts)
    words, found = split(texts).filled(), Faults()
    found.flag(words.sizes == 0, "has nothing after a '|'")
    titles, words = words.nth(0), words.rest()
    indices, values = halves(words.cells, ":")  # `index:value`, or a bare index for a 1
    found.flag(
        ~holds(pc.utf8_is_decimal(indices)),
        lambda at: f"has {shown(words.cells, at)} where a numbered feature should be",
        words.owners,
    )
    values = np.where(values.is_valid(), found.numbers(values, "a feature", words.owners), 1.0)
    faults.adopt(found, sets, records)
    (indices, codes), levels = distinct(indices), pa.nulls(len(values), TEXT)
    return (
        titles,
        Features(len(texts), words.owners, joined(prefix, indices), codes, values, levels),
        sets,
    )


def _records(lines: Ints, texts: Cells) -> Records:
    faults, sections, count = Faults(), split(texts, "|"), len(lines)
    head, pool = split(sections.nth(0)).filled(), sections.rest(2)
    users, context, visits = _sections(
        sections.nth(1).fill_null("?"), "user.", faults, np.arange(count)
    )
    articles, offers, sets = _sections(pool.cells, "article.", faults, records := pool.owners)
    is_user = holds(pc.equal(users, "user"))[visits]
    faults.flag((head.sizes != 3) | ~is_user, "does not start with 'time article click |user'")

    time, article, click = map(head.nth, range(3))
    ids, numbers = distinct(articles)
    numbers = numbers[sets]
    is_shown = numbers == pc.index_in(article, ids).fill_null(-1).to_numpy()[records]
    chosen = np.full(count, -1, np.int32)
    chosen[records[is_shown]] = places_of(pool.sizes)[is_shown]
    faults.flag(
        chosen < 0, lambda at: f"shows the article {shown(article, at)}, which is not in its pool"
    )
    faults.flag(are_repeats(records, numbers), "lists an article twice", records)
    widths = np.bincount(offers.owners, minlength=offers.sets)[sets]
    faults.flag(
        widths != widths[pool.starts[records]],
        "is cut off, or its articles differ in their number of features",
        records,
    )
    is_click, is_miss = (holds(pc.equal(click, digit)) for digit in "10")
    faults.flag(~(is_click | is_miss), lambda at: f"has the click {shown(click, at)}, not 0 or 1")
    is_time = holds(pc.match_substring_regex(time, r"^\d{1,11}$"))
    faults.flag(~is_time, lambda at: f"has the time {shown(time, at)}, not Unix seconds")
    seconds = pc.if_else(is_time, time, None).cast(pa.int64()).cast(pa.timestamp("s"))
    return Records(
        lines,
        faults,
        reward=is_click.astype(float),
        propensity=1 / np.maximum(pool.sizes, 1),
        chosen=chosen,
        sizes=pool.sizes,
        ids=ids.to_pylist(),
        id_numbers=numbers,
        context=context,
        context_sets=visits,
        offers=offers,
        offer_sets=sets,
        cells={"time": seconds},
    )

"""Take many lines apart at once, and note which of them break their format."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.logs.cells import TEXT, Cells, cells_over, floats_of, parts_of
from banditlab.logs.files import BadLineError
from banditlab.logs.rows import owners_of, starts_of


class Faults(dict[int, Exception]):
    """The first thing found wrong with each of some numbered records."""

    def flag(
        self,
        flags: Any,
        describe: str | Callable[[int], str],
        owners: Ints | None = None,
        kind: type[Exception] = BadLineError,
    ) -> None:
        """`flags` are of the records, or of parts whose records are `owners`."""
        for at in np.flatnonzero(flags).tolist():
            if (record := at if owners is None else int(owners[at])) not in self:
                self[record] = kind(describe if isinstance(describe, str) else describe(at))

    def adopt(self, others: "Faults", numbers: Ints, owners: Ints | None = None) -> None:
        """Take on the faults of shared parts, of which our own parts are those `numbers`."""
        if others:
            self.flag(np.isin(numbers, list(others)), lambda at: str(others[numbers[at]]), owners)

    def numbers(self, cells: Cells, meaning: str | Callable[[int], str], owners: Ints) -> Floats:
        """The cells as numbers, with NaN for a null. Any other cell is its owner's fault."""
        if (values := floats_of(cells)) is not None:
            return values
        values = np.full(len(cells), np.nan)
        for at, text in enumerate(cells.to_pylist()):
            try:
                if text is not None:
                    values[at] = number(text, meaning, at)
            except BadLineError as error:
                self.setdefault(int(owners[at]), error)
        return values


def number(text: Any, meaning: str | Callable[[int], str], at: int = 0) -> float:
    try:
        return float(text)
    except (TypeError, ValueError):
        meaning = meaning if isinstance(meaning, str) else meaning(at)
        raise BadLineError(f"has {text!r:.40} for {meaning}, which is not a number") from None


class Parts:
    """The parts of some texts, one text after another."""

    def __init__(self, cells: Cells, sizes: Ints) -> None:
        self.cells, self.sizes, self.starts = cells, sizes, starts_of(sizes)

    @cached_property
    def owners(self) -> Ints:
        return owners_of(self.sizes)

    def nth(self, place: int) -> Cells:
        """Each text's part at a place, or null."""
        lacks = self.sizes <= place
        return self.cells.take(pa.array(self.starts + place, mask=lacks if lacks.any() else None))

    def keeping(self, flags: Bools) -> "Parts":
        if flags.all():
            return self
        sizes = np.bincount(self.owners[flags], minlength=len(self.sizes))
        return Parts(self.cells.filter(flags), sizes)

    def follow(self, count: int) -> Bools:
        """Which parts come after the first `count` of their text."""
        flags = np.ones(len(self.cells), bool)
        for place in range(count):
            flags[self.starts[self.sizes > place] + place] = False
        return flags

    def rest(self, count: int = 1) -> "Parts":
        return self.keeping(self.follow(count))

    def filled(self, after: int = 0) -> "Parts":
        return self.keeping((lengths(self.cells) > 0) & self.follow(after))


def split(texts: Cells, mark: str | None = None) -> Parts:
    """At a mark, or at runs of white space. Space at either end gives an empty part."""
    if mark:
        lists = pc.split_pattern(texts, mark)
    else:
        is_ascii = parts_of(texts)[1].max(initial=0) < 128
        lists = (pc.ascii_split_whitespace if is_ascii else pc.utf8_split_whitespace)(texts)
    return Parts(lists.flatten(), np.diff(lists.offsets.to_numpy()))


def halves(texts: Cells, mark: str) -> tuple[Cells, Cells]:
    """What comes before each text's first mark, and what comes after it, or null."""
    starts, data = parts_of(texts)
    places = pc.find_substring(texts, mark).to_numpy()
    if (lacks := places < 0).all():
        return texts, pa.nulls(len(texts), TEXT)
    # Arrow cannot slice each text at a place of its own, but it can view the same bytes in thirds.
    bounds = np.empty(3 * len(texts) + 1, np.int64)
    bounds[0::3], bounds[1::3] = starts, np.where(lacks, starts[1:], starts[:-1] + places)
    bounds[2::3] = bounds[1::3] + ~lacks
    thirds, firsts = cells_over(bounds, data), np.arange(0, 3 * len(texts), 3)
    return thirds.take(firsts), thirds.take(
        pa.array(firsts + 2, mask=lacks if lacks.any() else None)
    )


def lengths(cells: Cells) -> Ints:
    return np.diff(parts_of(cells)[0])


def are_filled(lines: Cells) -> Bools:
    """Which lines have more than white space. Most show it in their first two bytes."""
    starts, data = parts_of(lines)
    opening = np.maximum(data[starts[:-1]], data[np.minimum(starts[:-1] + 1, starts[1:] - 1)])
    flags: Bools = (opening > ord(" ")) & (opening < 128)
    flags[~flags] = ~holds(pc.utf8_is_space(lines.filter(~flags)))
    return flags


def holds(flags: Cells) -> Bools:
    """Arrow's answer to a test, in which a null cell fails."""
    return np.asarray(flags.fill_null(False))


def distinct(cells: Cells) -> tuple[Cells, Ints]:
    """The different cells, and the number of each cell among them."""
    coded = cells.dictionary_encode(null_encoding="encode")
    return coded.dictionary, coded.indices.to_numpy()


def are_repeats(owners: Ints, codes: Ints) -> Bools:
    """Which entries have the code of an earlier one of the same owner."""
    keys = owners.astype(np.int64) << 32 | codes.astype(np.uint32)
    if np.diff(np.sort(keys)).all():
        return np.zeros(len(keys), bool)
    return np.asarray(pd.Index(keys).duplicated())


def shown(cells: Cells, at: int) -> str:
    return f"{cells[at].as_py()!r:.40}"

"""Collect the events of a line-by-line format (VW, DSJSON, R6) into a table and its layout."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted, listed
from banditlab.logs.cells import Cells, cells_over
from banditlab.logs.features import Features, FeatureTable, numbered
from banditlab.logs.files import BadLineError, Block, Places
from banditlab.logs.layout import Layout, context_column
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import (
    categorical,
    frame_over,
    owners_of,
    places_of,
    sparse_rows,
    starts_of,
    take_rows,
    with_levels,
)
from banditlab.logs.source import FrameSource, Source
from banditlab.logs.spelling import natural_order
from banditlab.logs.words import Faults, are_filled, are_repeats

MOST_CONTEXT_FEATURES = 200
MOST_ACTION_FEATURES = 50


class SkippedError(Exception):
    """A record that its format does not count as an event. The message says what kind."""


@dataclass
class Records:
    """The records of one block. Those with a fault need only hold their places in the arrays."""

    lines: Ints
    faults: Faults
    reward: Floats
    propensity: Floats
    chosen: Ints  # a place among the record's candidates
    sizes: Ints  # how many candidates each record has
    ids: list[str | None]
    id_numbers: Ints  # for each candidate
    context: Features
    context_sets: Ints  # for each record
    offers: Features
    offer_sets: Ints  # for each candidate
    chances: Floats | None = None  # for each candidate; NaN throughout a record that has none
    cells: dict[str, Cells] = field(default_factory=dict)  # further columns, such as event_id


class LineSource(FrameSource):
    def __init__(self, frame: pd.DataFrame, places: Places) -> None:
        super().__init__(frame)
        self._places = places
        self.notes, self.skipped = places.notes, places.skipped

    def where(self, row: int) -> str:
        return self._places.where(row)


def lines_of(block: Block) -> tuple[Ints, Cells]:
    """Each line's number, and its text with its line break."""
    texts = cells_over(np.append(block.starts(), len(block.data)), block.data)
    return np.arange(block.line, block.line + block.size), texts


def filled_lines(blocks: Iterable[Block]) -> Iterator[tuple[Ints, Cells]]:
    for numbers, texts in map(lines_of, blocks):
        is_filled = are_filled(texts)
        yield (numbers, texts) if is_filled.all() else (numbers[is_filled], texts.filter(is_filled))


def by_action(sizes: Ints, ids: pd.Categorical, values: Any) -> "csr_array[Any]":
    """A value for each candidate, as a sparse array with one column an action."""
    sparse = sparse_rows(
        sizes, np.array(ids.codes, np.int32), np.array(values), len(ids.categories)
    )
    sparse.sort_indices()
    return sparse


class Events:
    """The events of some files, held as columns."""

    def __init__(
        self,
        paths: list[Path],
        options: ReadOptions,
        parse: Callable[..., Records],
        prepare: Callable[[Iterable[Block]], Iterable[tuple[Any, ...]]] = filled_lines,
        id_feature: str | None = None,
    ) -> None:
        self.places = Places(paths, options)
        self.layout = Layout()
        self.context, self.candidates = FeatureTable(), FeatureTable()
        self._parts: dict[str, list[Any]] = defaultdict(list)
        self._cells: dict[str, list[Cells]] = defaultdict(list)
        self._codes: dict[str | None, int] = {}
        self._are_named = True
        self.without_chances = 0
        for path in paths:
            for prepared in prepare(self.places.blocks(path)):
                if len(prepared[0]):
                    self._add(path, _settled(parse(*prepared), id_feature))
        self.places.refuse_faults()
        if not self.places.rows:
            raise InputError(" ".join([f"{paths[0]} has no labelled event.", *self.places.notes]))
        self.sizes = self._whole("sizes")

    def _add(self, path: Path, records: Records) -> None:
        is_kept = np.ones(len(records.lines), bool)
        for at, error in sorted(records.faults.items()):
            is_kept[at] = False
            if isinstance(error, BadLineError):
                self.places.fault(path, int(records.lines[at]), error)
            else:
                self.places.skip(path, int(records.lines[at]), str(error))
        if not is_kept.any():
            return
        self.places.add(path, records.lines[is_kept])
        for name in ("reward", "propensity", "chosen", "sizes"):
            self._parts[name].append(getattr(records, name)[is_kept])
        for name, cells in records.cells.items():
            self._cells[name].append(cells.filter(is_kept))
        sizes, is_offered = records.sizes[is_kept], np.repeat(is_kept, records.sizes)
        self.context.add(records.context, records.context_sets[is_kept])
        self.candidates.add(records.offers, records.offer_sets[is_offered])

        numbers, used = pd.factorize(records.id_numbers[is_offered])
        codes = numbered(self._codes, map(records.ids.__getitem__, used.tolist()))[numbers]
        self._parts["ids"].append(codes)
        if self._are_named:
            self._are_named = not (
                None in self._codes or are_repeats(owners_of(sizes), codes).any()
            )
        if records.chances is None:
            self.without_chances += len(sizes)
        else:
            self._parts["chances"].append(chances := records.chances[is_offered])
            self.without_chances += int(np.isnan(chances[starts_of(sizes)]).sum())

    def _whole(self, name: str) -> Any:
        return np.concatenate(self._parts.pop(name))

    @property
    def ids(self) -> list[str]:
        return natural_order(name for name in self._codes if name is not None)

    def table(self, title: str, actions: list[str] | None = None) -> tuple[Source, Layout]:
        """`title` names the format. `actions` are all the ids, if the format knows them."""
        layout, rows = self.layout, self.places.rows
        layout.notes.insert(0, f"Read as {title}.")
        ids = self._identify(actions)
        layout.actions = ids.categories
        self._describe_candidates(ids)

        columns = {"action": ids[starts_of(self.sizes) + self._whole("chosen")]}
        columns |= {name: self._whole(name) for name in ("reward", "propensity")}
        for name, pieces in self._cells.items():
            if (cells := pa.chunked_array(pieces)).null_count < rows:
                columns[name] = (
                    (cells.fill_null(1) if name == "row_weight" else cells).to_pandas().values
                )
        context = self._capped(self.context, MOST_CONTEXT_FEATURES, "context")
        if not np.array_equal(sets := self.context.rows, np.arange(rows)):
            context = take_rows(context, sets)
        for name in context.columns:
            layout.context[name] = column = context_column(name)
            columns[column] = context[name].values
        return LineSource(frame_over(columns, rows), self.places), layout

    def _identify(self, actions: list[str] | None) -> pd.Categorical:
        """The action of every candidate."""
        if self._are_named:
            ids = categorical(self._whole("ids"), list(self._codes))
            return with_levels(ids, actions or self.ids)
        self.layout.notes.append(
            "Actions have no ids of their own, so each is named by its place in its event, from "
            "0. One place may hold different things in different events; action_id= names a "
            "feature that tells them apart."
        )
        return categorical(places_of(self.sizes), [str(place) for place in range(self.sizes.max())])

    def _describe_candidates(self, ids: pd.Categorical) -> None:
        arguments, sizes, width = self.layout.arguments, self.sizes, len(ids.categories)
        if not self.without_chances:
            arguments["logging_probabilities"] = by_action(sizes, ids, self._whole("chances"))
        features = self._capped(self.candidates, MOST_ACTION_FEATURES, "action")
        if features.shape[1]:
            sets, set_of_action = self.candidates.rows, np.zeros(width, np.int64)
            set_of_action[ids.codes] = sets
            digests = pd.util.hash_pandas_object(features, index=False).to_numpy()
            if (digests[set_of_action][ids.codes] == digests[sets]).all():
                arguments["action_features"] = take_rows(features, set_of_action)
            else:
                arguments["candidate_features"] = take_rows(
                    features, by_action(sizes, ids, sets).data
                )
        if (sizes < width).any() or "candidate_features" in arguments:
            arguments["eligible"] = by_action(sizes, ids, ids.codes >= 0)

    def _capped(self, table: FeatureTable, most: int, kind: str) -> pd.DataFrame:
        if table.width > most:
            self.layout.notes.append(
                f"Kept the {most} most frequent {kind} features, and left out "
                f"{'at least ' * table.is_full}{counted(table.width - most, 'rarer one')}."
            )
        return table.frame(most)


def _settled(records: Records, id_feature: str | None) -> Records:
    """With their features checked, and each candidate named by one if `action_id=` asks."""
    faults, owners, sets = records.faults, owners_of(records.sizes), records.offer_sets
    faults.adopt(records.context.faults(), records.context_sets)
    faults.adopt(records.offers.faults(), sets, owners)
    records.context, records.offers = records.context.settled(), records.offers.settled()
    if id_feature is None:
        return records
    offers, values = records.offers, records.offers.values_of(id_feature)

    def describe(at: int) -> str:
        start, stop = np.searchsorted(offers.owners, [sets[at], sets[at] + 1])
        known = listed(offers.names.take(offers.codes[start:stop]).to_pylist())
        return f"has an action that action_id={id_feature} does not name ({known})"

    known: dict[str | None, int] = {None: 0}
    records.id_numbers, records.ids = numbered(known, values)[sets], list(known)
    faults.flag(records.id_numbers == 0, describe, owners)
    repeats = are_repeats(owners, records.id_numbers)
    faults.flag(repeats, f"has two actions with the same {id_feature}", owners)
    return records

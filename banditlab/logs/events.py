"""Collect the events of a line-by-line format (VW, DSJSON, R6) into a table and its layout."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError, counted, listed
from banditlab.logs.features import Features, FeatureTable
from banditlab.logs.files import BadLineError, Places
from banditlab.logs.layout import Layout, context_column
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import categorical, frame_over, sparse_rows, take_rows, with_levels
from banditlab.logs.source import FrameSource, Source
from banditlab.logs.spelling import id_text, natural_order

Candidates = Sequence[tuple[str | None, Features]]  # the id, if any, and features of each

MOST_CONTEXT_FEATURES = 200
MOST_ACTION_FEATURES = 50


class SkippedError(Exception):
    """A record that its format does not count as an event. The message says what kind."""


@dataclass(slots=True)
class Event:
    chosen: int  # a place in `candidates`
    reward: float
    propensity: float
    context: Features
    candidates: Candidates
    chances: Sequence[float] | None = None  # of each candidate
    cells: dict[str, Any] | None = None  # further columns, such as event_id


class LineSource(FrameSource):
    def __init__(self, frame: pd.DataFrame, places: Places) -> None:
        super().__init__(frame)
        self._places = places
        self.notes, self.skipped = places.notes, places.skipped

    def where(self, row: int) -> str:
        return self._places.where(row)


def filled_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def id_from(feature: str | None, candidates: Candidates) -> Candidates:
    """The candidates, each named by one of its features if `action_id=` asks for that."""
    if feature is None:
        return candidates
    named = []
    for _, features in candidates:
        found = [value for name, value in features if f".{name}".endswith(f".{feature}")]
        if len(found) != 1:
            known = listed(name for name, _ in features)
            raise BadLineError(f"has an action that action_id={feature} does not name ({known})")
        named.append((id_text(found[0]), features))
    if len(dict(named)) < len(named):
        raise BadLineError(f"has two actions with the same {feature}")
    return named


class Events:
    """The events of some files, held as columns."""

    def __init__(
        self,
        paths: list[Path],
        options: ReadOptions,
        parse: Callable[[Any], Event],
        records: Callable[[Iterable[str]], Iterable[tuple[int, Any]]] = filled_lines,
    ) -> None:
        self.places = Places(paths, options)
        self.layout = Layout()
        self.context, self.candidates = FeatureTable(), FeatureTable()
        self._numbers = array("d")  # reward and propensity
        self._chosen, self._sizes = array("i"), array("i")
        self._ids, self._chances = array("i"), array("d")  # one entry a candidate
        self._codes: dict[str | None, int] = {}
        self._cells: dict[str, dict[int, Any]] = defaultdict(dict)
        self._are_named = True
        self.without_chances = 0
        for path in paths:
            for line, record in records(self.places.lines(path)):
                try:
                    self._add(parse(record))
                    self.places.add(path, line)
                except SkippedError as reason:
                    self.places.skip(path, line, str(reason))
                except BadLineError as error:
                    self.places.fault(path, line, error)
        self.places.refuse_faults()
        if not self.places.rows:
            raise InputError(" ".join([f"{paths[0]} has no labelled event.", *self.places.notes]))

    def _add(self, event: Event) -> None:
        for name, cell in (event.cells or {}).items():
            if cell is not None:
                self._cells[name][self.places.rows] = cell
        self._numbers.extend((event.reward, event.propensity))
        self._chosen.append(event.chosen)
        self._sizes.append(len(event.candidates))
        self.context.add(event.context)
        codes = [self._codes.setdefault(name, len(self._codes)) for name, _ in event.candidates]
        self._ids.extend(codes)
        self._are_named &= None not in self._codes and len(set(codes)) == len(codes)
        for _, features in event.candidates:
            self.candidates.add(features)
        if event.chances is None:
            self.without_chances += 1
        else:
            self._chances.extend(event.chances)

    @property
    def ids(self) -> list[str]:
        return natural_order(name for name in self._codes if name is not None)

    @property
    def sizes(self) -> Any:
        return np.asarray(self._sizes)

    def table(self, title: str, actions: list[str] | None = None) -> tuple[Source, Layout]:
        """`title` names the format. `actions` are all the ids, if the format knows them."""
        layout, rows, sizes = self.layout, self.places.rows, self.sizes
        layout.notes.insert(0, f"Read as {title}.")
        starts = np.cumsum(sizes) - sizes
        ids = self._identify(starts, actions)
        layout.actions = ids.categories
        self._describe_candidates(ids)

        reward, propensity = np.asarray(self._numbers).reshape(-1, 2).T
        columns = {"action": ids[starts + self._chosen], "reward": reward, "propensity": propensity}
        for name, cells in self._cells.items():
            absent = 1.0 if name == "row_weight" else None
            columns[name] = pd.Series([cells.get(row, absent) for row in range(rows)]).values
        context = self._capped(self.context, MOST_CONTEXT_FEATURES, "context")
        for name, values in take_rows(context, self.context.rows).items():
            layout.context[name] = context_column(name)
            columns[context_column(name)] = values.values
        return LineSource(frame_over(columns, rows), self.places), layout

    def _identify(self, starts: Any, actions: list[str] | None) -> pd.Categorical:
        """The action of every candidate."""
        if self._are_named:
            ids = categorical(np.asarray(self._ids), list(self._codes))
            return with_levels(ids, actions or self.ids)
        self.layout.notes.append(
            "Actions have no ids of their own, so each is named by its place in its event, from "
            "0. One place may hold different things in different events; action_id= names a "
            "feature that tells them apart."
        )
        places = np.arange(len(self._ids)) - np.repeat(starts, self.sizes)
        return categorical(places, [str(place) for place in range(self.sizes.max())])

    def _describe_candidates(self, ids: pd.Categorical) -> None:
        arguments, sizes, width = self.layout.arguments, self.sizes, len(ids.categories)
        order = np.lexsort((ids.codes, np.repeat(np.arange(len(sizes)), sizes)))
        columns, kinds = ids.codes[order], self.candidates.rows[order]
        if not self.without_chances:
            chances = np.asarray(self._chances)[order]
            arguments["logging_probabilities"] = sparse_rows(sizes, columns, chances, width)
        features = self._capped(self.candidates, MOST_ACTION_FEATURES, "action")
        if features.shape[1]:
            kind_of_action = np.zeros(width, np.int64)
            kind_of_action[columns] = kinds
            if (kind_of_action[columns] == kinds).all():
                arguments["action_features"] = take_rows(features, kind_of_action)
            else:
                arguments["candidate_features"] = take_rows(features, kinds)
        if (sizes < width).any() or "candidate_features" in arguments:
            arguments["eligible"] = sparse_rows(sizes, columns, columns >= 0, width)

    def _capped(self, table: FeatureTable, most: int, kind: str) -> pd.DataFrame:
        if table.width > most:
            self.layout.notes.append(
                f"Kept the {most} most frequent {kind} features, and left out "
                f"{'at least ' * table.is_full}{counted(table.width - most, 'rarer one')}."
            )
        return table.frame(most)

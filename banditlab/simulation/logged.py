"""A log's rows as numbers, for models and for learners."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.core.features import Encoder
from banditlab.logs import Log
from banditlab.logs.rows import entries, take_rows
from banditlab.policies import Problem
from banditlab.simulation.loops import Decisions, Offers
from banditlab.simulation.player import Player
from banditlab.simulation.rounds import make_offers

ENCODER_ROWS = 200_000  # enough to find means, scales and common texts


def _fit(table: pd.DataFrame) -> Encoder:
    if len(table) > ENCODER_ROWS:
        table = take_rows(table, spaced_rows(len(table), ENCODER_ROWS))
    return Encoder.fit(table)


def spaced_rows(rows: int, most: int) -> Ints:
    """At most `most` row numbers, one from each of equal stretches, so no period lines up."""
    if rows <= most:
        return np.arange(rows)
    edges = np.arange(most + 1) * rows // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def decisions_in(log: Log, rows: Ints) -> Decisions:
    propensities = np.full(len(rows), np.nan) if log.propensity is None else log.propensity[rows]
    return Decisions(log.action.codes[rows].astype(np.int64), log.reward[rows], propensities)


def candidates_in(log: Log, rows: Ints) -> tuple[Ints, Ints, pd.DataFrame]:
    """For every eligible action of some rows: the row among them, the action, its features."""
    eligible, table = log.eligible, log.candidate_features
    if eligible is None or table is None:
        return np.empty(0, int), np.empty(0, int), pd.DataFrame()
    places = entries(eligible, rows)
    owners = np.repeat(np.arange(len(rows)), eligible.indptr[rows + 1] - eligible.indptr[rows])
    return owners, eligible.indices[places], take_rows(table, places)


class LogFeatures:
    """Encodes the context (with the position, if any) and the actions' features."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self._table = log.context
        if log.position is not None and len(log.position.categories) > 1:
            columns = {name: column.values for name, column in log.context.items()}
            self._table = pd.DataFrame({**columns, " position": log.position}, copy=False)
        self._context = _fit(self._table)
        candidates = log.candidate_features
        self._candidates = Encoder([], {}, [], {}) if candidates is None else _fit(candidates)

    @property
    def problem(self) -> Problem:
        action_features = self.fixed.shape[1] + len(self._candidates.names)
        return Problem(len(self.log.actions), len(self._context.names), action_features)

    @cached_property
    def fixed(self) -> Floats:
        """The features that an action always has, one row an action."""
        if (table := self.log.action_features) is None:
            return np.empty((len(self.log.actions), 0))
        return Encoder.fit(table).transform(table)

    def contexts(self, rows: slice | Ints) -> Floats:
        return self._context.transform(self._part(rows))

    @property
    def numbers(self) -> int:
        """How many of the context's columns come before its indicators."""
        return len(self._context.numbers) + len(self._context.with_blanks)

    def sparse_contexts(self, rows: slice | Ints) -> tuple[Floats, list[Ints]]:
        """Those columns; and for each text, the column of each row's indicator, or -1."""
        part, encoder = self._part(rows), self._context
        numbers = replace(encoder, names=encoder.names[: self.numbers], levels={}).transform(part)
        return numbers, [
            own[part[name].cat.codes.to_numpy()] for name, own in encoder.levels.items()
        ]

    def _part(self, rows: slice | Ints) -> pd.DataFrame:
        return self._table.iloc[rows] if isinstance(rows, slice) else take_rows(self._table, rows)

    def changing(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """`candidates_in`, with the features encoded."""
        owners, actions, table = candidates_in(self.log, rows)
        return owners, actions, self._candidates.transform(table)

    def offers(self, rows: Ints) -> Offers:
        problem, eligible, features = self.problem, self.log.eligible, self.fixed
        if problem.action_features > (fixed := features.shape[1]):
            features = np.zeros((len(rows), problem.actions, problem.action_features))
            features[:, :, :fixed] = self.fixed
            owners, actions, changing = self.changing(rows)
            features[owners, actions, fixed:] = changing
        mask = None if eligible is None else eligible[rows].toarray()
        return make_offers(problem.actions, self.contexts(rows), features, mask)

    def teach(self, player: Player, rows: Ints) -> None:
        """Train a player on some rows, in the order given."""
        for chunk in chunks(len(rows), self.problem.cells):
            player.teach(self.offers(rows[chunk]), decisions_in(self.log, rows[chunk]))

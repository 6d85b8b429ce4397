"""A policy's probabilities on a chunk of rows, in whichever form is smallest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from banditlab.core.arrays import Bools, Floats, Ints

Entries = tuple[Ints, Ints, Floats]


def pick(matrix: Any, rows: Ints, actions: Ints) -> Any:
    """`matrix[rows, actions]`, for a dense or a sparse matrix."""
    if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:
        return matrix.take(rows * matrix.shape[1] + actions)  # twice as fast as two indices
    return matrix[rows, actions] if len(rows) else np.empty(0, matrix.dtype)


@dataclass(frozen=True)
class Chances(ABC):
    rows: int
    actions: int

    @property
    @abstractmethod
    def entries(self) -> Entries:
        """The row, action and probability of everything that the policy may do, row by row."""

    @property
    def largest(self) -> float:
        return float(self.entries[2].max(initial=0))

    def of(self, actions: Ints) -> Floats:
        """The probability of one action a row."""
        rows, own, _ = self.entries
        return self.total(own == actions[rows])

    def total(self, values: Floats | Bools) -> Floats:
        """For each row, the expectation of a value that is given for each of `entries`."""
        rows, _, chances = self.entries
        return np.asarray(np.bincount(rows, chances * values, self.rows), float)

    def expect(self, table: Floats) -> Floats:
        """For each row, the expectation of its own row of a rows x actions table."""
        return self.total(pick(table, *self.entries[:2]))

    def mix(self, table: Floats) -> Floats:
        """For each row, the expectation of a table that has one row an action."""
        rows, actions, chances = self.entries
        return np.asarray(csr_array((chances, (rows, actions)), (self.rows, self.actions)) @ table)

    def by_action(self) -> Floats:
        """Each action's probability, summed over the rows."""
        return np.asarray(np.bincount(self.entries[1], self.entries[2], self.actions), float)

    def given(self, kept: Bools) -> "Sparse":
        """The policy if it must choose among the entries that `kept` marks."""
        rows, actions, chances = self.entries
        shares = chances[kept] / self.total(kept)[rows[kept]]
        return Sparse(self.rows, self.actions, (rows[kept], actions[kept], shares))


@dataclass(frozen=True)
class Sparse(Chances):
    listed: Entries

    @property
    def entries(self) -> Entries:
        return self.listed


@dataclass(frozen=True)
class Certain(Chances):
    """One action a row."""

    chosen: Ints

    @cached_property
    def entries(self) -> Entries:
        return np.arange(self.rows), self.chosen, np.ones(self.rows)

    def of(self, actions: Ints) -> Floats:
        return np.asarray(self.chosen == actions, float)

    def expect(self, table: Floats) -> Floats:
        return np.asarray(pick(table, np.arange(self.rows), self.chosen))

    def mix(self, table: Floats) -> Floats:
        return table.take(self.chosen, axis=0)


@dataclass(frozen=True)
class Dense(Chances):
    """A row of probabilities for each row, or a single one that holds for all."""

    matrix: Floats

    @property
    def _full(self) -> Floats:
        return np.broadcast_to(self.matrix, (self.rows, self.actions))

    @cached_property
    def entries(self) -> Entries:
        places = np.flatnonzero(self._full > 0)
        rows = places // self.actions
        return rows, places - rows * self.actions, self._full.take(places)

    @property
    def largest(self) -> float:
        return float(self.matrix.max())

    def of(self, actions: Ints) -> Floats:
        if len(self.matrix) == 1:
            return np.asarray(self.matrix[0].take(actions))
        return np.asarray(pick(self.matrix, np.arange(self.rows), actions))

    def expect(self, table: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self._full, table))

    def mix(self, table: Floats) -> Floats:
        return np.broadcast_to(self.matrix @ table, (self.rows, table.shape[1]))

    def by_action(self) -> Floats:
        return np.asarray(np.full(len(self.matrix), self.rows / len(self.matrix)) @ self.matrix)

"""A policy's probabilities on a chunk of rows, in whichever form is smallest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.compiled import cached_kernel
from banditlab.core.lanes import larger

Entries = tuple[Ints, Ints, Floats]


def pick(matrix: Any, rows: Ints, actions: Ints) -> Any:
    """`matrix[rows, actions]`, for a dense or a sparse matrix."""
    if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:
        return matrix.take(rows * matrix.shape[1] + actions)  # twice as fast as two indices
    return matrix[rows, actions] if len(rows) else np.empty(0, matrix.dtype)


def for_reading(matrix: Any) -> Floats:
    """One array type for Numba, whatever the user gave, so that a kernel is compiled once."""
    view = np.ascontiguousarray(matrix, float).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True)
class Chances(ABC):
    rows: int
    actions: int

    @property
    @abstractmethod
    def entries(self) -> Entries:
        """The row, action and probability of everything that the policy may do, row by row."""

    def against(self, logged: Ints, totals: Floats) -> tuple[Floats, float]:
        """The probability of each row's logged action, and the largest of any action.

        Each action's probability, summed over the rows, is added to `totals`.
        """
        rows, actions, chances = self.entries
        totals += np.bincount(actions, chances, self.actions)
        return self.total(actions == logged[rows]), float(chances.max(initial=0))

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

    def against(self, logged: Ints, totals: Floats) -> tuple[Floats, float]:
        if len(self.matrix) == 1:
            totals += self.rows * self.matrix[0]
            return self.matrix[0].take(logged), float(self.matrix.max())
        chosen, largest = np.empty(self.rows), np.zeros(self.actions)
        _scan(for_reading(self.matrix), logged, chosen, totals, largest)
        return chosen, float(largest.max())

    def expect(self, table: Floats) -> Floats:
        out = np.empty(self.rows)
        _row_products(for_reading(self.matrix), for_reading(table), out)
        return out

    def mix(self, table: Floats) -> Floats:
        return np.broadcast_to(self.matrix @ table, (self.rows, table.shape[1]))


@cached_kernel
def _scan(matrix: Floats, logged: Ints, chosen: Floats, totals: Floats, largest: Floats) -> None:
    for row in range(len(matrix)):
        chosen[row] = matrix[row, np.uintp(logged[row])]
        for action in range(matrix.shape[1]):
            totals[action] += matrix[row, action]
            largest[action] = larger(largest[action], matrix[row, action])


@cached_kernel
def _row_products(matrix: Floats, table: Floats, out: Floats) -> None:
    for row in range(len(out)):
        own, total = np.uintp(min(row, len(matrix) - 1)), 0.0
        for action in range(table.shape[1]):
            total += matrix[own, action] * table[row, action]
        out[row] = total


@cached_kernel
def _mark_improper(matrix: Floats, tolerance: float, out: Bools) -> None:
    for row in range(len(matrix)):
        total = most_negative = 0.0
        for action in range(matrix.shape[1]):
            total += matrix[row, action]
            most_negative = larger(most_negative, -matrix[row, action])
        out[row] = (not abs(total - 1) <= tolerance) | (most_negative > 0)


def improper_rows(matrix: Floats, tolerance: float) -> Bools:
    """Which rows are not probabilities that sum to one."""
    marks = np.empty(len(matrix), bool)
    _mark_improper(for_reading(matrix), tolerance, marks)
    return marks

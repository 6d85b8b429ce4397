"""A policy's probabilities on a chunk of rows, in whichever form is smallest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.compiled import cached_kernel
from banditlab.core.lanes import LANES, larger, largest, load, load_over, spread, store, total
from banditlab.core.steps import steps
from banditlab.logs.rows import pick

SUM_TOLERANCE = 0.005  # ten probabilities, rounded to three places for a file
FEW_TABLE_ROWS = 8  # multiplying by all of them is then quicker than gathering
Entries = tuple[Ints, Ints, Floats]


def for_reading(matrix: Any) -> Floats:
    """One array type for Numba, whatever the user gave, so that a kernel is compiled once."""
    view = np.ascontiguousarray(matrix, float).view()
    view.flags.writeable = False
    return view


def _stacked(tables: Floats) -> Floats:
    return tables.reshape(len(tables) * tables.shape[1], tables.shape[2])


class Compared(NamedTuple):
    chosen: Floats  # the probability of each row's logged action
    largest: float  # of any action
    is_proper: bool = True  # every row surely is probabilities that sum to one
    # The table's expectation and its entry for the logged action, if they came at no further cost.
    looked_up: Floats | None = None


@dataclass(frozen=True)
class Chances(ABC):
    rows: int
    actions: int

    @property
    @abstractmethod
    def entries(self) -> Entries:
        """The row, action and probability of everything that the policy may do, row by row."""

    def against(self, logged: Ints, totals: Floats, table: Floats | None = None) -> Compared:
        """The policy beside the logged actions. Its total for each action is added to `totals`."""
        rows, actions, chances = self.entries
        totals += np.bincount(actions, chances, self.actions)
        return Compared(self.total(actions == logged[rows]), float(chances.max(initial=0)))

    def paired(self, other: Any) -> tuple[Floats, Floats]:
        """Its probabilities, and the same cells of a rows x actions matrix. Some may be zero."""
        rows, actions, chances = self.entries
        return chances, pick(other, rows, actions)

    def total(self, values: Floats | Bools) -> Floats:
        """For each row, the expectation of a value that is given for each of `entries`."""
        rows, _, chances = self.entries
        return np.asarray(np.bincount(rows, chances * values, self.rows), float)

    def expect(self, table: Floats) -> Floats:
        """For each row, the expectation of its own row of a rows x actions table."""
        return self.total(pick(table, *self.entries[:2]))

    def mix(self, tables: Floats, which: Ints) -> Floats:
        """For each row, the expectation of `tables[which[row]]`, which has one row an action."""
        rows, actions, chances = self.entries
        parts = (
            chances,
            which[rows] * self.actions + actions,
            rows.searchsorted(np.arange(self.rows + 1)),
        )
        return np.asarray(
            csr_array(parts, (self.rows, len(tables) * self.actions)) @ _stacked(tables)
        )

    def select(self, table: Floats, which: Ints) -> Floats:
        """For each row, the expectation of `table[which[row]]`, which has one number an action."""
        rows, actions, _ = self.entries
        return self.total(pick(table, which[rows], actions))

    def on_groups(self, groups: Ints, wanted: Ints) -> Floats:
        """For each row, the probability of the actions whose group is the row's `wanted`."""
        rows, actions, _ = self.entries
        return self.total(groups[actions] == wanted[rows])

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

    def mix(self, tables: Floats, which: Ints) -> Floats:
        return _stacked(tables).take(which * self.actions + self.chosen, axis=0)

    def select(self, table: Floats, which: Ints) -> Floats:
        return np.asarray(pick(table, which, self.chosen))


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

    def against(self, logged: Ints, totals: Floats, table: Floats | None = None) -> Compared:
        if len(self.matrix) == 1:
            totals += self.rows * self.matrix[0]
            is_proper = not improper_rows(self.matrix).any()
            return Compared(self.matrix[0].take(logged), float(self.matrix.max()), is_proper)
        matrix, out = for_reading(self.matrix), np.empty((3, self.rows))
        sums = np.zeros(self.actions + LANES)
        facts = _scan(matrix, matrix if table is None else for_reading(table), logged, sums, out)
        totals += sums[: self.actions]
        return Compared(out[0], *facts, None if table is None else out[1:])

    def paired(self, other: Any) -> tuple[Floats, Floats]:
        return (self._full, other) if isinstance(other, np.ndarray) else super().paired(other)

    def expect(self, table: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self._full, table))

    def mix(self, tables: Floats, which: Ints) -> Floats:
        if len(self.matrix) == 1:
            return np.asarray((self.matrix[0] @ tables).take(which, axis=0))
        mixed = np.empty((self.rows, tables.shape[2]))
        for index, table in enumerate(tables):
            rows = np.flatnonzero(which == index)
            mixed[rows] = self.matrix.take(rows, axis=0) @ table
        return mixed

    def select(self, table: Floats, which: Ints) -> Floats:
        if len(self.matrix) == 1:
            return np.asarray((table @ self.matrix[0]).take(which))
        if len(table) <= FEW_TABLE_ROWS:
            return np.asarray(pick(self.matrix @ table.T, np.arange(self.rows), which))
        return self.expect(table.take(which, axis=0))

    def on_groups(self, groups: Ints, wanted: Ints) -> Floats:
        if len(self.matrix) == 1:
            return np.asarray(np.bincount(groups, self.matrix[0]).take(wanted), float)
        found = np.empty(self.rows)
        members = groups.argsort(kind="stable"), np.append(0, np.bincount(groups).cumsum())
        _sum_groups(for_reading(self.matrix), *members, wanted.astype(np.intp, copy=False), found)
        return found


@cached_kernel
def _sum_groups(matrix: Floats, members: Ints, starts: Ints, wanted: Ints, out: Floats) -> None:
    for row in range(len(matrix)):
        group, chance = np.uintp(wanted[row]), 0.0
        for at in steps(starts[group], starts[group + np.uintp(1)], 1):
            chance += matrix[row, np.uintp(members[at])]
        out[row] = chance


@cached_kernel
def _scan(
    matrix: Floats, table: Floats, logged: Ints, totals: Floats, out: Floats
) -> tuple[float, bool]:
    """All that `against` finds, in one reading of the arrays. `totals` has lanes to spare."""
    actions, is_proper = matrix.shape[1], True
    zeros = top = most_negative = spread(0.0, LANES)
    for row in range(len(matrix)):
        sums = expected = zeros
        for action in steps(0, actions, LANES):
            at, left = row * actions + action, actions - action
            chances = load_over(matrix, at, left, zeros)
            store(totals, action, load(totals, action, LANES) + chances)
            sums += chances
            expected += chances * load_over(table, at, left, zeros)
            top, most_negative = larger(top, chances), larger(most_negative, zeros - chances)
        taken = np.uintp(logged[row])
        out[0, row], out[2, row] = matrix[row, taken], table[row, taken]
        out[1, row] = total(expected)
        # A sum within rounding of the limit is left for `improper_rows` to judge.
        is_proper &= abs(total(sums) - 1) <= SUM_TOLERANCE - 1e-9
    return largest(top), is_proper and largest(most_negative) == 0


def improper_rows(matrix: Floats) -> Bools:
    """Which rows are not probabilities that sum to one."""
    # A running sum, which rounds alike however the matrix lies in memory.
    return np.asarray(
        ~(np.abs(matrix.cumsum(axis=1)[:, -1] - 1) <= SUM_TOLERANCE) | (matrix < 0).any(axis=1)
    )

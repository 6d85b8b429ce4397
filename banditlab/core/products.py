"""Many rows times one small matrix. BLAS first clears the result and repacks both factors, which
at a world's sizes takes as long as the product."""

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel
from banditlab.core.lanes import load, spread, store
from banditlab.core.linalg import GROUP, aligned_zeros, padded
from banditlab.core.steps import steps

ROWS_AT_ONCE = 4
ROWS_A_STRIP = 64  # a group of columns stays in the cache for this many rows


class RightFactor:
    """A matrix, laid out once for products with blocks of rows."""

    def __init__(self, matrix: Floats) -> None:
        self._height, self._width = matrix.shape
        wide = np.zeros((self._height, padded(self._width, GROUP)))
        wide[:, : self._width] = matrix
        self._groups = aligned_zeros(wide.shape[1] // GROUP, self._height, GROUP)
        self._groups[:] = wide.reshape(self._height, -1, GROUP).swapaxes(0, 1)

    def after(self, rows: Floats) -> Floats:
        """`rows @ matrix`."""
        if rows.shape[1:] != (self._height,):
            raise ValueError(f"Rows of shape {rows.shape} do not fit {self._height} matrix rows.")
        room = np.empty(padded(len(rows), ROWS_AT_ONCE) * self._width + GROUP)
        _multiply(np.ascontiguousarray(rows, float), self._groups, self._width, room)
        return room[: len(rows) * self._width].reshape(len(rows), self._width)


@cached_kernel
def _multiply(rows: Floats, groups: Floats, width: int, out: Floats) -> None:
    last = len(rows) - 1
    for strip in steps(0, len(rows), ROWS_A_STRIP):
        # The last group goes first, as its padding lands on the start of the next row.
        for from_end in steps(0, len(groups), 1):
            group = len(groups) - 1 - from_end
            columns = groups[np.uintp(group)]
            for row in steps(strip, min(strip + ROWS_A_STRIP, len(rows)), ROWS_AT_ONCE):
                first = second = third = fourth = spread(0.0, GROUP)
                for i in steps(0, len(columns), 1):
                    cells = load(columns, GROUP * i, GROUP)
                    first += cells * rows[row, i]
                    second += cells * rows[np.uintp(min(row + 1, last)), i]
                    third += cells * rows[np.uintp(min(row + 2, last)), i]
                    fourth += cells * rows[np.uintp(min(row + 3, last)), i]
                at = row * width + GROUP * group
                store(out, at, first)
                store(out, at + width, second)
                store(out, at + 2 * width, third)
                store(out, at + 3 * width, fourth)

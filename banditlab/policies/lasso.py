"""Lasso regressions kept current by coordinate descent, from the last solution."""

import math
from typing import NamedTuple

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel
from banditlab.core.linalg import padded
from banditlab.policies.ridge import check_room

TOLERANCE = 1e-7  # on a sweep's largest change to the fitted values, relative to the rewards
MOST_SWEEPS = 1000


class Lassos(NamedTuple):
    """Several regressions, each minimising mean squared error / 2 + penalty * sum |coefficient|."""

    grams: Floats  # X'X
    slopes: Floats  # X'(y - X coefficients)
    coefficients: Floats
    rows: Floats
    squares: Floats  # y'y
    unpenalised: int  # how many leading columns, such as an intercept, go free


@cached_kernel
def add_row(lassos: Lassos, which: int, x: Floats, y: float, penalty: float) -> None:
    gram, slopes = lassos.grams[which], lassos.slopes[which]
    coefficients, error = lassos.coefficients[which], y
    for i in range(len(x)):
        error -= coefficients[i] * x[i]
    for i in range(len(x)):
        factor = x[i]
        slopes[i] += error * factor
        for j in range(len(x)):
            gram[i, j] += factor * x[j]
    lassos.rows[which] += 1
    lassos.squares[which] += y * y
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for i in range(len(x)):
            pull = slopes[i] + gram[i, i] * coefficients[i]
            excess = abs(pull) - (i >= lassos.unpenalised) * penalty * lassos.rows[which]
            solved = math.copysign(excess, pull) / gram[i, i] if excess > 0 else 0.0
            change = solved - coefficients[i]
            if change != 0:
                coefficients[i] = solved
                largest = max(largest, change * change * gram[i, i])
                for j in range(len(x)):
                    slopes[j] -= change * gram[i, j]
        if largest <= TOLERANCE**2 * lassos.squares[which]:
            break


def lassos(count: int, size: int, unpenalised: int) -> Lassos:
    size = padded(size)
    check_room(count * size**2, "Use fewer actions or features.")
    slopes, coefficients = np.zeros((2, count, size))
    rows, squares = np.zeros((2, count))
    return Lassos(np.zeros((count, size, size)), slopes, coefficients, rows, squares, unpenalised)

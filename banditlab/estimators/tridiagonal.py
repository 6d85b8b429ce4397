"""How well ridge regressions fit under every penalty at once, by way of a tridiagonal form.

LAPACK needs a call for each system, and so takes five times as long on small ones.
"""

import math

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel, inlined
from banditlab.core.lanes import LANES, Lanes, load, spread, store, total
from banditlab.core.steps import steps

NEGLIGIBLE = 1e-280  # a sum of squares
LARGEST_PRODUCT = 1e100  # of pivots, before its logarithm is taken


def under_each_penalty(systems: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Folds x penalties, summed over groups: b' (A + penalty)^-1 b, and log |1 + A / penalty|.

    `systems` is folds x groups of square arrays, each with b in its first row and A below that.
    """
    padded = -(-systems.shape[-1] // LANES) * LANES
    sums, taken = np.zeros((3, len(systems), len(penalties))), np.empty(len(penalties))
    sums[2] = 1.0
    if systems.size:
        scratch = np.zeros((padded, padded)), np.zeros((4, padded))
        _add_up(systems[..., ::-1, ::-1], penalties, *scratch, taken, sums)
    return sums[0], sums[1] + np.log(sums[2])


@cached_kernel
def _add_up(
    systems: Floats, penalties: Floats, matrix: Floats, vectors: Floats, taken: Floats, sums: Floats
) -> None:
    """`sums` has the forms, the logarithms, and products whose logarithms are yet to be added."""
    folds, groups, size, _ = systems.shape
    for group in steps(0, groups, 1):
        for fold in steps(0, folds, 1):
            for row in steps(0, size, 1):
                for column in steps(0, min(row + LANES, size - 1), 1):
                    matrix[row, column] = systems[fold, group, row, column]
            _reduce(matrix, size, vectors)
            for at in steps(0, len(penalties), 1):
                taken[at] = 0.0
            for row in steps(0, size - 1, 1):
                for at in steps(0, len(penalties), 1):
                    pivot = max(matrix[row, row] - taken[at], 0.0) + penalties[at]
                    taken[at] = matrix[row + 1, row] / pivot
                    sums[2, fold, at] *= pivot / penalties[at]
                    if sums[2, fold, at] > LARGEST_PRODUCT:
                        sums[1, fold, at] += math.log(sums[2, fold, at])
                        sums[2, fold, at] = 1.0
            for at in steps(0, len(penalties), 1):
                sums[0, fold, at] += taken[at]


@inlined
def _reduce(matrix: Floats, size: int, vectors: Floats) -> None:
    """Householder reflections from the last row up. They leave the diagonal, and below it squares.

    A reflection in v subtracts v w' + w v'. That is put off until the next one multiplies by the
    matrix, so each step reads it once. `vectors` has the v and w put off, the next v, and Av.
    """
    for at in steps(0, len(matrix), 1):
        vectors[0, at] = vectors[1, at] = vectors[2, at] = vectors[3, at] = 0.0
    for done in steps(1, size + 1, 1):
        last, squares = size - done, 0.0
        v, w = vectors[0, last], vectors[1, last]
        matrix[last, last] -= 2 * v * w
        vectors[0, last] = vectors[1, last] = vectors[2, last] = 0.0
        if not last:
            break
        for at in steps(0, last, 1):
            vectors[2, at] = matrix[last, at] - v * vectors[1, at] - w * vectors[0, at]
            squares += vectors[2, at] * vectors[2, at]
            vectors[3, at] = 0.0
        norm = math.copysign(math.sqrt(squares), vectors[2, last - 1])
        vectors[2, last - 1] += norm
        scale = 1 / math.sqrt(norm * vectors[2, last - 1]) if squares > NEGLIGIBLE else 0.0
        _update_and_multiply(matrix, last, vectors)
        matrix[last, last - 1], half = squares, 0.0
        for at in steps(0, last, 1):
            vectors[0, at] = scale * vectors[2, at]
            half += vectors[0, at] * (scale * vectors[3, at]) / 2
        for at in steps(0, last, 1):
            vectors[1, at] = scale * vectors[3, at] - half * vectors[0, at]


@inlined
def _update_and_multiply(matrix: Floats, size: int, vectors: Floats) -> None:
    """Four rows at a time, as far as the diagonal. The vectors are zero from `size` on."""
    width = len(matrix)
    for top in steps(0, size, LANES):
        own = _of_row(vectors, top), _of_row(vectors, top + 1)
        more = _of_row(vectors, top + 2), _of_row(vectors, top + 3)
        first = second = third = fourth = spread(0.0, LANES)
        for left in steps(0, top + 1, LANES):
            v, w = load(vectors, left, LANES), load(vectors, width + left, LANES)
            a = _updated(matrix, top * width + left, v, w, own[0])
            b = _updated(matrix, (top + 1) * width + left, v, w, own[1])
            c = _updated(matrix, (top + 2) * width + left, v, w, more[0])
            d = _updated(matrix, (top + 3) * width + left, v, w, more[1])
            down = a * own[0][2] + b * own[1][2] + c * more[0][2] + d * more[1][2]
            store(vectors, 3 * width + left, load(vectors, 3 * width + left, LANES) + down)
            if left < top:  # these cells also stand for their mirror images
                x = load(vectors, 2 * width + left, LANES)
                first, second = first + a * x, second + b * x
                third, fourth = third + c * x, fourth + d * x
        vectors[3, top] += total(first)
        vectors[3, top + 1] += total(second)
        vectors[3, top + 2] += total(third)
        vectors[3, top + 3] += total(fourth)


@inlined
def _of_row(vectors: Floats, row: int) -> tuple[float, float, float]:
    return vectors[0, row], vectors[1, row], vectors[2, row]


@inlined
def _updated(matrix: Floats, at: int, v: Lanes, w: Lanes, own: tuple[float, ...]) -> Lanes:
    cells = load(matrix, at, LANES) - w * own[0] - v * own[1]
    store(matrix, at, cells)
    return cells

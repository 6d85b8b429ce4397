"""Small dense linear algebra for kernels.

Vectors are padded with zeros to a multiple of four. A symmetric matrix is a flat run of 4 x 4
tiles on and above the diagonal, row by row, which halves the memory that a round touches.
"""

import math
from functools import lru_cache

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.lanes import (
    LANES,
    larger,
    load,
    multiply_add,
    spread,
    store,
    total,
    totals,
    with_lane,
)

TILE = LANES * LANES


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line and share none with another thread's array."""
    size, line = math.prod(shape), 8
    room = np.zeros(size + 2 * line)
    start = -room.__array_interface__["data"][0] // 8 % line
    return room[start : start + size].reshape(shape)


def tiled(matrix: Floats) -> Floats:
    """The flat tiles of a symmetric matrix."""
    side = padded(len(matrix)) // LANES
    square = np.pad(matrix, (0, side * LANES - len(matrix)))
    return square.reshape(side, LANES, side, LANES).swapaxes(1, 2)[np.triu_indices(side)].ravel()


@lru_cache(maxsize=4)
def tiled_identity(size: int) -> Floats:
    return tiled(np.eye(size))


@inlined
def dot(left: Floats, right: Floats) -> float:
    products = spread(0.0)
    for i in range(0, len(left), LANES):
        products = multiply_add(load(left, i), load(right, i), products)
    return float(total(products))


@inlined
def combine_rows(matrix: Floats, weights: Floats, out: Floats) -> None:
    """out = weights @ matrix."""
    rows, columns = matrix.shape
    # Three sums at a time keep the multipliers busy while each waits for its last addition.
    wide = columns - columns % (3 * LANES)
    for column in range(0, wide, 3 * LANES):
        first = second = third = spread(0.0)
        for row in range(rows):
            weight, at = spread(weights[np.uintp(row)]), row * columns + column
            first = multiply_add(weight, load(matrix, at), first)
            second = multiply_add(weight, load(matrix, at + LANES), second)
            third = multiply_add(weight, load(matrix, at + 2 * LANES), third)
        store(out, column, first)
        store(out, column + LANES, second)
        store(out, column + 2 * LANES, third)
    for column in range(wide, columns, LANES):
        first = spread(0.0)
        for row in range(rows):
            weight = spread(weights[np.uintp(row)])
            first = multiply_add(weight, load(matrix, row * columns + column), first)
        store(out, column, first)


@inlined
def _spread_four(vector: Floats, start: int) -> tuple[object, object, object, object]:
    return (
        spread(vector[np.uintp(start)]),
        spread(vector[np.uintp(start + 1)]),
        spread(vector[np.uintp(start + 2)]),
        spread(vector[np.uintp(start + 3)]),
    )


@inlined
def _add_tile_rows(tiles: Floats, at: int, weights: tuple[object, ...], addend: object) -> object:
    addend = multiply_add(weights[0], load(tiles, at), addend)
    addend = multiply_add(weights[1], load(tiles, at + LANES), addend)
    addend = multiply_add(weights[2], load(tiles, at + 2 * LANES), addend)
    return multiply_add(weights[3], load(tiles, at + 3 * LANES), addend)


@inlined
def quadratic_form(tiles: Floats, x: Floats) -> float:
    """x' M x."""
    zero = diagonal = above = spread(0.0)
    at = 0
    for i in range(0, len(x), LANES):
        weights = _spread_four(x, i)
        diagonal = multiply_add(_add_tile_rows(tiles, at, weights, zero), load(x, i), diagonal)
        at += TILE
        for j in range(i + LANES, len(x), LANES):
            above = multiply_add(_add_tile_rows(tiles, at, weights, zero), load(x, j), above)
            at += TILE
    return float(total(multiply_add(spread(2.0), above, diagonal)))


@inlined
def multiply_symmetric(tiles: Floats, x: Floats, out: Floats) -> None:
    """out = M x."""
    zero = spread(0.0)
    at = 0
    for i in range(0, len(x), LANES):
        weights = _spread_four(x, i)
        own = _add_tile_rows(tiles, at, weights, load(out, i) if i else zero)
        at += TILE
        first = second = third = fourth = zero
        for j in range(i + LANES, len(x), LANES):
            part = load(x, j)
            first = multiply_add(load(tiles, at), part, first)
            second = multiply_add(load(tiles, at + LANES), part, second)
            third = multiply_add(load(tiles, at + 2 * LANES), part, third)
            fourth = multiply_add(load(tiles, at + 3 * LANES), part, fourth)
            store(out, j, _add_tile_rows(tiles, at, weights, load(out, j) if i else zero))
            at += TILE
        store(out, i, multiply_add(spread(1.0), totals(first, second, third, fourth), own))


@inlined
def subtract_outer(tiles: Floats, vector: Floats, scale: float) -> None:
    """M -= scale * vector vector'."""
    zero, factor = spread(0.0), spread(-scale)
    at = 0
    for i in range(0, len(vector), LANES):
        weights = _spread_four(vector, i)
        # Scaling last keeps a diagonal tile symmetric to the bit, so that errors cannot feed back.
        part = load(vector, i)
        for weight in weights:
            product = multiply_add(weight, part, zero)
            store(tiles, at, multiply_add(factor, product, load(tiles, at)))
            at += LANES
        for j in range(i + LANES, len(vector), LANES):
            part = multiply_add(factor, load(vector, j), zero)
            store(tiles, at, multiply_add(weights[0], part, load(tiles, at)))
            store(tiles, at + 4, multiply_add(weights[1], part, load(tiles, at + 4)))
            store(tiles, at + 8, multiply_add(weights[2], part, load(tiles, at + 8)))
            store(tiles, at + 12, multiply_add(weights[3], part, load(tiles, at + 12)))
            at += TILE


@inlined
def copy_in(source: Floats, out: Floats) -> None:
    """Copy over the front of `out` in whole vectors: reading one back from single cells stalls."""
    whole = len(source) - len(source) % LANES
    for i in range(0, whole, LANES):
        store(out, i, load(source, i))
    if whole < len(source):
        rest = load(out, whole)
        for i in range(whole, len(source)):
            rest = with_lane(rest, i - whole, source[np.uintp(i)])
        store(out, whole, rest)


@kernel
def split_last(tiles: Floats, size: int, part: Floats, sums: Floats) -> float:
    """Find `part` and a bound b such that x' M x <= (part . x)^2 + b |x|^2. `sums` is scratch.

    `part` is the last column over the root of its diagonal cell, which leaves the Schur complement.
    The bound is that matrix's largest absolute row sum.
    """
    side, last = len(part) // LANES, size - 1
    for i in range(len(part)):
        row = i // LANES
        at = (row * side - row * (row + 1) // 2 + side - 1) * TILE
        part[i], sums[i] = tiles[at + i % LANES * LANES + last % LANES], 0.0
    scale = 1 / math.sqrt(part[last]) if part[last] > 0 else 0.0
    for i in range(len(part)):
        part[i] *= scale
    at, bound = 0, 0.0
    for i in range(0, len(part), LANES):
        for j in range(i, len(part), LANES):
            columns = spread(0.0)
            for row in range(i, i + LANES):
                cells = multiply_add(spread(-part[row]), load(part, j), load(tiles, at))
                cells = larger(cells, multiply_add(spread(-1.0), cells, spread(0.0)))
                columns = multiply_add(spread(1.0), cells, columns)
                sums[row] += total(cells) if j > i else 0.0
                at += LANES
            store(sums, j, multiply_add(spread(1.0), columns, load(sums, j)))
    for i in range(len(part)):
        bound = larger(bound, sums[i])
    return bound

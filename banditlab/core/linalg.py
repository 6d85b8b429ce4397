"""Small dense linear algebra for kernels.

Vectors are padded with zeros to a multiple of four, and matrices are flat runs of 4 x 4 tiles.
A symmetric matrix keeps the tiles on and below its diagonal, row by row, which halves the memory
that a round touches. A panel is a matrix with a row for each action, and keeps all its tiles.
"""

import math
from functools import lru_cache

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.compiled import inlined, kernel
from banditlab.core.lanes import (
    LANES,
    TILE,
    across,
    column_sums,
    load,
    load_down,
    load_over,
    row_sums,
    spread,
    store,
    total,
)
from banditlab.core.steps import steps

GROUP = 2 * LANES  # actions that are worked on at once


def padded(size: int, multiple: int = LANES) -> int:
    return -(-size // multiple) * multiple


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
    return square.reshape(side, LANES, side, LANES).swapaxes(1, 2)[np.tril_indices(side)].ravel()


@lru_cache(maxsize=4)
def tiled_identity(size: int) -> Floats:
    return tiled(np.eye(size))


def per_action(rows: int, actions: int) -> Floats:
    """Rows with a zero for each action, padded to whole groups with NaN, which is never best."""
    values = aligned_zeros(rows, padded(actions, GROUP))
    values[:, actions:] = np.nan
    return values


def empty_panels(count: int, actions: int, size: int) -> Floats:
    groups = per_action(1, actions).reshape(-1, 1, LANES, 1)
    panels = aligned_zeros(count, len(groups), padded(size) // LANES, LANES, LANES)
    panels[:] = groups
    return panels


def panel_places(actions: int, size: int) -> tuple[Ints, ...]:
    """The index that shows a panel as a plain matrix, actions x size."""
    action, cell = np.ogrid[:actions, :size]
    return action // LANES, cell // LANES, action % LANES, cell % LANES


@inlined
def copy_in(source: Floats, out: Floats) -> None:
    """Copy over the front of `out` in whole vectors: reading one back from single cells stalls."""
    whole = len(source) & -LANES
    for i in steps(0, whole, LANES):
        store(out, i, load(source, i, LANES))
    if whole < len(source):
        store(out, whole, load_over(source, whole, len(source) - whole, load(out, whole, LANES)))


@inlined
def dot(left: Floats, right: Floats) -> float:
    products = spread(0.0, LANES)
    for i in steps(0, len(left), LANES):
        products += load(left, i, LANES) * load(right, i, LANES)
    return float(total(products))


@inlined
def dot_each(panel: Floats, x: Floats, out: Floats) -> None:
    """Each action's vector times x."""
    at, height = 0, LANES * len(x)
    for action in steps(0, len(out), GROUP):
        left = right = spread(0.0, TILE)
        for i in steps(0, len(x), LANES):
            part = across(load(x, i, LANES))
            left += load(panel, at, TILE) * part
            right += load(panel, at + height, TILE) * part
            at += TILE
        store(out, action, row_sums(left))
        store(out, action + LANES, row_sums(right))
        at += height


@inlined
def _start_of(action: int, x: Floats) -> int:
    return (action & -LANES) * len(x) + LANES * (action & LANES - 1)


@inlined
def set_one(panel: Floats, action: int, vector: Floats) -> None:
    """Replace one action's vector."""
    for i in steps(0, len(vector), LANES):
        store(panel, _start_of(action, vector) + LANES * i, load(vector, i, LANES))


@inlined
def add_to_one(panel: Floats, action: int, scale: float, vector: Floats) -> None:
    """Add a multiple of a vector to one action's."""
    for i in steps(0, len(vector), LANES):
        at = _start_of(action, vector) + LANES * i
        store(panel, at, load(panel, at, LANES) + scale * load(vector, i, LANES))


@inlined
def dot_one(panel: Floats, action: int, x: Floats) -> float:
    """One action's vector times x."""
    products = spread(0.0, LANES)
    for i in steps(0, len(x), LANES):
        products += load(panel, _start_of(action, x) + LANES * i, LANES) * load(x, i, LANES)
    return float(total(products))


@inlined
def quadratic_form(tiles: Floats, x: Floats) -> float:
    """x' M x."""
    halves, at = spread(0.0, TILE), 0
    for i in steps(0, len(x), LANES):
        row = load(tiles, at + LANES * i, TILE) * across(0.5 * load(x, i, LANES))
        for j in steps(0, i, LANES):
            row += load(tiles, at + LANES * j, TILE) * across(load(x, j, LANES))
        halves += row * load_down(x, i)
        at += LANES * i + TILE
    return 2 * float(total(halves))


@inlined
def multiply_symmetric(tiles: Floats, x: Floats, out: Floats) -> float:
    """Write M x to `out`, and return x' M x."""
    form, at = spread(0.0, LANES), 0
    for i in steps(0, len(x), LANES):
        part, row = load_down(x, i), spread(0.0, TILE)
        for j in steps(0, i, LANES):
            tile = load(tiles, at, TILE)
            row += tile * across(load(x, j, LANES))
            store(out, j, load(out, j, LANES) + column_sums(tile * part))
            at += TILE
        left, diagonal = row_sums(row), column_sums(load(tiles, at, TILE) * part)
        store(out, i, left + diagonal)
        form += (2.0 * left + diagonal) * load(x, i, LANES)
        at += TILE
    return float(total(form))


@inlined
def subtract_outer(tiles: Floats, vector: Floats, scale: float) -> None:
    """M -= scale * vector vector'."""
    at = 0
    for i in steps(0, len(vector), LANES):
        part = load_down(vector, i)
        for j in steps(0, i, LANES):
            store(tiles, at, load(tiles, at, TILE) - part * across(scale * load(vector, j, LANES)))
            at += TILE
        # Scaling last keeps a diagonal tile symmetric to the bit, so that errors cannot feed back.
        store(tiles, at, load(tiles, at, TILE) - scale * (part * across(load(vector, i, LANES))))
        at += TILE


@kernel
def split_last(tiles: Floats, size: int, part: Floats) -> float:
    """Find `part` and a bound b such that x' M x <= (part . x)^2 + b |x|^2.

    `part` is the last row over the root of its diagonal cell, which leaves the Schur complement.
    None of its n eigenvalues lies more than sqrt(n - 1) deviations above their mean.
    """
    last = size - 1
    at = len(tiles) - LANES * len(part) + LANES * (last % LANES)
    corner = tiles[at + LANES * (len(part) - LANES) + last % LANES]
    scale = 1 / math.sqrt(corner) if corner > 0 else 0.0
    for i in steps(0, len(part), LANES):
        store(part, i, scale * load(tiles, at + LANES * i, LANES))
    squares, trace, at = spread(0.0, TILE), 0.0, 0
    for i in steps(0, len(part), LANES):
        for j in steps(0, i + 1, LANES):
            rest = load(tiles, at, TILE) - load_down(part, i) * across(load(part, j, LANES))
            squares += rest * rest * (2.0 if j < i else 1.0)
            at += TILE
        for k in steps(0, LANES, 1):
            trace += tiles[at - TILE + (LANES + 1) * k] - part[i + k] * part[i + k]
    if not last:
        return 0.0
    mean = trace / last
    return float(mean + math.sqrt(abs(total(squares) / last - mean * mean) * (last - 1)))

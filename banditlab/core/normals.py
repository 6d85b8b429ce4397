"""Standard normal draws at several times NumPy's speed, which would be half of a round.

This is Marsaglia and Tsang's ziggurat. Its bits come from Wang Yi's wyrand, a hashed counter that
stays in a register. The caller's generator gives each fill its start.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel, inlined, kernel
from banditlab.core.steps import steps

LAYERS = 512
TAIL_START = 3.852046150368391  # makes the layers, of equal area, end at the mode
_STEP, _TWIST = np.uint64(0xA0761D6478BD642F), np.uint64(0xE7037ED1A0B428DB)


def _layer_edges() -> Floats:
    height = math.exp(-0.5 * TAIL_START**2)
    area = TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(TAIL_START / math.sqrt(2))
    edges = [area / height, TAIL_START]
    while len(edges) < LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.exp(-0.5 * _EDGES**2)
# Of 64 bits, the lowest pick a side and a layer, and the highest 53 a point along it.
_SCALES = np.r_[_EDGES[:-1], -_EDGES[:-1]] * 2.0**-53
_CORES = np.tile(_EDGES[1:] / _EDGES[:-1] * 2.0**64, 2).astype(np.uint64)


def _folded_product(typing: Any, left: Any, right: Any) -> Any:
    """The exclusive or of the two halves of a 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, ir.IntType(128)) for value in values))
        halves = product, builder.lshr(product, product.type(64))
        return builder.xor(*(builder.trunc(half, values[0].type) for half in halves))

    return numba.uint64(numba.uint64, numba.uint64), emit


_fold = intrinsic(_folded_product)


@inlined
def _draw(counter: np.uint64) -> tuple[int, int, bool]:
    """A point, its side and layer, and whether it is surely under the curve."""
    bits = _fold(counter, counter ^ _TWIST)
    place = np.int64(bits) & 2 * LAYERS - 1
    return int(np.int64(bits >> np.uint64(11))), int(place), bits < _CORES[place]


@kernel
def _outside_core(counter: np.uint64) -> float:
    """Settle a draw that is not surely under the curve."""
    point, place, is_sure = _draw(counter)
    counter = ~counter * _TWIST  # further draws start far from the caller's
    while not is_sure:
        x, layer = point * _SCALES[place], place % LAYERS
        first, second = 1 - _draw(counter)[0] * 2.0**-53, 1 - _draw(counter + _STEP)[0] * 2.0**-53
        counter += np.uint64(3) * _STEP
        if layer == 0:
            excess = -math.log(first) / TAIL_START
            if -2 * math.log(second) > excess * excess:
                return math.copysign(TAIL_START + excess, x)
        elif first * _HEIGHTS[layer] + (1 - first) * _HEIGHTS[layer + 1] < math.exp(-0.5 * x * x):
            break
        else:
            point, place, is_sure = _draw(counter - _STEP)
    return float(point * _SCALES[place])


@cached_kernel
def fill_normal(uniform: float, out: Floats) -> None:
    """Fill an array with draws that one uniform number decides."""
    counter = np.uint64(np.int64(uniform * 2.0**53)) * _TWIST
    for i in steps(0, len(out), 1):
        counter += _STEP
        point, place, is_sure = _draw(counter)
        out[i] = point * _SCALES[place]
        if not is_sure:
            out[i] = _outside_core(counter)


def normals(rng: Generator, *shape: int) -> Floats:
    out = np.empty(shape)
    fill_normal(rng.random(), out.reshape(-1))
    return out

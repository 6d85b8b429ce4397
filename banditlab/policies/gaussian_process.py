"""One online Gaussian process for each action, on a bounded set of basis points.

The prior has mean zero and kernel exp(-|x - x'|^2 / 2). Every round is learned: one that is new
and surprising becomes a basis point while there is room, and any other is projected onto the basis.
"""

import math
from typing import NamedTuple

import numpy as np

from banditlab.core import linalg
from banditlab.core.arrays import Floats, Ints
from banditlab.core.compiled import cached_kernel, inlined
from banditlab.core.lanes import LANES, TILE, larger, load, spread, store
from banditlab.core.linalg import aligned_zeros
from banditlab.core.series import exp
from banditlab.core.steps import steps
from banditlab.policies.choice import top_score
from banditlab.policies.ridge import check_room

LEAST_NOVELTY = 0.01  # prior variance that the basis must leave unexplained; keeps it well posed
LEAST_SURPRISE = 0.25  # error plus deviation


class Processes(NamedTuple):
    """With k the kernel between x and a basis, the mean is k'weights and the variance 1 - k'Sk."""

    sizes: Ints
    points: Floats  # actions x batches x features x the sixteen points of a batch
    weights: Floats
    shrinkages: Floats  # the tiles of S
    inverses: Floats  # the tiles of the inverse of the basis's kernel matrix
    similarities: Floats  # k, as of the last `locate`
    projection: Floats
    direction: Floats
    capacity: int
    noise: float


@inlined
def _span(processes: Processes, action: int) -> int:
    return int(-(-processes.sizes[action] // LANES) * LANES)


@cached_kernel
def locate(processes: Processes, action: int, x: Floats) -> float:
    """Compare x with an action's basis, and return the mean there."""
    size, span = processes.sizes[action], _span(processes, action)
    k, points = processes.similarities[action], processes.points[action]
    for start in steps(0, size, TILE):
        squares = spread(0.0, TILE)
        for i in steps(0, len(x), 1):
            gaps = load(points, start * len(x) + i * TILE, TILE) - x[i]
            squares += gaps * gaps
        store(k, start, exp(-0.5 * squares))
    for point in steps(size, span, 1):
        k[point] = 0.0
    return linalg.dot(k[:span], processes.weights[action])


@cached_kernel
def deviation(processes: Processes, action: int) -> float:
    k = processes.similarities[action, : _span(processes, action)]
    return math.sqrt(max(1 - linalg.quadratic_form(processes.shrinkages[action], k), 0.0))


@cached_kernel
def deviation_bound(processes: Processes, action: int) -> float:
    """The deviation had only the nearest basis point been seen."""
    nearest = larger(0.0, top_score(processes.similarities[action, : processes.sizes[action]]))
    return math.sqrt(1 - nearest**2 / (1 + processes.noise)) * (1 + 1e-9)


@cached_kernel
def observe(processes: Processes, action: int, x: Floats, y: float) -> None:
    error = y - locate(processes, action, x)
    size, span = processes.sizes[action], _span(processes, action)
    shrinkage, inverse = processes.shrinkages[action], processes.inverses[action]
    k, projection = processes.similarities[action, :span], processes.projection
    direction = processes.direction
    variance = max(1 - linalg.multiply_symmetric(shrinkage, k, direction), 0.0)
    novelty = 1 - linalg.multiply_symmetric(inverse, k, projection)
    is_worth_keeping = novelty > LEAST_NOVELTY and abs(error) + math.sqrt(variance) > LEAST_SURPRISE
    if is_worth_keeping and size < processes.capacity:
        if size == span:
            for cell in range(_cells(span), _cells(span + LANES)):
                shrinkage[cell] = inverse[cell] = 0.0
            span += LANES
        for point in range(size, span):
            direction[point] = projection[point] = processes.weights[action, point] = 0.0
        direction[size] = projection[size] = -1.0
        linalg.subtract_outer(inverse, projection[:span], -1 / novelty)
        for i in range(len(x)):
            processes.points[action, size // TILE, i, size % TILE] = x[i]
        processes.sizes[action] += 1
    else:
        for point in range(span):
            direction[point] -= projection[point]
    gain = 1 / (variance + processes.noise)
    for point in range(span):
        processes.weights[action, point] -= gain * error * direction[point]
    linalg.subtract_outer(shrinkage, direction[:span], -gain)


@inlined
def _cells(span: int) -> int:
    """The room that the tiles of a matrix take. A larger matrix's tiles begin with them."""
    return span * (span + LANES) // 2


def processes(actions: int, features: int, capacity: int, noise: float) -> Processes:
    span, room = linalg.padded(capacity), linalg.padded(capacity, TILE)
    cells = _cells(span)
    check_room(actions * (2 * cells + features * capacity), "Use a smaller capacity.")
    return Processes(
        sizes=np.zeros(actions, np.int64),
        points=aligned_zeros(actions, room // TILE, features, TILE),
        weights=aligned_zeros(actions, span),
        shrinkages=aligned_zeros(actions, cells),
        inverses=aligned_zeros(actions, cells),
        similarities=aligned_zeros(actions, room),
        projection=aligned_zeros(span),
        direction=aligned_zeros(span),
        capacity=capacity,
        noise=noise,
    )

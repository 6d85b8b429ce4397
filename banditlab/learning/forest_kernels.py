"""Grow one honest tree, and read its leaves. Features are bytes: the numbers of their bins."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from banditlab.core.compiled import cached_kernel, inlined, shared

BINS = 256
LEAST_SHARE = 0.05  # of a node's rows, in each child
LEAF = -1
HIGH = 1 << 32  # one count packs all rows in its low half, and high-instrument rows above them


class Sample(NamedTuple):
    """The rows that trees grow on. Without `is_effect`, the instrument holds row weights."""

    codes: Any  # features x rows
    outcome: Any
    treatment: Any
    instrument: Any
    is_effect: bool


class Scratch(NamedTuple):
    labels: Any
    tallies: Any
    spare: Any
    spans: Any  # of each node, in the splitting rows and in the held rows
    features: Any
    sums: Any
    counts: Any
    filled: Any  # a bit for each bin that holds a row


def scratch_for(rows: int, features: int) -> Scratch:
    return Scratch(
        np.empty(rows),
        np.empty(rows, np.int64),
        np.empty(rows, np.uint32),
        np.empty((2 * rows + 1, 4), np.int64),
        np.arange(features),
        np.zeros(BINS),
        np.zeros(BINS, np.int64),
        np.zeros(BINS // 64, np.uint64),
    )


@shared
def _label(sample: Sample, rows: Any, work: Scratch) -> bool:
    """Each row's pull on the node's estimate. Splits separate rows that pull different ways."""
    y, w, z = sample.outcome, sample.treatment, sample.instrument
    y_sum = w_sum = z_sum = zy = zw = 0.0
    for row in rows:
        y_sum, w_sum, z_sum = y_sum + y[row], w_sum + w[row], z_sum + z[row]
        zy, zw = zy + z[row] * y[row], zw + z[row] * w[row]
    y_mean, w_mean, z_mean = y_sum / len(rows), w_sum / len(rows), z_sum / len(rows)
    if sample.is_effect:
        effect = (zy - z_sum * y_mean) / (zw - z_sum * w_mean)
    else:
        effect, y_mean, z_mean = 0.0, zy / z_sum, 0.0
    for at in range(len(rows)):
        row = rows[at]
        work.labels[at] = (z[row] - z_mean) * (y[row] - y_mean - effect * (w[row] - w_mean))
        work.tallies[at] = 1 + HIGH * (z[row] > z_mean)
    return bool(np.isfinite(effect + y_mean))


@inlined
def _best_cut(codes: Any, rows: Any, work: Scratch, needs: Any) -> tuple[float, int]:
    """The gain and the last bin on the left. It leaves the histogram empty for the next call."""
    size, highs, least, each_side = needs
    sums, counts, filled = work.sums, work.counts, work.filled
    is_small = size < BINS  # then most bins are empty, and marking the others saves the scan
    for at in range(size):
        code = codes[rows[at]]
        sums[code] += work.labels[at]
        counts[code] += work.tallies[at]
        if is_small:
            filled[code >> 6] |= np.uint64(1) << np.uint64(code & 63)
    best, cut, total, tally, previous = 0.0, 0, 0.0, 0, 0
    for word in range(len(filled)):
        bits = filled[word] if is_small else ~np.uint64(0)
        filled[word] = 0
        while bits:
            code = 64 * word + int(np.int64(trailing_zeros(bits)))
            bits &= bits - np.uint64(1)
            if not counts[code]:
                continue
            left, high = tally & (HIGH - 1), tally >> 32
            right = size - left
            # Labels sum to zero, so the fall in squared error is total^2 * size / (left * right).
            if (
                total * total > best * (left * right)
                and min(left, right) >= least
                and min(high, highs - high) >= each_side
                and min(left - high, right - highs + high) >= each_side
            ):
                best, cut = total * total / (left * right), (previous + code - 1) // 2
            total, tally, previous = total + sums[code], tally + counts[code], code
            sums[code], counts[code] = 0.0, 0
    return best * size, cut


@shared
def _partition(codes: Any, cut: int, rows: Any, spare: Any) -> int:
    """Move the rows of the left child to the front, keeping their order. Returns their count."""
    left = right = 0
    for at in range(len(rows)):
        rows[left] = spare[right] = row = rows[at]
        goes_left = codes[row] <= cut
        left, right = left + goes_left, right + 1 - goes_left
    for at in range(right):
        rows[left + at] = spare[at]
    return left


@inlined
def _put(table: Any, row: int, values: Any) -> None:
    for column in range(len(values)):
        table[row, column] = values[column]


@cached_kernel
def grow(
    sample: Sample,
    rows: Any,
    held: Any,
    settings: tuple[int, int, int],
    work: Scratch,
    nodes: Any,
    importance: Any,
) -> int:
    """Choose splits on `rows`, and sort `held` into the leaves. Returns the number of nodes.

    A node is (feature, cut, left child), with the right child next to the left. A leaf is
    (LEAF, start, stop) in `held`, and is never empty.
    """
    min_leaf, tries, state = settings
    features, node, count = work.features, 0, 1
    _put(work.spans, 0, (0, len(rows), 0, len(held)))
    while node < count:
        start, stop = work.spans[node, 0], work.spans[node, 1]
        first, last = work.spans[node, 2], work.spans[node, 3]
        own, size = rows[start:stop], stop - start
        best, feature, cut = 0.0, LEAF, 0
        if size >= 2 * min_leaf * (1 + sample.is_effect) and _label(sample, own, work):
            highs = 0
            for at in range(size):
                highs += work.tallies[at] >> 32
            # An effect needs rows on both sides of the instrument's mean, in both children.
            each_side = min_leaf if sample.is_effect else 0
            needs = size, highs, max(min_leaf, int(LEAST_SHARE * size)), each_side
            for turn in range(tries if min(highs, size - highs) >= 2 * each_side else 0):
                state = state * 48271 % 2147483647
                other = turn + state % (len(features) - turn)
                features[turn], features[other] = features[other], features[turn]
                gain, place = _best_cut(sample.codes[features[turn]], own, work, needs)
                if gain > best:
                    best, feature, cut = gain, features[turn], place
        if feature == LEAF:
            _put(nodes, node, (LEAF, first, last))
            node += 1
            continue
        codes = sample.codes[feature]
        middle = start + _partition(codes, cut, own, work.spare)
        between = first + _partition(codes, cut, held[first:last], work.spare)
        if between == first:  # one child would have no held row, so the other takes its place
            work.spans[node, 0] = middle
        elif between == last:
            work.spans[node, 1] = middle
        else:
            importance[feature] += best * size
            _put(nodes, node, (feature, cut, count))
            _put(work.spans, count, (start, middle, first, between))
            _put(work.spans, count + 1, (middle, stop, between, last))
            node, count = node + 1, count + 2
    return count


@cached_kernel
def add_leaf_means(
    nodes: Any, held: Any, table: Any, points: Any, chosen: Any, means: Any, ready: Any, out: Any
) -> None:
    """Add to each chosen point's row of `out` the mean of `table` over its leaf's held rows."""
    for point in chosen:
        node = 0
        while nodes[node, 0] != LEAF:
            node = nodes[node, 2] + (points[point, nodes[node, 0]] > nodes[node, 1])
        if not ready[node]:
            ready[node] = True
            share = 1 / (nodes[node, 2] - nodes[node, 1])
            for column in range(table.shape[1]):
                means[node, column] = 0.0
            for row in held[nodes[node, 1] : nodes[node, 2]]:
                for column in range(table.shape[1]):
                    means[node, column] += share * table[row, column]
        for column in range(table.shape[1]):
            out[point, column] += means[node, column]

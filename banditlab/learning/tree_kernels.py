"""The inner loops of the exact tree search.

`scores` has one column an action and a last column of ones, so its sums also count rows. `scan`
and `sweep` move rows one by one into a node, and at each of `ends` find the best split of that node
on one column, whose bin for each row is in `codes`.
"""

from typing import Any

import numpy as np

from banditlab.core.compiled import cached_kernel, inlined


@cached_kernel
def add_by_bin(codes: Any, scores: Any, sums: Any) -> None:
    for row in range(len(codes)):
        for column in range(scores.shape[1]):
            sums[codes[row], column] += scores[row, column]


@cached_kernel
def accumulate(sums: Any, sides: Any) -> None:
    """For each cut between bins, the sums of the bins up to it, and of those after it."""
    cuts, width = sides.shape[1:]
    for column in range(width):
        sides[0, 0, column], sides[1, cuts - 1, column] = sums[0, column], sums[cuts, column]
    for cut in range(1, cuts):
        for column in range(width):
            sides[0, cut, column] = sides[0, cut - 1, column] + sums[cut, column]
    for cut in range(cuts - 1, 0, -1):
        for column in range(width):
            sides[1, cut - 1, column] = sides[1, cut, column] + sums[cut, column]


@cached_kernel
def best_actions(sums: Any, min_leaf: int, part: Any, best: Any) -> None:
    """For each cut between bins, the most that one action earns up to it, and after it."""
    cuts, actions = best.shape[1], len(part) - 1
    for side in range(2):
        for column in range(actions + 1):
            part[column] = 0.0
        for step in range(cuts):
            cut, most = np.uint32(cuts - 1 - step if side else step), -np.inf
            for action in range(actions):
                part[action] = value = part[action] + sums[cut + side, action]
                most = max(most, value)
            part[actions] += sums[cut + side, actions]
            best[side, cut] = most if part[actions] >= min_leaf else -np.inf


@inlined
def _best_split(sums: Any, total: Any, groups: Any, min_leaf: int, part: Any) -> float:
    """`groups` lists sets of bins, as pairs (bin, is last). If it is empty, bins are in order."""
    actions, best, rows, is_ordered = len(part), -np.inf, 0.0, len(groups) == 0
    for action in range(actions):
        part[action] = 0.0
    for at in range(len(sums) if is_ordered else len(groups)):
        code = np.uint32(at if is_ordered else groups[at, 0])
        yes = no = -np.inf
        for action in range(actions):
            part[action] = value = part[action] + sums[code, action]
            yes, no = max(yes, value), max(no, total[action] - value)
        rows += sums[code, actions]
        ends_group = not is_ordered and groups[at, 1] == 1
        if (is_ordered or ends_group) and min(rows, total[actions] - rows) >= min_leaf:
            best = max(best, yes + no)
        if ends_group:
            rows = 0.0
            for action in range(actions):
                part[action] = 0.0
    return best


@cached_kernel
def scan(
    codes: Any,
    scores: Any,
    ends: Any,
    totals: Any,
    groups: Any,
    min_leaf: int,
    sums: Any,
    part: Any,
    best: Any,
) -> None:
    """Look at every bin at every end, for the node (side 0) and for the rest (side 1).

    `totals` has each side's sums at each end. `sums[1]` starts with all rows, by bin.
    """
    start = 0
    for cut in range(len(ends)):
        for row in range(np.uint32(start), np.uint32(ends[cut])):
            for column in range(scores.shape[1]):
                sums[0, codes[row], column] += scores[row, column]
                sums[1, codes[row], column] -= scores[row, column]
        start = ends[cut]
        for side in range(2):
            value = _best_split(sums[side], totals[side, cut], groups, min_leaf, part)
            best[side, cut] = max(best[side, cut], value)


@cached_kernel
def sweep(codes: Any, scores: Any, ends: Any, pairs: Any, tree: Any, best: Any) -> None:
    """Keep a segment tree over the bins, so that a row costs the logarithm of their number.

    Playing a below a cut and b above it earns b's total plus a prefix sum of a - b. So a node of
    `tree` holds, for each of `pairs`, the sum of a - b over its bins, and its largest and smallest
    prefix sums. Node 0 is spare, and keeps the total of b.
    """
    first_leaf, count, start = len(tree) // 2, len(pairs), 0
    for cut in range(len(ends)):
        for row in range(start, ends[cut]):
            node = first_leaf + codes[row]
            for pair in range(count):
                other = scores[row, pairs[pair, 1]]
                tree[0, 0, pair] += other
                total = tree[node, 0, pair] + scores[row, pairs[pair, 0]] - other
                tree[node, 0, pair] = total
                tree[node, 1, pair], tree[node, 2, pair] = max(total, 0.0), min(total, 0.0)
            while node > 1:
                node >>= 1
                parent, left, right = tree[node], tree[2 * node], tree[2 * node + 1]
                for pair in range(count):
                    before = left[0, pair]
                    parent[0, pair] = before + right[0, pair]
                    parent[1, pair] = max(left[1, pair], before + right[1, pair])
                    parent[2, pair] = min(left[2, pair], before + right[2, pair])
        start = ends[cut]
        for pair in range(count):
            gain = max(tree[1, 1, pair], tree[1, 0, pair] - tree[1, 2, pair])
            best[cut] = max(best[cut], tree[0, 0, pair] + gain)

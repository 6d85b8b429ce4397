"""From scores to actions. Ties are shared evenly, and only eligible actions count."""

import math

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.lanes import (
    LANES,
    count_bits,
    lanes_at_least,
    larger,
    largest,
    load_allowed,
    spread,
)

WORD = 64  # actions that are marked in one integer


@inlined
def best_score(scores: Floats, eligible: Bools) -> float:
    """Minus infinity if no eligible action has a number for its score."""
    count, best = len(eligible), -math.inf
    if count < LANES:
        for action in range(count):
            best = larger(best, scores[action] if eligible[action] else -math.inf)
        return best
    # The last four overlap the others, so that no action is left over.
    bests = larger(spread(best), load_allowed(scores, count - LANES, eligible, count - LANES))
    for start in range(0, count - LANES, LANES):
        bests = larger(bests, load_allowed(scores, start, eligible, start))
    return float(largest(bests))


@inlined
def reaching(scores: Floats, eligible: Bools, first: int, least: float) -> np.uint64:
    """A bit for each of a word's worth of actions that is eligible and scores `least` or more."""
    count, bits = len(eligible), np.uint64(0)
    if count < LANES or least == -math.inf:
        for action in range(first, min(first + WORD, count)):
            reaches = eligible[action] & (scores[action] >= least)
            bits |= np.uint64(reaches) << np.uint64(action - first)
        return bits
    for start in range(first, min(first + WORD, count), LANES):
        at = min(start, count - LANES)
        found = lanes_at_least(load_allowed(scores, at, eligible, at), spread(least))
        bits |= found >> np.uint64(start - at) << np.uint64(start - first)
    return bits


@kernel
def leader(scores: Floats, eligible: Bools) -> tuple[int, int]:
    """The last of the best actions, and how many are as good."""
    best, last, ties = best_score(scores, eligible), 0, 0
    for first in range(0, len(eligible), WORD):
        more, length = count_bits(reaching(scores, eligible, first, best))
        last, ties = first + length - 1 if more else last, ties + more
    return last, ties


@kernel
def draw_best(scores: Floats, eligible: Bools, rng: Generator) -> int:
    last, ties = leader(scores, eligible)
    if ties > 1:
        skip = int(rng.random() * ties)
        for action in range(last):
            if eligible[action] and scores[action] == scores[last]:
                if skip == 0:
                    return action
                skip -= 1
    return last if ties else -1  # with NaN scores there is no best; the loop will say so


@kernel
def add_to_best(scores: Floats, eligible: Bools, mass: float, out: Floats) -> None:
    last, ties = leader(scores, eligible)
    for action in range(len(eligible)):
        if eligible[action] and scores[action] == scores[last]:
            out[action] += mass / ties


@kernel
def count_eligible(eligible: Bools) -> int:
    count = 0
    for action in range(len(eligible)):
        count += eligible[action]
    return count


@kernel
def draw_evenly(eligible: Bools, rng: Generator) -> int:
    while True:
        action = int(rng.random() * len(eligible))
        if eligible[action]:
            return action


@kernel
def add_evenly(eligible: Bools, mass: float, out: Floats) -> None:
    share = mass / count_eligible(eligible)
    for action in range(len(eligible)):
        out[action] += share * eligible[action]


@kernel
def normalise(out: Floats) -> None:
    total = 0.0
    for action in range(len(out)):
        total += out[action]
    for action in range(len(out)):
        out[action] /= total


@kernel
def write_softmax(scores: Floats, eligible: Bools, sharpness: float, out: Floats) -> None:
    best, _ = leader(scores, eligible)
    for action in range(len(eligible)):
        if eligible[action]:
            out[action] = math.exp(sharpness * (scores[action] - scores[best]))
    normalise(out)


@kernel
def write_inverse_gaps(scores: Floats, eligible: Bools, gamma: float, out: Floats) -> None:
    best, ties = leader(scores, eligible)
    count, left = count_eligible(eligible), 1.0
    for action in range(len(eligible)):
        if eligible[action]:
            out[action] = 1 / (count + gamma * (scores[best] - scores[action]))
            left -= out[action]
    for action in range(len(eligible)):
        if eligible[action] and scores[action] == scores[best]:
            out[action] += left / ties

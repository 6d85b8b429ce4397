"""From scores to actions. Ties are shared evenly, and only eligible actions count.

There is a score for each action, and any further ones must be NaN.
"""

import math

import numpy as np
from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import inlined, kernel
from banditlab.core.lanes import (
    Lanes,
    count_bits,
    lanes_at_least,
    larger,
    largest,
    load,
    load_over,
    spread,
)
from banditlab.core.linalg import GROUP
from banditlab.core.steps import steps

WORD = 64  # actions that are marked in one integer


@inlined
def _group(scores: Floats, start: int) -> Lanes:
    if start + GROUP <= len(scores):
        return load(scores, start, GROUP)
    return load_over(scores, start, len(scores) - start, spread(math.nan, GROUP))


@inlined
def top_score(scores: Floats) -> float:
    """Minus infinity if no score is a number."""
    tops = spread(-math.inf, GROUP)
    for start in steps(0, len(scores), GROUP):
        tops = larger(tops, _group(scores, start))
    return float(largest(tops))


@inlined
def reaching(scores: Floats, first: int, least: float) -> np.uint64:
    """A bit for each of a word's worth of actions that scores `least` or more."""
    bits, stop = np.uint64(0), len(scores) if len(scores) < first + WORD else first + WORD
    for start in steps(first, stop, GROUP):
        bits |= lanes_at_least(_group(scores, start), least) << np.uint64(start - first)
    return bits


@inlined
def count_reaching(scores: Floats, least: float) -> tuple[int, int]:
    """How many actions score `least` or more, and which it is if there is just one."""
    found = only = 0
    for start in steps(0, len(scores), GROUP):
        more, place = count_bits(lanes_at_least(_group(scores, start), least))
        found, only = found + more, start + place if more else only
    return found, only


@kernel
def _contested_leader(scores: Floats, eligible: Bools) -> tuple[int, int]:
    best, last, ties = -math.inf, 0, 0
    for action in steps(0, len(eligible), 1):
        best = larger(best, scores[action] if eligible[action] else -math.inf)
    for action in steps(0, len(eligible), 1):
        is_best = eligible[action] & (scores[action] == best)
        last, ties = action if is_best else last, ties + is_best
    return last, ties


@kernel
def leader(scores: Floats, eligible: Bools) -> tuple[int, int]:
    """The last of the best actions, and how many are as good."""
    found, only = count_reaching(scores, top_score(scores))
    if found == 1 and eligible[np.uintp(only)]:
        return only, 1
    return _contested_leader(scores, eligible)


@kernel
def draw_best(scores: Floats, eligible: Bools, rng: Generator) -> int:
    last, ties = leader(scores, eligible)
    if ties > 1:
        skip = int(rng.random() * ties)
        for action in steps(0, last, 1):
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

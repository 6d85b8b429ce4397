"""From scores to actions. Ties are shared evenly, and only eligible actions count."""

import math

from numpy.random import Generator

from banditlab.core.arrays import Bools, Floats
from banditlab.core.compiled import kernel
from banditlab.core.lanes import larger


@kernel
def leader(scores: Floats, eligible: Bools) -> tuple[int, int]:
    """The last of the best actions, and how many are as good."""
    best = -math.inf
    for action in range(len(eligible)):
        score = scores[action]
        best = larger(best, score if eligible[action] else -math.inf)
    last = ties = 0
    for action in range(len(eligible)):
        is_best = eligible[action] & (scores[action] == best)
        last = action if is_best else last
        ties += is_best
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

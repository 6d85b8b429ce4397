"""The largest weight that a further row could plausibly have, from both policies' probabilities."""

from typing import Any

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.compiled import cached_kernel
from banditlab.estimators.chances import Chances, for_reading

# A float's leading 14 bits count quarters of an octave. These are those bins' upper ends.
SHIFT = 50
ENDS = (np.arange(1, 4 * 2047 + 1, dtype=np.uint64) << np.uint64(SHIFT)).view(float)


class HeavyWeights:
    """The target's probability, summed by the size of its weight.

    Actions that weigh w or more, and have target probability m over the whole log, can move a sum
    no more than one row of weight m can. So a huge weight with next to no probability is ignored.
    """

    def __init__(self) -> None:
        self._masses, self._proven = np.zeros(len(ENDS)), 0.0

    def add(self, chances: Chances, logging: Any) -> None:
        target, logger = (for_reading(np.ravel(part)) for part in chances.paired(logging))
        self._proven = _tally(target, logger, ENDS, self._masses, self._proven)

    @property
    def any_infinite(self) -> bool:
        return bool(self._masses[-1])

    @property
    def plausible(self) -> float:
        bins = np.flatnonzero(self._masses[:-1] > 0)[::-1]
        return float(np.minimum(ENDS[bins], 2 * self._masses[bins].cumsum()).max(initial=0))


@cached_kernel
def _tally(target: Floats, logger: Floats, ends: Floats, masses: Floats, proven: float) -> float:
    """Weights up to one that has proved plausible cannot matter, and are soon nearly all."""
    for cell in range(len(target)):
        if target[cell] > proven * logger[cell]:
            weight = abs(target[cell] / logger[cell])
            at = (
                max(int(np.float64(weight).view(np.int64)) - 1, 0) >> SHIFT
            )  # a bin holds its upper end
            masses[at] += target[cell]
            if 2 * masses[at] >= ends[at]:
                proven = max(proven, ends[at])
    return proven

"""Split-door (Sharma, Hofman and Watts 2018): periods in which traffic acts as an experiment.

Visits to a page and clicks on its recommendation both rise with demand for the recommended item.
That demand shows in the item's direct visits, so when the page's traffic moves and the direct
visits do not follow, the extra clicks are the recommendation's own doing.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from scipy.special import stdtr

from banditlab.core.arrays import Bools, Floats
from banditlab.core.errors import InputError, counted
from banditlab.core.regression import sums_by
from banditlab.core.settings import Probability, Range
from banditlab.effects.base import Design, EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, cluster_spread, p_value
from banditlab.effects.results import ALARM, Check, Estimate, Exhibit

SPLIT_DOOR = Design(
    "split-door",
    (
        "Any demand that drives clicks on the recommendation also shows in the direct visits.",
        "Traffic and direct visits are never unrelated because two causes cancel.",
        "The periods that qualify are typical of the rest.",
    ),
    needs=("treatment", "direct", "unit", "time"),
    has_baseline=False,
)
LEAST_CLUSTERS = 5
THRESHOLDS = (0.0, 0.05, 0.2, 0.5, 0.8, 0.95)


@dataclass(frozen=True)
class SplitDoor(EffectEstimator):
    """Clicks caused by one more visit, in windows where direct visits do not follow traffic."""

    design: ClassVar[Design] = SPLIT_DOOR
    takes_amounts: ClassVar[bool] = True
    window: Annotated[int, Range(5)] = 15  # periods
    independence: Probability = 0.8  # the least p-value of a window's correlation

    def estimate(self, comparison: Comparison) -> Estimate:
        sample = comparison.sample
        units, times = sample.codes("unit"), sample.codes("time")
        windows = pd.factorize(units * (times.max() + 1) + times // self.window)[0]
        rows = np.bincount(windows)
        visits, clicks, direct = (
            values - (np.bincount(windows, values) / rows)[windows]
            for values in (sample.treatment, sample.outcome, sample.numbers["direct"])
        )
        moved, demand, shared, response = (
            sums_by(windows, product)
            for product in (visits**2, direct**2, visits * direct, visits * clicks)
        )
        # Direct visits that never move could not have revealed any demand.
        testable = (rows >= max(5, self.window / 2)) & (moved > 1e-12) & (demand > 1e-12)
        squared = np.minimum(shared**2 / np.where(testable, moved * demand, np.inf), 1 - 1e-12)
        dof = np.maximum(rows - 2, 1)
        p = np.where(testable, 2 * stdtr(dof, -np.sqrt(dof * squared / (1 - squared))), -1)
        owner = np.zeros(len(rows), int)
        owner[windows] = units if sample.clusters is None else sample.clusters

        def slope(kept: Bools) -> tuple[float, Spread]:
            ids = owner if len(np.unique(owner[kept])) >= LEAST_CLUSTERS else np.arange(len(rows))
            if kept.sum() < LEAST_CLUSTERS:
                return math.nan, Spread(math.nan)
            shares = sums_by(ids, moved * kept) / (moved @ kept)
            value = float(response @ kept / (moved @ kept))
            sums = sums_by(ids, (response - value * moved) * kept) / (moved @ kept)
            return value, cluster_spread(sums, shares, shares)

        kept = p >= self.independence
        value, spread = slope(kept)
        if math.isnan(value):
            raise InputError(
                f"Only {int(kept.sum())} of {counted(len(rows), 'window')} act as experiments, "
                f"and it takes {LEAST_CLUSTERS}. Give more pairs or periods."
            )
        found = comparison.conclude(value, spread, "")
        raw = sample.outcome[kept[windows]].sum() / sample.treatment[kept[windows]].sum()
        low, high = (end / raw if raw else math.nan for end in found.interval)
        share = value / raw if raw else math.nan
        finding = (
            f"In the {kept.sum():,} of {len(rows):,} windows that act as experiments, a visit goes "
            f"with {raw:.3g} clicks. Of those, {share:.0%} [{low:.0%}, {high:.0%}] would not have "
            "happened anyway."
        )
        power = _power(p, (value, spread), slope((p >= 0.2) & ~kept))
        ladder = [
            {"independence": t, "windows": int(np.sum(p >= t))} | _row(comparison, *slope(p >= t))
            for t in THRESHOLDS
        ]
        return comparison.conclude(
            value,
            spread,
            f"the {comparison.subject}, in the windows that act as experiments",
            details={
                "causal_share": float(share),
                "causal_share_interval": (float(low), float(high)),
                "raw_rate": float(raw),
                "windows": int(kept.sum()),
            },
            checks=(Check("causal_share", None, finding), power),
            exhibits=(Exhibit("split_door", pd.DataFrame(ladder)),),
        )


def _row(comparison: Comparison, value: float, spread: Spread) -> dict[str, float]:
    low, high = comparison.conclude(value, spread, "").interval
    return {"value": value, "value_low": low, "value_high": high}


def _power(p: Floats, strict: tuple[float, Spread], loose: tuple[float, Spread]) -> Check:
    """Among true experiments p-values are even, and the estimate does not depend on them."""
    high, middle = int(np.sum(p >= 0.6)), int(np.sum((p >= 0.2) & (p < 0.6)))
    excess = p_value(max(middle - high, 0), Spread(math.sqrt(high + middle)))
    spread = Spread(math.hypot(strict[1].std_error, loose[1].std_error), strict[1].dof)
    if not (excess < ALARM or p_value(strict[0] - loose[0], spread) < ALARM):
        return Check("false_experiments", True, "The estimate holds as the test is loosened.")
    return Check(
        "false_experiments",
        False,
        "The test of independence is too weak here: windows with shared demand get through it, "
        "and inflate the estimate. Give a longer estimators.split_door.window=.",
    )

"""Means, regressions and targeting curves of doubly robust scores, with clustered errors."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError
from banditlab.core.regression import clustered_dof, clustered_variance, independent, sums_by
from banditlab.core.settings import Level, checked
from banditlab.estimators import Estimate
from banditlab.learning.base import encoded

LEAST_PROPENSITY = 0.01
CURVE_POINTS = 20
FEWEST_OF_A_TEXT = 30


def overlapping(propensities: Floats) -> Floats:
    """Estimated propensities, kept away from 0 and 1."""
    kept = propensities.clip(LEAST_PROPENSITY, 1 - LEAST_PROPENSITY)
    if (share := np.mean(kept != propensities)) > 0.01:
        warnings.warn(
            f"Overlap is poor: {share:.0%} of estimated propensities were clipped to "
            f"[{LEAST_PROPENSITY}, {1 - LEAST_PROPENSITY}]. Effects there are guesses; leave those "
            "rows out, or give the true propensity=.",
            stacklevel=2,
        )
    return np.asarray(kept)


@dataclass(frozen=True)
class Scores:
    """One unbiased, noisy reading of the effect for each row."""

    values: Floats
    clusters: Ints
    level: float = 0.95

    def where(self, subset: Any) -> "Scores":
        mask = np.asarray(subset)
        if mask.dtype != bool or mask.shape != self.values.shape or not mask.any():
            raise InputError(f"subset must be a mask of {len(self.values):,} rows, not all false.")
        return replace(
            self, values=self.values[mask], clusters=pd.factorize(self.clusters[mask])[0]
        )

    def _table(self, values: Any, influence: Floats) -> pd.DataFrame:
        """Estimates whose errors are the sums of the columns of `influence`."""
        shares = np.bincount(self.clusters) / len(self.values)
        errors, freedom = np.full(len(values), np.nan), 1.0
        if len(shares) > 1:
            errors = np.sqrt(clustered_variance(sums_by(self.clusters, influence), shares))
            freedom = clustered_dof(shares, shares)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = 2 * stdtr(freedom, -np.abs(values / errors))
        reach = stdtrit(freedom, (1 + checked("level", self.level, Level)) / 2) * errors
        columns = values, errors, values - reach, values + reach, p_values
        names = ("effect", "effect_std_error", "effect_low", "effect_high", "p_value")
        return pd.DataFrame(dict(zip(names, columns, strict=True)))

    def _estimate(self, value: float, influence: Floats) -> Estimate:
        row = self._table(np.array([value]), influence[:, None] / len(influence)).to_numpy()[0]
        return Estimate(float(value), float(row[1]), (float(row[2]), float(row[3])))

    def mean(self) -> Estimate:
        return self._estimate(self.values.mean(), self.values - self.values.mean())

    def regress(self, terms: Floats) -> pd.DataFrame:
        """Least squares, with each residual scaled up by its row's leverage."""
        pull = terms @ np.linalg.pinv(terms.T @ terms, hermitian=True)
        coefficients = self.values @ pull
        room = (1 - np.einsum("ij,ij->i", pull, terms)).clip(1e-6)
        return self._table(
            coefficients, pull * ((self.values - terms @ coefficients) / room)[:, None]
        )

    def linear_summary(self, contexts: Any) -> pd.DataFrame:
        """The average effect, and its change with one unit of each number and with each text.

        A text is compared with its column's commonest. Rare texts and repeats are left out.
        """
        design, matrix = encoded(contexts)
        if len(matrix) != len(self.values):
            raise InputError(f"X has {len(matrix):,} rows, but there are {len(self.values):,}.")
        counts = matrix.sum(axis=0)
        for places in filter(None, design.places.values()):
            matrix[:, max(places.values(), key=counts.__getitem__)] = 0
        is_rare = counts < min(FEWEST_OF_A_TEXT, len(matrix) / 10)  # its interval would be too sure
        is_rare[: len(design.encoder.numbers)] = False
        matrix[:, is_rare] = 0
        matrix -= matrix.mean(axis=0)
        kept = independent(matrix)
        table = self.regress(np.column_stack([np.ones(len(matrix)), matrix[:, kept]]))
        scales = [scale for _, scale in design.encoder.numbers.values()]
        units = np.array([1.0, *(scales[at] if at < len(scales) else 1.0 for at in kept)])
        table.iloc[:, :4] = table.iloc[:, :4].to_numpy() / units[:, None]
        names = ["average", *(design.encoder.names[at] for at in kept)]
        return table.set_axis(pd.Index(names, name="term"))

    def by_group(self, groups: Any) -> pd.DataFrame:
        """The mean in each group, with intervals widened so that they all hold together."""
        codes, names = pd.factorize(pd.Series(groups), sort=True, use_na_sentinel=False)
        wide = replace(self, level=min(1 - (1 - self.level) / len(names), 0.9999))
        means = [wide.where(codes == code).mean() for code in range(len(names))]
        table = pd.DataFrame(
            [(mean.value, mean.std_error, *mean.interval) for mean in means],
            pd.Index([str(name) for name in names], name="group"),
            ["effect", "effect_std_error", "effect_low", "effect_high"],
        )
        table.insert(0, "rows", np.bincount(codes))
        return table

    def calibration(self, predicted: Floats) -> Estimate:
        """The slope of true on predicted effects: 1 if they are right, and 0 if they are noise."""
        if predicted.std() <= 1e-9 * self.values.std():
            return Estimate(math.nan, math.nan, (math.nan, math.nan))
        centred = (predicted - predicted.mean()) / predicted.std()
        row = self.regress(np.column_stack([np.ones(len(centred)), centred])).to_numpy()[1]
        value, error, low, high = map(float, row[:4] / predicted.std())
        return Estimate(value, error, (low, high))

    def targeting(self, predicted: Floats) -> tuple[pd.DataFrame, Estimate]:
        """The Qini curve, and the area between it and random targeting. Ties are shared evenly.

        The curve is the gain a row from treating a share of the rows, the most promising first.
        """
        rows, centred = len(predicted), self.values - self.values.mean()
        _, ties, sizes = np.unique(-predicted, return_inverse=True, return_counts=True)
        ahead, width = (np.cumsum(sizes) - sizes)[ties] / rows, sizes[ties] / rows
        shares = np.linspace(0, 1, CURVE_POINTS + 1)
        gains = ((shares - ahead[:, None]) / width[:, None]).clip(0, 1) * self.values[:, None]
        curve = self._table(gains.mean(axis=0), (gains - gains.mean(axis=0)) / rows)
        curve = curve.drop(columns="p_value").rename(columns=lambda c: c.replace("effect", "gain"))
        curve["at_random"] = shares * self.values.mean()

        terms = (0.5 - ahead - width / 2) * centred
        sums = np.bincount(ties, centred) / rows
        through_ranks = (np.cumsum(sums) - sums / 2)[ties]  # a row also shifts the others' ranks
        area = self._estimate(terms.mean(), terms + through_ranks - 2 * terms.mean())
        return curve.set_axis(pd.Index(shares.round(2), name="share")), area

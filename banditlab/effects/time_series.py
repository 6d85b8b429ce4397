"""A Bayesian structural time series, after Brodersen et al. (2015).

The series is a random-walk level, plus a trend, a season and control series, plus noise. A cosine
transform makes the level's steps independent, so the level, the coefficients and the noise are
integrated out exactly, and the sampler moves only the level's pace and the choice of controls.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.fft import dct, idct
from scipy.special import expit, softmax

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.core.parallel import stream
from banditlab.core.settings import Range
from banditlab.effects.comparison import Comparison
from banditlab.effects.results import Check, Estimate, Exhibit
from banditlab.effects.synthetic import SeriesEstimator, read_series

PACES = np.geomspace(1e-5, 100, 29)  # the variance of the level's step, over that of the noise
EXPECTED_CONTROLS = 3
PRIOR_WORTH = 0.01  # periods of data, for each coefficient
MOST_CONTROLS = 100
MOST_PERIODS = 5_000
LEAST_PERIODS = 8
SWEEPS, WARM_UP, FLIPS = 200, 40, 6
DRAWS = 10  # a sweep
REMEMBERED = 32  # choices of controls, to which the sampler keeps returning
BACKTEST_ALARM = 0.005


class _Model:
    """Columns are standardised. The first `fixed` are always in, and the rest spike-and-slab."""

    def __init__(self, outcome: Floats, columns: Floats, fixed: int) -> None:
        self.columns, self.outcome, self.start = columns, outcome, len(outcome)
        self.fixed, count = fixed, columns.shape[1]
        self.waves = dct(np.column_stack([columns[: self.start], outcome]), axis=0, norm="ortho")
        roughness = 4 * np.sin(np.pi * np.arange(1, self.start) / (2 * self.start)) ** 2
        # The share of each wave that is noise. The flat wave is all level.
        self.noise = np.pad(roughness / (roughness + PACES[:, None]), ((0, 0), (1, 0)))
        self.grams = np.array([self.waves.T @ (self.waves * row[:, None]) for row in self.noise])
        self.ridge = np.einsum("pii->pi", self.grams)[:, :count] * PRIOR_WORTH / self.start + 1e-9
        self.grams[:, np.arange(count), np.arange(count)] += self.ridge
        self.grams[:, -1, -1] += 1e-9
        # The level's share of the variance is uniform beforehand. A slow drift is hard to see and
        # matters most to a forecast, so the prior must not favour none.
        self.base = np.log(self.noise[:, 1:]).sum(axis=1) / 2 + np.log(PACES / (1 + PACES) ** 2)
        share = min(0.5, EXPECTED_CONTROLS / max(count - fixed, 1))
        self.log_odds = math.log(share / (1 - share))

    def evidence(self, included: Any) -> tuple[Floats, Floats]:
        """For each pace, the log posterior of these columns, and a Cholesky factor."""
        own = np.flatnonzero(np.append(included, True))
        factors = np.linalg.cholesky(self.grams[:, own[:, None], own])
        logs = np.log(np.einsum("pii->pi", factors))
        fit = np.log(self.ridge[:, own[:-1]]).sum(axis=1) / 2 - logs[:, :-1].sum(axis=1)
        prior = self.log_odds * included[self.fixed :].sum()
        return self.base + fit - (self.start - 1) * logs[:, -1] + prior, factors

    def sample(self, rng: Generator) -> tuple[Floats, Floats]:
        """Draws x periods of the untreated series, and how often each column was in."""
        count, draws, uses = self.columns.shape[1], [], []
        included = np.arange(count) < self.fixed

        @lru_cache(REMEMBERED)
        def weighed(columns: bytes) -> tuple[float, Floats, Floats]:
            scores, factors = self.evidence(np.frombuffer(columns, bool))
            return float(np.logaddexp.reduce(scores)), softmax(scores), factors

        total, chances, factors = weighed(included.tobytes())
        for sweep in range(SWEEPS + WARM_UP):
            order = rng.permutation(np.arange(self.fixed, count))
            for column in order if sweep < 3 else order[:FLIPS]:
                other = included.copy()
                other[column] ^= True
                trial = weighed(other.tobytes())
                if rng.random() < expit(trial[0] - total):
                    included, (total, chances, factors) = other, trial
            if sweep >= WARM_UP:
                pace = int(rng.choice(len(PACES), p=chances))
                draws.append(self._paths(included, pace, factors[pace], rng))
                uses.append(included)
        return np.vstack(draws), np.mean(uses, axis=0)

    def _paths(self, included: Any, pace: int, factor: Floats, rng: Generator) -> Floats:
        sigma = factor[-1, -1] / np.sqrt(rng.chisquare(self.start - 1, (DRAWS, 1)))
        shocks = sigma * rng.normal(size=(DRAWS, len(factor) - 1))
        slopes = np.linalg.solve(factor[:-1, :-1].T, (factor[-1, :-1] + shocks).T).T
        signal = 1 - self.noise[pace]
        left = self.waves[:, -1] - slopes @ self.waves[:, :-1][:, included].T
        waves = signal * left + sigma * np.sqrt(signal) * rng.normal(size=left.shape)
        level, ahead = idct(waves, norm="ortho"), len(self.columns) - self.start
        steps = sigma * math.sqrt(PACES[pace]) * rng.normal(size=(DRAWS, ahead))
        level = np.hstack([level, level[:, -1:] + steps.cumsum(axis=1)])
        noise = sigma * rng.normal(size=level.shape)
        return np.asarray(level + slopes @ self.columns[:, included].T + noise)


def _calendar(periods: Any) -> tuple[int, str | None]:
    """The season that the dates' spacing suggests, and a warning if it is uneven."""
    is_dated = isinstance(periods, pd.DatetimeIndex)
    steps = np.diff(periods.to_numpy())
    steps = steps / np.timedelta64(1, "D") if is_dated else steps
    usual, warning = float(np.median(steps)), None
    if (gaps := int(np.sum(steps > 1.5 * usual))) > 0:
        warning = (
            f"The periods have {gaps:,} gaps, across which the level is taken to move one step."
        )
    lengths = {24: 1 / 24, 7: 1, 12: 30.4, 4: 91.3}
    return next(
        (n for n, days in lengths.items() if is_dated and abs(usual / days - 1) < 0.1), 1
    ), warning


@dataclass(frozen=True)
class StructuralTimeSeries(SeriesEstimator):
    """What the series would have done, forecast from its own past and from control series."""

    trend: bool = True
    season: Annotated[int, Range(1, 366)] | None = None  # in periods; by default from the dates

    def estimate(self, comparison: Comparison) -> Estimate:
        series, periods = (
            read_series(comparison.sample),
            comparison.sample.groups["time"].categories,
        )
        start, count = series.start, len(periods)
        if start < LEAST_PERIODS or count > MOST_PERIODS or len(series.names) > MOST_CONTROLS:
            raise InputError(
                f"{self.name} takes at least {LEAST_PERIODS} periods before the start, and at most "
                f"{MOST_PERIODS:,} periods and {MOST_CONTROLS} controls; here are {start:,}, "
                f"{count:,} and {len(series.names):,}."
            )
        usual, uneven = _calendar(periods)
        if 2 * (season := self.season or (usual if start >= 3 * usual else 1)) > start:
            raise InputError(f"season={season} needs {2 * season} periods before the start.")
        # Counted from the times themselves, so that a gap does not shift the season.
        times = periods.to_numpy().astype(float)
        clock = np.append(
            0, np.maximum(np.round(np.diff(times) / np.median(np.diff(times))), 1)
        ).cumsum()
        seasons = np.eye(season)[clock.astype(int) % season, 1:]
        parts = [seasons, *([clock[:, None]] if self.trend else []), series.controls]
        columns, fixed = np.hstack(parts), season - 1 + self.trend
        rng = stream(comparison.options.seed, 4)
        draws, uses = _forecast(series.treated[:start], columns, fixed, rng)

        tails = [(1 - comparison.level) / 2, (1 + comparison.level) / 2]
        draws = np.asfortranarray(draws)  # each period's draws together, for the quantiles
        gaps, paths = series.treated - draws, self._paths(comparison, series, draws.mean(axis=0))
        totals = np.cumsum(gaps * paths["after"].to_numpy(), axis=1)
        for name, values in (("effect", gaps), ("cumulative", totals)):
            paths[f"{name}_low"], paths[f"{name}_high"] = np.quantile(values, tails, axis=0)
        effects = gaps[:, start:].mean(axis=1)
        low, high = np.quantile(effects, tails).tolist()
        return Estimate(
            float(effects.mean()),
            float(effects.std()),
            (low, high),
            self._estimand(comparison, series),
            details={
                "cumulative": float(totals[:, -1].mean()),
                "chance_positive": float(np.mean(effects > 0)),
                "season": season,
                "inclusion": dict(zip(series.names, uses[fixed:].tolist(), strict=True)),
            },
            checks=(_backtest(series.treated[:start], columns, fixed, count - start, rng),),
            exhibits=(Exhibit("series", paths),),
            warnings=series.warnings + ((uneven,) if uneven else ()),
            notes=series.notes,
        )


def _forecast(
    outcome: Floats, columns: Floats, fixed: int, rng: Generator
) -> tuple[Floats, Floats]:
    if not (scale := outcome.std()):
        raise InputError("The treated series is constant before the start, so it shows no noise.")
    before = columns[: len(outcome)]
    # A control that was flat before the start says nothing about what follows.
    columns = (columns - before.mean(axis=0)) / np.where(
        np.ptp(before, axis=0), before.std(0), np.inf
    )
    draws, uses = _Model((outcome - outcome.mean()) / scale, columns, fixed).sample(rng)
    return outcome.mean() + scale * draws, uses


def _backtest(outcome: Floats, columns: Floats, fixed: int, ahead: int, rng: Generator) -> Check:
    """A placebo in time: pretend that the treatment started earlier."""
    held = min(ahead, len(outcome) // 4)
    if (start := len(outcome) - held) < max(LEAST_PERIODS, 2 * fixed) or not outcome[:start].std():
        return Check("backtest", None, "Too few periods before the start to test the forecast.")
    draws, _ = _forecast(outcome[:start], columns[: len(outcome)], fixed, rng)
    effects = (outcome - draws)[:, start:].mean(axis=1)
    p = 2 * min(np.mean(effects > 0), np.mean(effects < 0))
    finding = f"A pretended start {held} periods early gives {effects.mean():.3g} (p = {p:.2g})."
    if p < BACKTEST_ALARM:
        finding = f"The model fails to forecast the time before the treatment. {finding}"
    return Check("backtest", bool(p >= BACKTEST_ALARM), finding)

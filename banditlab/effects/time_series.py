"""A Bayesian structural time series, after Brodersen et al. (2015).

The series is a random-walk level, plus a trend, a season and control series, plus noise. A cosine
transform makes the level's steps independent, so the level, the coefficients and the noise are
integrated out exactly, and the sampler moves only the level's pace and the choice of controls.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.fft import dct, idct
from scipy.special import softmax

from banditlab.core.arrays import Floats, Ints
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

    def sample(self, rng: Generator, *, with_past: bool) -> tuple[Floats, Floats]:
        """Periods x draws of the untreated series, and how often each column was in."""
        count, visits = self.columns.shape[1], Counter[bytes]()
        included = bytes(np.arange(count) < self.fixed)

        @cache
        def weight_of(columns: bytes) -> float:
            return float(np.logaddexp.reduce(self.evidence(np.frombuffer(columns, bool))[0]))

        for sweep in range(SWEEPS + WARM_UP):
            order = self.fixed + rng.permutation(count - self.fixed)[: FLIPS if sweep > 2 else None]
            for column, luck in zip(order.tolist(), rng.logistic(size=len(order)), strict=True):
                other = included[:column] + bytes([not included[column]]) + included[column + 1 :]
                if luck < weight_of(other) - weight_of(included):
                    included = other
            if sweep >= WARM_UP:
                visits[included] += 1
        draws, uses = [], np.zeros(count)
        for columns, sweeps in visits.items():
            scores, factors = self.evidence(chosen := np.frombuffer(columns, bool))
            paces = rng.choice(len(PACES), DRAWS * sweeps, p=softmax(scores))
            draws.append(self._paths(chosen, paces, factors, rng, with_past))
            uses += sweeps * chosen
        return np.hstack(draws), uses / SWEEPS

    def _paths(
        self, included: Any, paces: Ints, factors: Floats, rng: Generator, with_past: bool
    ) -> Floats:
        """One for each of `paces`. The past is for bands, so it need not join up with the rest."""
        sigma = factors[paces, -1, -1] / np.sqrt(rng.chisquare(self.start - 1, len(paces)))
        slopes = sigma * rng.normal(size=(factors.shape[1] - 1, len(paces)))
        for pace in np.unique(paces):
            factor, own = factors[pace], paces == pace
            slopes[:, own] = np.linalg.solve(
                factor[:-1, :-1].T, factor[-1:, :-1].T + slopes[:, own]
            )
        signal, inputs = 1 - self.noise, self.waves[:, :-1][:, included]
        last = dct(np.eye(1, self.start, self.start - 1)[0], norm="ortho")  # each wave's last value
        level = (signal @ (last * self.waves[:, -1]))[paces]
        level -= np.einsum("ij,ji->i", ((signal * last) @ inputs)[paces], slopes)
        level += sigma * np.sqrt(signal @ last**2)[paces] * rng.normal(size=len(paces))
        steps, noise = sigma * rng.normal(size=(2, len(self.columns) - self.start, len(paces)))
        future = level + np.sqrt(PACES[paces]) * steps.cumsum(axis=0) + noise
        future += self.columns[self.start :, included] @ slopes
        if not with_past:
            return np.asarray(future)
        past = rng.normal(size=(len(paces), self.start)) * np.sqrt(1 + signal)[paces]
        past *= sigma[:, None]
        past += (signal * self.waves[:, -1])[paces] + self.noise[paces] * (inputs @ slopes).T
        return np.vstack([idct(past, norm="ortho", overwrite_x=True).T, future])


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
        draws, uses = _forecast(series.treated[:start], columns, fixed, rng, with_past=True)

        tails = [(1 - comparison.level) / 2, (1 + comparison.level) / 2]
        paths = self._paths(comparison, series, draws.mean(axis=1))
        gaps = np.subtract(series.treated[:, None], draws, out=draws)
        totals = np.cumsum(gaps[start:], axis=0)
        effects = totals[-1] / len(totals)
        for name, values in (("effect", gaps), ("cumulative", totals)):
            values.sort(axis=1)  # which is quicker than `quantile` is at finding two places
            for end, tail in zip(("low", "high"), tails, strict=True):
                band = values[:, round(tail * (values.shape[1] - 1))]
                paths[f"{name}_{end}"] = np.pad(band, (count - len(band), 0))
        low, high = np.quantile(effects, tails).tolist()
        return Estimate(
            float(effects.mean()),
            float(effects.std()),
            (low, high),
            self._estimand(comparison, series),
            details={
                "cumulative": float(totals[-1].mean()),
                "chance_positive": float(np.mean(effects > 0)),
                "season": season,
                "inclusion": dict(zip(series.names, uses[fixed:].tolist(), strict=True)),
            },
            checks=(_backtest(series.treated[:start], columns, fixed, count - start, rng),),
            exhibits=(Exhibit("series", pd.DataFrame(paths)),),
            warnings=series.warnings + ((uneven,) if uneven else ()),
            notes=series.notes,
        )


def _forecast(
    outcome: Floats, columns: Floats, fixed: int, rng: Generator, *, with_past: bool
) -> tuple[Floats, Floats]:
    if not (scale := outcome.std()):
        raise InputError("The treated series is constant before the start, so it shows no noise.")
    before = columns[: len(outcome)]
    # A control that was flat before the start says nothing about what follows.
    columns = (columns - before.mean(axis=0)) / np.where(
        np.ptp(before, axis=0), before.std(0), np.inf
    )
    model = _Model((outcome - outcome.mean()) / scale, columns, fixed)
    draws, uses = model.sample(rng, with_past=with_past)
    draws *= scale
    draws += outcome.mean()
    return draws, uses


def _backtest(outcome: Floats, columns: Floats, fixed: int, ahead: int, rng: Generator) -> Check:
    """A placebo in time: pretend that the treatment started earlier."""
    held = min(ahead, len(outcome) // 4)
    if (start := len(outcome) - held) < max(LEAST_PERIODS, 2 * fixed) or not outcome[:start].std():
        return Check("backtest", None, "Too few periods before the start to test the forecast.")
    draws, _ = _forecast(outcome[:start], columns[: len(outcome)], fixed, rng, with_past=False)
    effects = outcome[start:].mean() - draws.mean(axis=0)
    p = 2 * min(np.mean(effects > 0), np.mean(effects < 0))
    finding = f"A pretended start {held} periods early gives {effects.mean():.3g} (p = {p:.2g})."
    if p < BACKTEST_ALARM:
        finding = f"The model fails to forecast the time before the treatment. {finding}"
    return Check("backtest", bool(p >= BACKTEST_ALARM), finding)

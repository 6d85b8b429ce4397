"""An interval for any estimator: the normal one, or a bootstrap over users."""

from collections.abc import Iterable
from dataclasses import fields
from functools import lru_cache

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.parallel import stream
from banditlab.estimators.base import NO_INTERVAL, Estimate, Estimator, combine
from banditlab.estimators.terms import Terms

RESAMPLES = 2_000
MOST_BUNDLES = 1_000
ESTIMATE_COLUMNS = "value", "std_error", "value_low", "value_high"


def settle(
    estimator: Estimator, terms: Terms, level: float, method: str | None, seed: int
) -> Estimate:
    """The estimate with the interval that was asked for, unless it has one of its own kind."""
    tuned, stand_in = estimator.tuned(terms), estimator.error_from()
    found = (source := stand_in or tuned).estimate(terms, level)
    has_its_own = type(source).estimate is not Estimator.estimate
    if method == "bootstrap" and not has_its_own and not np.isnan(found.std_error):
        found = found._replace(interval=bootstrap(source, terms, level, seed))
    if stand_in:
        value = tuned.value(terms)
        found = found._replace(value=value).holding(value, value)
    if method and (unbiased := tuned.without_bias(terms)):
        found = found.holding(*settle(unbiased, terms, level, method, seed).interval)
    return found


def bootstrap(estimator: Estimator, terms: Terms, level: float, seed: int) -> tuple[float, float]:
    """The percentile interval of a tuned estimator. Every ratio is recomputed in each resample.

    Users, and rows without one, are dealt at random into bundles, which are resampled whole. The
    bundles are independent as the users are, and a long log then costs no more than one pass.
    """
    rng, bundles = stream(seed, RESAMPLES), min(terms.units, MOST_BUNDLES)
    present = np.flatnonzero(terms.user_sizes)
    of_user, dealt = np.zeros(len(terms.user_sizes) + 1, np.intp), len(present)
    of_user[present] = rng.permutation(dealt)
    parts = []
    for chunk in terms.chunks():
        users = np.full(len(chunk), -1) if chunk.users is None else chunk.users
        units, alone = of_user[users], np.flatnonzero(users < 0)
        units[alone] = dealt + rng.permutation(len(alone))
        dealt, places = dealt + len(alone), units % bundles
        columns = np.ones(len(chunk)), *estimator.columns(chunk)
        parts.append([np.bincount(places, chunk.weighted(c), bundles) for c in columns])
    totals = np.sum(parts, axis=0) @ _resamples(bundles)
    values = combine(totals[1:] / np.where(totals[0] > 0, totals[0], np.nan))
    # A resample without any weight could be anything, so it counts against both ends.
    ranked, tail = np.sort(values[np.isfinite(values)]), int((1 - level) / 2 * RESAMPLES)
    if (tail := tail - (RESAMPLES - len(ranked))) < 0:
        return NO_INTERVAL
    return float(ranked[tail]), float(ranked[-1 - tail])


@lru_cache(maxsize=1)
def _resamples(bundles: int) -> Floats:
    """How often each resample draws each bundle. The dealing is random, so one table serves."""
    draws = stream(bundles).integers(bundles, size=(bundles, RESAMPLES))
    cells = (draws * RESAMPLES + np.arange(RESAMPLES)).ravel()
    return np.bincount(cells, minlength=len(cells)).reshape(bundles, RESAMPLES).astype(float)


def tuned_settings(given: Estimator, tuned: Estimator) -> dict[str, dict[str, float]]:
    """What tuning filled in, under the estimator's name; or nothing."""
    names = [f.name for f in fields(given) if getattr(given, f.name) is None]
    filled = {name: value for name in names if isinstance(value := getattr(tuned, name), float)}
    return {given.name: filled} if filled else {}


def table_of(estimates: dict[str, Estimate], *, with_intervals: bool) -> pd.DataFrame:
    columns = ESTIMATE_COLUMNS if with_intervals else ESTIMATE_COLUMNS[:2]
    numbers = np.array([(e.value, e.std_error, *e.interval) for e in estimates.values()])
    return pd.DataFrame(numbers[:, : len(columns)], labels(estimates, "estimator"), labels(columns))


def labels(texts: Iterable[str], name: str | None = None) -> "pd.Index[str]":
    """pandas takes as long to make an index of text as we take to weigh ten thousand rows."""
    return _index(tuple(texts)).copy(name)


@lru_cache
def _index(texts: tuple[str, ...]) -> "pd.Index[str]":
    return pd.Index(texts)

"""Nearest-neighbour matching, with the standard errors of Abadie and Imbens (2006, 2011)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import logit

from banditlab.core.arrays import Bools, Floats, Ints, chunks
from banditlab.core.errors import InputError
from banditlab.core.linear_models import fit_linear
from banditlab.core.parallel import stream
from banditlab.core.regression import independent
from banditlab.core.settings import Positive, Range
from banditlab.effects.base import EffectEstimator
from banditlab.effects.comparison import Comparison
from banditlab.effects.inference import Spread, effective_dof, spread_of
from banditlab.effects.least_squares import orthonormal
from banditlab.effects.results import Estimate
from banditlab.effects.strata import cells_of, left_out

TIE = 1e-14  # squared distances that differ by less are equal
MOST_TREE_COLUMNS = 7  # past this, a tree is slower than comparing all pairs in blocks
LEAF_ROWS = 24
MOST_PAIRS = 4e10


class Matches(NamedTuple):
    """Equal points are held once, so that ties among a million rows cost nothing."""

    shares: Any  # distinct seekers x distinct candidates: the weight of each such candidate row
    seekers: Ints  # each seeking row's distinct point
    candidates: Ints

    def mean(self, values: Floats) -> Floats:
        """For each seeker, the mean of its matches' values."""
        totals = np.bincount(self.candidates, values, self.shares.shape[1])
        return np.asarray(self.shares @ totals)[self.seekers]

    def uses(self, counted: Any, power: int = 1) -> Floats:
        """For each candidate, the total weight that the `counted` seekers give it."""
        seekers = np.bincount(self.seekers, counted, self.shares.shape[0])
        return np.asarray(self.shares.power(power).T @ seekers)[self.candidates]


def _distinct(points: Floats) -> tuple[Floats, Ints]:
    if np.diff(np.sort(points[:, 0])).all():
        return np.ascontiguousarray(points), np.arange(len(points))
    codes = cells_of(pd.DataFrame(points))
    distinct = np.empty((codes.max() + 1, points.shape[1]))
    distinct[codes] = points
    return distinct, codes


def _searcher(points: Floats, seekers: int) -> Callable[[Floats, int], Any]:
    """Given some seekers and a count, the distances and the places of their nearest points."""
    if points.shape[1] <= MOST_TREE_COLUMNS:
        from scipy.spatial import KDTree

        tree = KDTree(points, LEAF_ROWS)

        def search(some: Floats, count: int) -> Any:
            # Nearby seekers visit the same leaves, which are then still in the cache.
            order = KDTree(some, 4 * LEAF_ROWS, balanced_tree=False).indices
            found: Any = tree.query(some[order], range(1, count + 1))
            back = np.argsort(order)
            return [part[back] for part in found]

        return search
    if seekers * len(points) > MOST_PAIRS:
        raise InputError(
            f"Matching {seekers:,} rows to {len(points):,} on {points.shape[1]} columns would take "
            "too long. Give estimators.matching.distance=propensity, or use aipw."
        )
    from sklearn.neighbors import NearestNeighbors

    return partial(NearestNeighbors(algorithm="brute").fit(points).kneighbors)


def nearest(seekers: Floats, candidates: Floats, count: int, caliper: float) -> Matches:
    """Each seeker's `count` nearest candidates within the caliper, and all that tie with them."""
    (seekers, of_seeker), (points, of_candidate) = _distinct(seekers), _distinct(candidates)
    sizes, search = np.bincount(of_candidate), _searcher(points, len(seekers))
    waiting, asked, entries = np.arange(len(seekers)), count + 2, []
    while len(waiting):
        asked, unfinished = min(asked, len(points)), []
        for part in chunks(len(waiting), asked * points.shape[1]):
            own = waiting[part]
            _, near = search(seekers[own], asked)
            squares = np.sum((points[near] - seekers[own, None]) ** 2, axis=2)
            last = np.minimum(np.sum(sizes[near].cumsum(axis=1) < count, axis=1), asked - 1)
            limit = np.minimum(squares[np.arange(len(own)), last], caliper**2)
            taken = squares <= limit[:, None] * (1 + 1e-12) + TIE
            more_may_tie = taken[:, -1] & (asked < len(points))
            unfinished.append(own[more_may_tie])
            row, place = np.nonzero(taken & ~more_may_tie[:, None])
            entries.append(
                (1 / np.sum(sizes[near] * taken, axis=1)[row], own[row], near[row, place])
            )
        waiting, asked = np.concatenate(unfinished), 4 * asked
    weight, row, column = map(np.concatenate, zip(*entries, strict=True))
    shares = csr_array((weight, (row, column)), shape=(len(seekers), len(points)))
    return Matches(shares, of_seeker, of_candidate)


def paired_off(seekers: Floats, candidates: Floats, caliper: float, seed: int) -> Matches:
    """One to one, the closest pairs first."""
    rng = stream(seed, 2)  # a nudge breaks ties, or equal rows would all want the same partner
    seekers, candidates = (p + 1e-6 * rng.random(p.shape) for p in (seekers, candidates))
    partner, free = np.full(len(seekers), -1), np.ones(len(candidates), bool)
    waiting = np.arange(len(seekers))
    while len(waiting) and len(pool := np.flatnonzero(free)):
        search = _searcher(candidates[pool], len(waiting))
        distances, near = search(seekers[waiting], min(len(pool), 32))
        close = distances <= caliper + 1e-5
        order = np.argsort(distances[close])
        pairs = waiting[np.nonzero(close)[0][order]].tolist(), pool[near[close][order]].tolist()
        for seeker, candidate in zip(*pairs, strict=True):
            if partner[seeker] < 0 and free[candidate]:
                partner[seeker], free[candidate] = candidate, False
        waiting = waiting[(partner[waiting] < 0) & close[:, -1]]
    found = np.flatnonzero(partner >= 0)
    shape = len(seekers), len(candidates)
    shares = csr_array((np.ones(len(found)), (found, partner[found])), shape=shape)
    return Matches(shares, np.arange(shape[0]), np.arange(shape[1]))


@dataclass(frozen=True)
class Matching(EffectEstimator):
    """Each row's missing outcome is that of its nearest rows under the other action."""

    distance: Literal["mahalanobis", "scaled", "propensity", "exact"] = "mahalanobis"
    neighbours: Annotated[int, Range(1, 100)] = 1
    caliper: Positive | None = None  # in standard deviations
    replacement: bool = True
    bias_correction: bool = True
    errors: Literal["robust", "classical"] = "robust"  # classical: all rows are equally noisy

    def estimate(self, comparison: Comparison) -> Estimate:
        sample, points = comparison.sample, self._points(comparison)
        wanted, sides = comparison.population, {1: comparison.treated, -1: comparison.untreated}
        if not self.replacement and not (comparison.on_treated and self.neighbours == 1):
            raise InputError(
                "Matching without replacement needs estimand=treated and neighbours=1."
            )
        searches, population = {}, wanted.copy()
        for sign, side in sides.items():
            if len(seeking := np.flatnonzero(wanted & ~side)):
                matches = self._match(points[seeking], points[side], comparison.options.seed)
                population[seeking] &= matches.mean(np.ones(side.sum())) > 0
                searches[sign] = seeking, matches
        warnings = left_out(self.name, wanted, population, "has no match")

        effects, scatter, uses, squares, residual = np.zeros((5, len(sample)))
        for sign, side in sides.items():
            filled, own = sample.outcome.copy(), sample.outcome[side]
            if sign in searches:
                seeking, matches = searches[sign]
                uses[side] = matches.uses(population[seeking])
                squares[side] = matches.uses(population[seeking], 2)
                trend = self._trend(comparison, side, uses[side])
                own = own - trend[side]
                filled[seeking] = trend[seeking] + (mean := matches.mean(own))
                scatter[seeking] += matches.mean(own**2) - mean**2
            if self.errors == "robust":
                residual[side] = _local_residuals(points[side], own)
            effects += sign * filled
        size = int(population.sum())
        value = effects[population].mean()
        gaps = population * (effects - value)
        noise = residual**2
        if self.errors == "classical":
            noise = np.full(len(sample), (gaps @ gaps + scatter @ population) / (2 * size))
        reuse = uses**2 + 2 * uses * population - squares
        weights = (comparison.treated * 1.0 - comparison.untreated) * (population + uses) / size
        spread = Spread(math.sqrt(gaps @ gaps + reuse @ noise) / size, effective_dof(weights))
        if sample.clusters is not None:
            spread = _clustered(comparison, weights, population / size, spread)
        estimand = comparison.estimand(population)
        return comparison.conclude(value, spread, estimand, warnings=warnings)

    def _points(self, comparison: Comparison) -> Floats:
        features = comparison.sample.features
        if self.distance == "exact" or not len(kept := independent(features)):
            return cells_of(comparison.sample.covariates)[:, None].astype(float)
        if self.distance == "mahalanobis":
            centred = features[:, kept] - features[:, kept].mean(axis=0)
            distinct, codes = _distinct(centred)  # so that equal rows stay exactly equal
            rotation = centred.T @ orthonormal(centred) / math.sqrt(len(centred))
            return np.asarray(distinct @ np.linalg.inv(rotation).T)[codes]
        if self.distance == "propensity":
            features = logit(comparison.chance)[:, None]
        spread = features.std(axis=0)
        return np.asarray(features / np.where(spread > 0, spread, 1))

    def _match(self, seekers: Floats, candidates: Floats, seed: int) -> Matches:
        caliper = 0.0 if self.distance == "exact" else self.caliper or math.inf
        if self.replacement:
            return nearest(seekers, candidates, self.neighbours, caliper)
        return paired_off(seekers, candidates, caliper, seed)

    def _trend(self, comparison: Comparison, side: Bools, uses: Floats) -> Floats:
        """A model of one action's outcome, to bridge what distance remains between matches."""
        sample = comparison.sample
        if not self.bias_correction or self.distance == "exact":
            return np.zeros(len(sample))
        if comparison.options.outcome_model != "linear":
            return comparison.problem.predicted[:, int(sample.treatment[side.argmax()])]
        design, root = np.column_stack([np.ones(len(sample)), sample.features]), np.sqrt(uses)
        fitted = np.linalg.lstsq(design[side] * root[:, None], sample.outcome[side] * root)[0]
        return np.asarray(design @ fitted)


def _local_residuals(points: Floats, outcome: Floats) -> Floats:
    """Each outcome against its nearest others', scaled to have the variance of its noise."""
    matches = nearest(points, points, 3, math.inf)
    size = 1 / matches.shares.max(axis=1).toarray().ravel()[matches.seekers]
    return np.asarray((outcome - matches.mean(outcome)) * np.sqrt(size / np.maximum(size - 1, 1)))


def _clustered(comparison: Comparison, weights: Floats, share: Floats, least: Spread) -> Spread:
    """A matching estimate is a weighted sum of outcomes, so its error is one of residuals."""
    sample = comparison.sample
    if_treated, if_not = (
        fit_linear(sample.features[side], sample.outcome[side], False)(sample.features)
        for side in (comparison.treated, comparison.untreated)
    )
    residual = sample.outcome - np.where(comparison.treated, if_treated, if_not)
    effects = if_treated - if_not
    influence = weights * residual + share * (effects - share @ effects)
    spread = spread_of(influence, weights, sample.clusters)
    return Spread(max(spread.std_error, least.std_error), spread.dof)

"""Multinomial and nested logit: the likelihood, its maximum, and what the fit predicts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError
from banditlab.core.linear_models import rows_of
from banditlab.core.regression import sums_by
from banditlab.effects.reading import find_label

WIDEST_RANGE = 500
MOST_STEPS = 40


def _log_sums(values: Floats, groups: Ints, count: int) -> Floats:
    if np.ptp(values) < WIDEST_RANGE:  # then one shift keeps every group from underflow
        top, shifted = values.max(), values - values.max()
    else:
        top = np.full(count, values.min())
        np.maximum.at(top, groups, values)
        shifted = values - top[groups]
    totals = np.bincount(groups, np.exp(shifted), count)
    return np.asarray(top + np.log(np.maximum(totals, 1e-300)))


class Solved(NamedTuple):
    utility: Floats  # by row, on the nest's scale
    inclusive: Floats  # by branch
    within: Floats  # by row: the log chance within its branch
    between: Floats  # by branch: its log chance
    best: Floats  # by occasion: the expected best utility


@dataclass(frozen=True)
class Menus:
    """One row for each item on offer on each occasion. A branch is one occasion's nest."""

    occasions: Ints
    items: Ints
    columns: Floats
    nest_of_item: Ints
    parameter_of_nest: Ints  # among the nesting parameters; -1 for a nest whose own is 1
    scaled: bool

    @cached_property
    def branches(self) -> tuple[Ints, Ints, Ints]:
        """Each row's branch, and each branch's occasion and nesting parameter."""
        nests = len(self.parameter_of_nest)
        codes, keys = pd.factorize(self.occasions * nests + self.nest_of_item[self.items])
        return codes, keys // nests, self.parameter_of_nest[keys % nests]

    def _nesting(self, parameters: Floats) -> Floats:
        return np.append(parameters[self.columns.shape[1] :], 1.0)[self.branches[2]]

    def solve(self, parameters: Floats) -> Solved:
        (branch, occasion, _), nesting = self.branches, self._nesting(parameters)
        utility = self.columns @ parameters[: self.columns.shape[1]]
        utility = utility / nesting[branch] if self.scaled else utility
        inclusive = _log_sums(utility, branch, len(occasion))
        best = _log_sums(nesting * inclusive, occasion, int(occasion.max()) + 1)
        between = nesting * inclusive - best[occasion]
        return Solved(utility, inclusive, utility - inclusive[branch], between, best)

    def chances(self, solved: Solved) -> Floats:
        return np.asarray(np.exp(solved.within + solved.between[self.branches[0]]))

    def likelihood(
        self, parameters: Floats, chosen: Floats, by: Ints | None = None
    ) -> tuple[float, Floats]:
        """Its logarithm and its gradient; or with `by`, a code a row, each code's gradient."""
        branch, _, which = self.branches
        solved, nesting = self.solve(parameters), self._nesting(parameters)
        picked, share, within = (
            np.bincount(branch, chosen),
            np.exp(solved.between),
            np.exp(solved.within),
        )
        slope = chosen + within * ((nesting - 1) * picked - nesting * share)[branch]
        on_nesting = within * ((picked - share) * solved.inclusive)[branch]
        if self.scaled:
            slope /= nesting[branch]
            on_nesting -= slope * solved.utility
        marks = which[branch, None] == np.arange(len(parameters) - self.columns.shape[1])
        total = float(chosen @ solved.within + picked @ solved.between)
        if by is None:
            return total, np.append(slope @ self.columns, on_nesting @ marks)
        return total, sums_by(
            by, np.hstack([self.columns * slope[:, None], marks * on_nesting[:, None]])
        )

    def only(self, rows: Bools) -> Self:
        return replace(
            self, occasions=self.occasions[rows], items=self.items[rows], columns=self.columns[rows]
        )


def slopes_of(function: Any, point: Floats, steps: Floats) -> Floats:
    """Central differences: one row for each of the point's coordinates."""
    shifts = zip(np.diag(steps), steps, strict=True)
    return np.array([(function(point + d) - function(point - d)) / (2 * h) for d, h in shifts])


def maximise(menus: Menus, chosen: Floats) -> tuple[Floats, Floats]:
    """The parameters, and the inverse of the information."""
    count, nests = menus.columns.shape[1], int(menus.parameter_of_nest.max()) + 1
    plain, covariance = _maximise_plain(menus, chosen)
    if not nests:
        return plain, covariance
    from scipy.optimize import minimize

    # In units of the plain logit's errors the likelihood is nearly round, and takes few steps.
    axes = block_diag(np.linalg.cholesky(covariance * chosen.sum()), np.eye(nests))

    def loss(point: Floats) -> tuple[float, Floats]:
        total, slope = menus.likelihood(axes @ point, chosen)
        return -total / chosen.sum(), -slope @ axes / chosen.sum()

    bounds: Any = [(None, None)] * count + [(0.01, 10)] * nests
    start = np.linalg.solve(axes, np.append(plain, np.ones(nests)))
    point = minimize(loss, start, jac=True, bounds=bounds, options={"gtol": 1e-7, "ftol": 1e-14}).x
    for _ in range(8):  # Newton's method settles the last digits, if there is a maximum
        curvature = slopes_of(lambda at: loss(at)[1], point, np.full(len(point), 1e-5))
        if np.linalg.eigvalsh(curvature).min() < 1e-8:
            break
        point = point - (step := np.linalg.solve(curvature, loss(point)[1]))
        if np.abs(step).max() < 1e-5 and np.all(point[count:] > 0):
            return axes @ point, axes @ np.linalg.inv(curvature) @ axes.T / chosen.sum()
    raise _no_best_fit()


def _maximise_plain(menus: Menus, chosen: Floats) -> tuple[Floats, Floats]:
    """Newton's method, on the logit without nests."""
    occasions, count = menus.occasions, int(menus.occasions.max()) + 1
    picks, others = np.empty(count, np.intp), np.flatnonzero(chosen == 0)
    picks[occasions.compress(chosen == 1)] = np.flatnonzero(chosen == 1)
    occasions = occasions.take(others)
    columns = rows_of(menus.columns, others) - rows_of(menus.columns, picks.take(occasions))
    units = 1 / np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(chosen))
    columns *= units  # each is its lead over the chosen item, whose utility is then zero
    step: Floats = np.zeros(len(units))
    point: Any = step.copy()
    best = np.inf
    for _ in range(MOST_STEPS):
        odds = np.exp(np.minimum(columns @ (point + step), WIDEST_RANGE))
        totals = 1 + np.bincount(occasions, odds, count)
        if (loss := np.log(totals).mean()) > best + 1e-12:
            step /= 2
            continue
        point, best = point + step, loss
        weighted = columns * (odds / totals.take(occasions))[:, None]
        means = sums_by(occasions, weighted)
        curvature = (weighted.T @ columns - means.T @ means) / count
        if np.linalg.eigvalsh(curvature).min() < 1e-8:
            break
        step = -np.linalg.solve(curvature, means.sum(axis=0) / count)
        if np.abs(step).max() < 1e-7:
            return (point + step) * units, np.linalg.inv(curvature) * np.outer(units, units) / count
    raise _no_best_fit()


def _no_best_fit() -> InputError:
    return InputError(
        "The choice model has no best fit: a covariate predicts the choices perfectly, or the data "
        "cannot tell the nests' parameters. Use fewer covariates, or other nests."
    )


@dataclass(frozen=True, repr=False)
class ChoiceModel:
    """A fitted model, with the occasions that it was fitted on."""

    menus: Menus
    items: list[str]
    names: list[str]  # of the parameters
    parameters: Floats
    covariance: Floats
    price: int | None  # its place among the columns

    @property
    def coefficients(self) -> pd.DataFrame:
        table = {"value": self.parameters, "std_error": np.sqrt(np.diag(self.covariance))}
        return pd.DataFrame(table, pd.Index(self.names, name="term"))

    def changed(self, price_change: float = 0.0, items: Any = (), remove: Any = ()) -> Menus:
        menus = self.menus
        if price_change:
            if self.price is None:
                raise InputError("A change of price needs the column of prices, as price=.")
            columns, own = menus.columns.copy(), self._rows(items or self.items, "items")
            columns[own, self.price] *= 1 + price_change
            menus = replace(menus, columns=columns)
        menus = menus.only(~self._rows(remove, "remove"))
        if len(np.unique(menus.occasions)) <= self.menus.occasions.max():
            raise InputError("remove= leaves some occasions with nothing to choose.")
        return menus

    def _rows(self, items: Any, key: str) -> Bools:
        items = [items] if isinstance(items, str | int) else items
        return np.isin(self.menus.items, [find_label(item, self.items, key) for item in items])

    def _outcomes(self, menus: Menus, parameters: Floats) -> Floats:
        solved = menus.solve(parameters)
        chances = menus.chances(solved) / len(solved.best)
        shares = np.bincount(menus.items, chances, len(self.items))
        if self.price is None:
            return shares.astype(float)
        surplus = solved.best.mean() / -parameters[self.price]
        return np.append(shares, [chances @ menus.columns[:, self.price], surplus])

    def counterfactual(
        self, price_change: float = 0.0, items: Any = (), remove: Any = ()
    ) -> pd.DataFrame:
        """Shares, and revenue and consumer surplus an occasion, before and after a change.

        `price_change=0.1` raises the price of `items`, by default all, by a tenth.
        """
        after = self.changed(price_change, items, remove)

        def change(parameters: Floats) -> Floats:
            return self._outcomes(after, parameters) - self._outcomes(self.menus, parameters)

        slopes = slopes_of(change, self.parameters, 1e-4 * np.sqrt(np.diag(self.covariance)))
        before = self._outcomes(self.menus, self.parameters)
        names = [*(f"share of {item}" for item in self.items), "revenue", "consumer surplus"]
        table = pd.DataFrame(
            {
                "before": before,
                "after": before + change(self.parameters),
                "value": change(self.parameters),
                "std_error": np.sqrt(np.einsum("ik,ij,jk->k", slopes, self.covariance, slopes)),
            },
            pd.Index(names[: len(before)], name="measure"),
        )
        if self.price is not None:
            # Only changes in surplus have a meaning, and only if buyers mind a higher price.
            table.iloc[-1, : 2 if self.menus.scaled and self.parameters[self.price] < 0 else 4] = (
                np.nan
            )
        return table

"""Least squares for a few coefficients of interest, with robust and clustered errors."""

from functools import cached_property
from typing import Literal

import numpy as np

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError
from banditlab.core.regression import COLLINEAR, independent, sums_by
from banditlab.effects.inference import Spread, too_few_clusters

Errors = Literal["classical", "HC0", "HC1", "HC2", "HC3"]
WELL_CONDITIONED = 1e3
MOST_CLUSTER_CELLS = 2e7  # clusters x columns², past which leverage is taken row by row


def orthonormal(columns: Floats) -> Floats:
    """A basis for independent columns. A second pass mends the first one's rounding."""
    for _ in range(2 if columns.shape[1] else 0):
        gram = columns.T @ columns
        columns = np.dot(np.linalg.inv(np.linalg.cholesky(gram)), columns.T).T
        if (
            np.linalg.cond(gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))))
            < WELL_CONDITIONED
        ):
            break
    return columns


def span(controls: Floats) -> Floats:
    """An orthonormal basis for a constant and `controls`, which may be collinear."""
    kept = controls.T[independent(controls)]
    kept -= kept.mean(axis=1, keepdims=True)
    return np.vstack([np.full(len(controls), len(controls) ** -0.5), orthonormal(kept.T).T]).T


def residual_of(values: Floats, basis: Floats) -> Floats:
    return np.asarray(values - np.dot(values.T @ basis, basis.T).T)


def is_explained(residual: Floats, values: Floats) -> bool:
    return bool(residual @ residual <= COLLINEAR * len(values) * values.var() or not np.ptp(values))


class LeastSquares:
    """A regression on `focus`, a constant and `controls`, ready for any outcome.

    With clusters, HC0 to HC3 are their clustered counterparts. HC2 and HC3 take the degrees of
    freedom of Bell and McCaffrey (2002), which keep intervals honest with few clusters.
    """

    def __init__(
        self, focus: Floats, controls: Floats, clusters: Ints | None, errors: Errors = "HC2"
    ) -> None:
        focus = focus.reshape(len(focus), -1)
        self.controls, self.errors = span(controls), errors
        self.clusters = None if clusters is None else np.unique(clusters, return_inverse=True)[1]
        self.partial = residual_of(focus, self.controls)
        self.residual_dof = len(focus) - self.controls.shape[1] - focus.shape[1]
        if self.residual_dof < 1:
            raise InputError(
                f"{len(focus):,} rows are too few for a regression on {controls.shape[1]:,} "
                "columns. Name fewer covariates, or use estimators=[double_selection]."
            )
        if any(map(is_explained, self.partial.T, focus.T)):
            raise InputError(
                "The treatment is an exact combination of the covariates, so its effect cannot be "
                "told from theirs. Take out the covariate that repeats it."
            )
        self.bread = np.linalg.inv(self.partial.T @ self.partial)
        self.weights = np.dot(
            self.bread, self.partial.T
        ).T  # the coefficients are weights.T @ outcome
        self.units = len(focus) if self.clusters is None else int(self.clusters.max()) + 1
        if self.units < 3:
            raise too_few_clusters()

    def fit(self, outcome: Floats) -> tuple[Floats, Floats]:
        """The coefficients of `focus`, and the residuals."""
        coefficients = self.weights.T @ outcome
        return coefficients, residual_of(outcome, self.controls) - self.partial.dot(coefficients)

    def covariance(self, *residuals: Floats) -> Floats:
        """Of the coefficients for several outcomes, one outcome after another."""
        if self.errors == "classical":
            stacked = np.column_stack(residuals)
            return np.asarray(np.kron(stacked.T @ stacked / self.residual_dof, self.bread), float)
        parts = [sums_by(self.clusters, self._adjusted * r[:, None]) for r in residuals]
        return np.block([[first.T @ second for second in parts] for first in parts])

    def spread(self, residual: Floats) -> Spread:
        """Of the first coefficient."""
        return Spread(float(np.sqrt(self.covariance(residual)[0, 0])), self.dof(0))

    def dof(self, column: int) -> float:
        if self.errors not in ("HC2", "HC3"):
            plain = self.clusters is None or self.errors == "classical"
            return self.residual_dof if plain else self.units - 1
        weights = self._adjusted[:, column] / np.abs(self._adjusted[:, column]).max()
        own = sums_by(self.clusters, weights**2)
        shared = sums_by(self.clusters, self._basis * weights[:, None])
        lost = np.einsum("ij,ij->i", shared, shared)
        square = own @ own - 2 * own @ lost + np.sum((shared.T @ shared) ** 2)
        return float(np.clip((own.sum() - lost.sum()) ** 2 / square, 1, self.units - 1))

    @cached_property
    def _basis(self) -> Floats:
        return np.vstack([self.controls.T, orthonormal(self.partial).T]).T

    @cached_property
    def _adjusted(self) -> Floats:
        """The weights, enlarged to make up for residuals being smaller than errors."""
        rows, units = len(self.weights), self.units
        if self.errors in ("HC0", "HC1"):
            factor = units / (units - 1) * (rows - 1) / self.residual_dof
            return np.asarray(self.weights * (factor**0.5 if self.errors == "HC1" else 1))
        power, basis = -0.5 if self.errors == "HC2" else -1.0, self._basis
        if self.clusters is None or units * basis.shape[1] ** 2 > MOST_CLUSTER_CELLS:
            slack = 1 - np.einsum("ij,ij->i", basis, basis)
            return np.asarray(self.weights * _raised(slack, power)[:, None])
        grams = np.stack([sums_by(self.clusters, basis * c[:, None]) for c in basis.T], axis=1)
        leverage, axes = np.linalg.eigh(grams)
        along = axes.transpose(0, 2, 1) @ (basis.T @ self.weights)
        unseen = np.sum(along**2 * (leverage > 1 - 1e-8)[:, :, None], axis=(0, 1))
        if np.any(unseen > 0.5 * np.diag(self.bread)):
            raise too_few_clusters()
        loadings = axes @ (_raised(1 - leverage, power)[:, :, None] * along)
        columns = [np.einsum("ij,ji->i", basis, each[:, self.clusters]) for each in loadings.T]
        return np.column_stack(columns)


def _raised(slack: Floats, power: float) -> Floats:
    return np.where(slack > 1e-8, np.maximum(slack, 1e-8) ** power, 0.0)

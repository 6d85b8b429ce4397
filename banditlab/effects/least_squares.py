"""Least squares for a few coefficients of interest, with robust and clustered errors."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.linalg import blas, lapack

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.core.errors import InputError
from banditlab.core.regression import CACHED_WIDTH, COLLINEAR, Moments, sums_by
from banditlab.effects.inference import Spread, too_few_clusters

Errors = Literal["classical", "HC0", "HC1", "HC2", "HC3"]
WELL_CONDITIONED = 1e3
MOST_CLUSTER_CELLS = 2e7  # clusters x columns², past which leverage is taken row by row


def _orthonormalise(columns: Floats, gram: Floats) -> None:
    """In place, for independent columns stored one after another."""
    for _ in range(2 if columns.size else 0):  # a second pass mends the first one's rounding
        inverse = lapack.dtrtri(np.linalg.cholesky(gram), lower=True)[0]
        blas.dtrmm(1.0, inverse, columns, side=1, lower=1, trans_a=1, overwrite_b=1)
        sizes = np.linalg.eigvalsh(gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))))
        if sizes[-1] < WELL_CONDITIONED * sizes[0]:
            return
        gram = columns.T @ columns


def orthonormal(columns: Floats) -> Floats:
    """A basis for independent columns."""
    basis = np.array(columns, float, order="F")
    _orthonormalise(basis, basis.T @ basis)
    return basis


def span(controls: Floats, spare: int = 0) -> Floats:
    """An orthonormal basis for a constant and `controls`, which may be collinear.

    `spare` more columns follow it, unfilled.
    """
    moments = Moments.of(controls)
    kept = moments.independent()
    basis = np.empty((len(controls), 1 + len(kept) + spare), order="F")
    basis[:, 0] = len(controls) ** -0.5
    for into, at in zip(basis.T[1:], kept, strict=False):
        np.subtract(controls[:, at], moments.means[at], out=into)
    _orthonormalise(basis[:, 1 : 1 + len(kept)], moments.take(kept).gram)
    return basis


def _mixed(columns: Floats, mixes: Any) -> Floats:
    """`columns @ mixes.T`, stored column by column. A matrix product is slow on a single column."""
    return np.asarray(mixes * columns[:, 0] if columns.shape[1] == 1 else mixes @ columns.T).T


def residual_of(values: Floats, basis: Floats) -> Floats:
    fitted = _mixed(basis, values.T @ basis)
    return np.asarray(np.subtract(values, fitted, out=fitted))


def is_explained(residual: Floats, values: Floats) -> bool:
    if (left := residual @ residual) > COLLINEAR * (values @ values) > 0:
        return False
    return bool(left <= COLLINEAR * len(values) * values.var() or not np.ptp(values))


class LeastSquares:
    """A regression on `focus`, a constant and `controls`, ready for any outcome.

    With clusters, HC0 to HC3 are their clustered counterparts. HC2 and HC3 take the degrees of
    freedom of Bell and McCaffrey (2002), which keep intervals honest with few clusters.
    """

    def __init__(
        self, focus: Floats, controls: Floats, clusters: Ints | None, errors: Errors = "HC2"
    ) -> None:
        focus = focus.reshape(len(focus), -1)
        self._basis, self.errors = span(controls, spare=focus.shape[1]), errors
        self.controls = self._basis[:, : -focus.shape[1]]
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
        self.bread = np.linalg.inv(gram := self.partial.T @ self.partial)
        self.weights = _mixed(self.partial, self.bread)  # on the outcomes, by coefficient
        self._basis[:, -focus.shape[1] :] = self.partial
        _orthonormalise(self._basis[:, -focus.shape[1] :], gram)
        self.units = len(focus) if self.clusters is None else int(self.clusters.max()) + 1
        if self.units < 3:
            raise too_few_clusters()

    def fit(self, outcome: Floats) -> tuple[Floats, Floats]:
        """The coefficients of `focus`, and the residuals."""
        return self.weights.T @ outcome, residual_of(outcome, self._basis)

    def covariance(self, *residuals: Floats) -> Floats:
        """Of the coefficients for several outcomes, one outcome after another."""
        if self.errors == "classical":
            stacked = np.column_stack(residuals)
            return np.asarray(np.kron(stacked.T @ stacked / self.residual_dof, self.bread), float)
        return np.asarray(sum(sums.T @ sums for sums in self._sums(self._adjusted, residuals)))

    def _sums(self, columns: Floats, factors: Sequence[Floats]) -> Iterator[Floats]:
        """Each cluster's total of the columns times each factor, some clusters at a time."""
        pieces = chunks(len(columns), CACHED_WIDTH) if self.clusters is None else [slice(None)]
        for rows in pieces:
            parts = [sums_by(self.clusters, (columns[rows].T * f[rows]).T) for f in factors]
            yield np.hstack(parts) if len(parts) > 1 else parts[0]

    def spread(self, residual: Floats) -> Spread:
        """Of the first coefficient."""
        return Spread(float(np.sqrt(self.covariance(residual)[0, 0])), self.dof(0))

    def dof(self, column: int) -> float:
        if self.errors not in ("HC2", "HC3"):
            plain = self.clusters is None or self.errors == "classical"
            return self.residual_dof if plain else self.units - 1
        weights = self._adjusted[:, column] / np.abs(self._adjusted[:, column]).max()
        own = sums_by(self.clusters, weights**2)
        gram, losses = np.zeros(()), []
        for shared in self._sums(self._basis, [weights]):
            gram = gram + shared.T @ shared
            losses.append(np.einsum("ij,ij->i", shared, shared))
        lost = np.concatenate(losses)
        square = own @ own - 2 * own @ lost + np.sum(gram**2)
        return float(np.clip((own.sum() - lost.sum()) ** 2 / square, 1, self.units - 1))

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
    inverse = (slack > 1e-8) / np.maximum(slack, 1e-8)
    return np.asarray(inverse**-power)

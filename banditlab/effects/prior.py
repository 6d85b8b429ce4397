"""A Bayesian test whose prior is learned from past experiments (after Deng 2015).

An effect is zero with some chance, and otherwise normal around zero with some spread. Both are
given a posterior on a grid, so that a short history leaves them uncertain and not just wrong.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, softmax

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, counted, listed
from banditlab.effects.results import ALARM, Check
from banditlab.logs import read_table

LEAST_EXPERIMENTS = 10
CHANCES = (np.arange(40) + 0.5) / 40
SPREADS = 50


def _log_density(value: Any, variance: Any) -> Any:
    return -0.5 * (value**2 / variance + np.log(variance))


@dataclass(frozen=True)
class Prior:
    """What past experiments say about the size of effects. `Prior.read` makes one."""

    experiments: int
    spreads: Floats
    weights: Floats  # spreads x CHANCES of no effect

    @classmethod
    def learn(cls, effects: Floats, std_errors: Floats) -> Self:
        """From the estimates of all past experiments, the failures included."""
        effects, std_errors = np.asarray(effects, float), np.asarray(std_errors, float)
        if len(effects) < LEAST_EXPERIMENTS:
            raise InputError(
                f"A prior cannot be learned from {counted(len(effects), 'past experiment')}; "
                f"it takes at least {LEAST_EXPERIMENTS}."
            )
        # Effects far below the noise cannot be told from none, so they count as none.
        least = 0.5 * float(np.quantile(std_errors, 0.25))
        spreads = np.geomspace(least, 2 * max(np.abs(effects).max(), 2 * least), SPREADS)
        if_none, fits = _log_density(effects, std_errors**2)[:, None] + np.log(CHANCES), []
        for spread in spreads:
            if_real = _log_density(effects, std_errors**2 + spread**2)[:, None] + np.log1p(-CHANCES)
            fits.append(np.logaddexp(if_none, if_real).sum(axis=0))
        # Beforehand all spreads are equally likely, and doing nothing likelier than not. Otherwise
        # a short history is read as many tiny real effects, and the chances come out too high.
        return cls(len(effects), spreads, softmax(fits + np.log(np.outer(spreads, CHANCES))))

    @classmethod
    def read(cls, source: Any) -> Self:
        """From a table with the columns `effect` (or `value`) and `std_error`."""
        table = read_table(source)
        effect, error = table.find("effect") or table.find("value"), table.find("std_error")
        if effect is None or error is None:
            raise InputError(
                f"past_experiments needs the columns effect and std_error; it has "
                f"{listed(table.names)}."
            )
        effects, errors = table.numbers([effect, error]).T
        table.refuse(lambda rows: errors[rows] <= 0, f"Column {error!r} is not above 0")
        return cls.learn(effects, errors)

    @property
    def chance_of_no_effect(self) -> float:
        return float(self.weights.sum(axis=0) @ CHANCES)

    @property
    def spread(self) -> float:
        """The standard deviation of the effects that are real."""
        real = self.weights @ (1 - CHANCES)
        return float(np.sqrt(real @ self.spreads**2 / real.sum()))

    def _mixture(self, std_error: float) -> tuple[Floats, Floats]:
        """The chances and the variances of an estimate: with no effect, then with each spread."""
        chances = np.append(self.chance_of_no_effect, self.weights @ (1 - CHANCES))
        return chances, std_error**2 + np.append(0.0, self.spreads**2)

    def check(self, value: float, std_error: float) -> Check:
        """Whether past experiments leave room for an estimate as large as this."""
        chances, totals = self._mixture(std_error)
        p = 2 * float(chances @ ndtr(-abs(value) / np.sqrt(totals)))
        finding = f"Past experiments give an estimate this large a chance of {p:.2g}."
        if p < ALARM:
            finding += " They may be on another scale, so the Bayesian test shrinks it too far."
        return Check("past_experiments", p >= ALARM, finding)

    def posterior(self, value: float, std_error: float, level: float = 0.95) -> dict[str, Any]:
        from scipy.optimize import brentq

        if not std_error > 0:
            raise InputError("The Bayesian test needs an estimate with a standard error above 0.")
        before, totals = self._mixture(std_error)
        after = softmax(np.log(before + 1e-300) + _log_density(value, totals))
        none, real, kept = after[0], after[1:], self.spreads**2 / totals[1:]
        means, deviations = kept * value, np.sqrt(kept) * std_error

        def below(point: float) -> float:
            return float(real @ ndtr((point - means) / deviations))

        def quantile(share: float) -> float:
            if below(0) <= share <= below(0) + none:
                return 0.0
            far, wanted = abs(value) + 10 * std_error, share - none * (share > below(0))
            return float(brentq(lambda x: below(x) - wanted, -far, far, xtol=1e-9 * std_error))

        return {
            "chance_real": float(1 - none),
            "chance_positive": float(max(1 - none - below(0), 0)),
            "value": float(real @ means),
            "interval": (quantile((1 - level) / 2), quantile((1 + level) / 2)),
            "prior_chance_of_no_effect": self.chance_of_no_effect,
            "prior_spread": self.spread,
            "past_experiments": self.experiments,
        }

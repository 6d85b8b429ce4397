"""One action against the control: its rows, the models that estimators share, and its overlap."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from banditlab.core.arrays import Bools, Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.effects import inference
from banditlab.effects.nuisance import CrossFitter, EarlyFitter
from banditlab.effects.options import EffectOptions
from banditlab.effects.results import Estimate
from banditlab.effects.sample import Sample

# By default a row is trimmed if an action's chance is under 1%, or under a 25th of its share.
LEAST_CHANCE = 0.01
LEAST_OF_SHARE = 0.04
MOST_SEGMENTS = 50
LEAST_IN_A_FOLD = 2  # rows of each action
LEAST_KEPT = 0.1
LEAST_SURPRISES = 0.03


@dataclass(frozen=True)
class Problem:
    """A sample and its cross-fitted models, each fitted when first asked for."""

    sample: Sample
    options: EffectOptions
    level: float
    is_check: bool = False  # then only the value and its standard error are wanted

    @property
    def is_modelled(self) -> bool:
        """Whether the propensities come from a model. If not, all rows have the same."""
        return not self.options.randomised and bool(self.sample.encoder.names)

    @cached_property
    def fitter(self) -> CrossFitter:
        return CrossFitter(self.sample, self.options)

    @cached_property
    def early_fitter(self) -> EarlyFitter | None:
        """None unless the interval is to allow for what the outcome's model has yet to learn."""
        sample, options = self.sample, self.options
        if self.is_check or options.randomised or options.outcome_model != "flexible":
            return None
        if options.folds == 1 or not sample.features.shape[1]:
            return None
        fitter = EarlyFitter(sample, options)
        arms = sample.treatment.astype(int) if sample.arms else 0
        cells = np.bincount(5 * arms + fitter.folds, minlength=5 * max(len(sample.arms), 1))
        return fitter if cells.min() >= LEAST_IN_A_FOLD else None

    @cached_property
    def segments(self) -> dict[str, "Problem"]:
        """With intervals that hold together."""
        ids, column = self.sample.groups["segments"], self.sample.roles["segments"]
        if (count := len(ids.categories)) > MOST_SEGMENTS:
            raise InputError(
                f"segments={column} has {count:,} values, and the limit is {MOST_SEGMENTS}."
            )
        level = 1 - (1 - self.level) / count
        return {
            name: Problem(self.sample.take(np.flatnonzero(ids.codes == code)), self.options, level)
            for code, name in enumerate(ids.categories)
        }

    @cached_property
    def shares(self) -> Floats:
        return self.sample.counts / len(self.sample)

    @cached_property
    def fitted_chances(self) -> list[Floats]:
        """Each action's own model's, unclipped. Of two actions, only the second has a model."""
        treatment, count = self.sample.treatment, len(self.sample.arms)
        return [
            self.fitter.predict("treatment_model", (treatment == arm) * 1.0, is_chance=True)
            for arm in range(count == 2, count)
        ]

    @cached_property
    def propensities(self) -> Floats:
        """Rows x actions."""
        sample, count = self.sample, len(self.sample.arms)
        if not self.is_modelled:
            return np.broadcast_to(self.shares, (len(sample), count))
        chances = self.fitted_chances
        table = np.array([1 - chances[0], chances[0]] if count == 2 else chances)
        table = np.clip(table, max(self.options.clip, 1e-12), 1 - self.options.clip)
        return np.asarray(table / table.sum(axis=0)).T

    @cached_property
    def predicted(self) -> Floats:
        """Rows x actions: the expected outcomes."""
        arms = self.sample.treatment.astype(int)
        return self.fitter.predict_by_group("outcome_model", self.sample.outcome, arms)

    @cached_property
    def early_predicted(self) -> Floats | None:
        if (fitter := self.early_fitter) is None:
            return None
        arms = self.sample.treatment.astype(int)
        return fitter.predict_by_group("outcome_model", self.sample.outcome, arms)


@dataclass(frozen=True)
class Comparison:
    """One action against the control: what an `EffectEstimator` is handed."""

    problem: Problem
    arm: int = 1
    # The plain difference is both a baseline and a yardstick, and is worked out once.
    baselines: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False)

    @property
    def sample(self) -> Sample:
        return self.problem.sample

    @property
    def options(self) -> EffectOptions:
        return self.problem.options

    @property
    def level(self) -> float:
        return self.problem.level

    @cached_property
    def treated(self) -> Bools:
        return np.asarray(self.sample.treatment == self.arm)

    @cached_property
    def untreated(self) -> Bools:
        return np.asarray(self.sample.treatment == 0)

    @cached_property
    def sides(self) -> tuple[Ints, Ints]:
        """The treated rows, and the controls. Taking them is far quicker than masking."""
        return np.flatnonzero(self.treated), np.flatnonzero(self.untreated)

    @cached_property
    def rows(self) -> Ints | slice:
        """Those that got this action or the control."""
        several = len(self.sample.arms) > 2
        return np.flatnonzero(self.treated | self.untreated) if several else slice(None)

    @property
    def dose(self) -> Floats:
        """For `rows`: the amount, or 1 for this action and 0 for the control."""
        return self.treated[self.rows].astype(float) if self.sample.arms else self.sample.treatment

    @property
    def clusters(self) -> Ints | None:
        """For `rows`."""
        return None if self.sample.clusters is None else self.sample.clusters[self.rows]

    @property
    def on_treated(self) -> bool:
        return self.options.estimand == "treated"

    @cached_property
    def chance(self) -> Floats:
        """The chance of this action, were it between that and the control."""
        table = self.problem.propensities
        return np.asarray(table[:, self.arm] / (table[:, self.arm] + table[:, 0]))

    def scarce(self, limit: float | None, times: float = 1.0) -> Bools:
        """Rows whose chance of an action that the estimand needs is under `times` the limit."""
        shares, table = self.problem.shares, self.problem.propensities
        needed = [(table[:, arm], shares[arm]) for arm in (0, self.arm)]
        if self.on_treated:
            needed = [(1 - self.chance, shares[0] / (shares[0] + shares[self.arm]))]
        scarce = np.zeros(len(table), bool)
        for chances, share in needed:
            least = min(LEAST_CHANCE, LEAST_OF_SHARE * share) if limit is None else limit
            scarce |= chances < times * least
        return scarce

    @property
    def wanted(self) -> Bools:
        """The rows that the question is about."""
        return self.treated if self.on_treated else np.ones(len(self.sample), bool)

    @cached_property
    def kept(self) -> Bools:
        """The rows that survive trimming."""
        if self.options.trim == 0:
            return np.ones(len(self.sample), bool)
        kept = ~self.scarce(self.options.trim)
        if not self.problem.is_modelled:
            return kept
        fewest = min((kept & self.treated).sum(), (kept & self.untreated).sum())
        # If the treatment of held-out rows can be told almost without fail, a rule decided it.
        looks_treated = self.chance > self.treated[self.rows].mean()
        of_treated, of_controls = (looks_treated.take(side).mean() for side in self.sides)
        surprises = max(1 - of_treated, of_controls)
        if kept[self.wanted].mean() < LEAST_KEPT or fewest < 2 or surprises < LEAST_SURPRISES:
            raise InputError(
                "There is no overlap: the covariates all but decide the treatment, so "
                "like cannot be compared with like.\nIf a threshold decided it, give running= and "
                "cutoff=. If a covariate is a result of the treatment, take it out."
            )
        return kept

    @cached_property
    def population(self) -> Bools:
        """The rows over which the effect is averaged."""
        return self.kept & self.wanted

    @cached_property
    def weights(self) -> Floats:
        """Inverse-propensity weights: about +1 in all for the treated, and -1 for the controls."""
        table = self.problem.propensities
        weights = self.treated / table[:, self.arm] - self.untreated / table[:, 0]
        tilt = table[:, self.arm] if self.on_treated else 1.0
        return np.asarray(weights * tilt * self.kept / self.population.sum())

    @cached_property
    def shares_of_sides(self) -> list[Floats]:
        """The weights of the rows of `sides`, scaled to sum to one on each."""
        if not self.problem.is_modelled:
            return [np.full(len(side), 1 / len(side)) for side in self.sides]
        return [own / own.sum() for own in map(self.weights.take, self.sides)]

    @property
    def subject(self) -> str:
        """'effect on spend of email = yes against no'."""
        roles, arms = self.sample.roles, self.sample.arms
        name = roles.get("treatment", "the treatment")
        change = f"{name} = {arms[self.arm]} against {arms[0]}" if arms else f"one more of {name}"
        return f"effect on {roles['outcome']} of {change if 'treatment' in roles else name}"

    def estimand(self, population: Bools) -> str:
        count, wanted = int(np.count_nonzero(population)), int(np.count_nonzero(self.wanted))
        noun = "treated row" if self.on_treated else "row"
        scope = f"all {counted(wanted, noun)}"
        if count < wanted:
            scope = f"only the {count:,} of {counted(wanted, noun)} that can be compared"
        return f"the average {self.subject}, over {scope}"

    @property
    def slope_estimand(self) -> str:
        return (
            f"the {self.subject}; if it varies, an average that favours rows whose treatment is "
            "hardest to predict"
        )

    def conclude(
        self, value: float, spread: inference.Spread, estimand: str, **more: Any
    ) -> Estimate:
        return inference.conclude(value, spread, self.level, estimand, **more)

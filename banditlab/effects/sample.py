"""A table's columns in their roles, checked once and held as arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from banditlab.core.arrays import Floats, Ints
from banditlab.core.features import Encoder

SURE = 0.001  # stands for a share of 0


@dataclass(frozen=True)
class Sample:
    outcome: Floats
    treatment: Floats  # an amount, or the action's place in `arms`
    arms: list[str]  # the control first; empty if the treatment is an amount
    covariates: pd.DataFrame
    instruments: pd.DataFrame
    numbers: dict[str, Floats]  # further columns by role, such as "running"
    groups: dict[str, pd.Categorical]  # the same for ids; those of "time" are in order
    roles: dict[str, str]  # the column that took each role
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    averaged: tuple[str, ...] = ()  # covariates with too many categories for an indicator each

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            outcome=self.outcome[rows],
            treatment=self.treatment[rows],
            covariates=self.covariates.iloc[rows],
            instruments=self.instruments.iloc[rows],
            numbers={role: values[rows] for role, values in self.numbers.items()},
            groups={
                role: ids[rows].remove_unused_categories() for role, ids in self.groups.items()
            },
        )

    def pair(self, arm: int) -> Self:
        """Only the rows of one action and the control."""
        if len(self.arms) <= 2:
            return self
        rows = self.take(np.flatnonzero(np.isin(self.treatment, (0, arm))))
        return replace(rows, treatment=np.sign(rows.treatment), arms=[self.arms[0], self.arms[arm]])

    def codes(self, role: str) -> Ints:
        return self.groups[role].codes.astype(np.intp)

    @cached_property
    def counts(self) -> Ints:
        """Of each action's rows."""
        return np.array([np.count_nonzero(self.treatment == at) for at in range(len(self.arms))])

    @cached_property
    def clusters(self) -> Ints | None:
        """Codes of the independent units, if those are not the rows."""
        return next((self.codes(role) for role in ("cluster", "unit") if role in self.groups), None)

    @cached_property
    def modelled(self) -> pd.DataFrame:
        """The covariates, with each of `averaged` replaced by its categories' means.

        Categories that are alike in their mean treatment and covariates can be compared as one
        (Mundlak's device).
        """
        if not self.averaged:
            return self.covariates
        numbers, means = self.covariates.select_dtypes(float), {}
        doses = {arm: self.treatment == at for at, arm in enumerate(self.arms) if at}
        for name in self.averaged:
            codes = self.covariates[name].cat.codes.to_numpy()
            for label, dose in (doses or {"treatment": self.treatment}).items():
                mean = pd.Series(dose).groupby(codes).transform("mean").to_numpy(float)
                if doses:  # on the scale on which the treatment's model is linear
                    means[f"{name}=(log odds of {label})"] = logit(mean.clip(SURE, 1 - SURE))
                else:
                    means[f"{name}=(mean {label})"] = mean
            for column, mean_of in numbers.groupby(codes).transform("mean").items():
                means[f"{name}=(mean {column})"] = mean_of.to_numpy()
        return self.covariates.drop(columns=list(self.averaged)).assign(**means)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.fit(self.modelled)

    @cached_property
    def features(self) -> Floats:
        """The covariates as a standardised matrix, whose columns `encoder.names` names."""
        return self.encoder.transform(self.modelled)

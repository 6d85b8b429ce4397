"""What `effect` returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

# A check fails only on strong evidence, since a report runs several and must not cry wolf.
ALARM = 0.002


@dataclass(frozen=True)
class Check:
    """A test of an assumption. `passed` is None if it only informs, or could not be run."""

    name: str
    passed: bool | None
    finding: str


@dataclass(frozen=True)
class Exhibit:
    """A table that the report draws or shows. Its name is also its file's."""

    name: str
    table: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Estimate:
    """One estimator's answer for one action, with its own checks and tables."""

    value: float
    std_error: float
    interval: tuple[float, float]
    estimand: str = ""
    dof: float = math.inf  # of the t distribution behind the interval
    # A hidden confounder's largest bias is this, times a function of its strength alone.
    bias_scale: float = math.nan
    details: dict[str, Any] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    model: Any = field(default=None, repr=False)  # a fitted model that is of further use


@dataclass(frozen=True)
class Contrast:
    """One action against the control, by every estimator."""

    name: str
    subject: str  # such as "effect on spend of variant = B against A"
    by_estimator: dict[str, Estimate]
    lead: str  # the estimator whose answer is the answer
    checks: list[Check]
    tables: dict[str, pd.DataFrame] = field(repr=False)
    sensitivity: dict[str, Any] | None = None
    posterior: dict[str, Any] | None = None

    @property
    def answer(self) -> Estimate:
        return self.by_estimator[self.lead]

    @property
    def estimates(self) -> pd.DataFrame:
        rows = [(e.value, e.std_error, *e.interval) for e in self.by_estimator.values()]
        index = pd.Index(list(self.by_estimator), name="estimator")
        return pd.DataFrame(rows, index, ["value", "std_error", "value_low", "value_high"])

    @property
    def warnings(self) -> list[str]:
        failed = [check.finding for check in self.checks if check.passed is False]
        return [*failed, *(text for e in self.by_estimator.values() for text in e.warnings)]


@dataclass(frozen=True, repr=False)
class Effect:
    """What `effect` returns. `value`, `estimates` and the like are the first contrast's."""

    contrasts: dict[str, Contrast]
    design: str
    assumptions: list[str]
    roles: dict[str, str]  # the column that took each role
    control: str | None
    covariates: list[str]
    instruments: list[str]
    left_out: list[str]
    rows: int
    rows_read: int
    level: float
    arms: pd.DataFrame | None  # one row an action: rows, mean, std_error
    notes: list[str]
    table_warnings: list[str]

    @property
    def first(self) -> Contrast:
        return next(iter(self.contrasts.values()))

    @property
    def value(self) -> float:
        return self.first.answer.value

    @property
    def std_error(self) -> float:
        return self.first.answer.std_error

    @property
    def interval(self) -> tuple[float, float]:
        return self.first.answer.interval

    @property
    def estimand(self) -> str:
        return self.first.answer.estimand

    @property
    def details(self) -> dict[str, Any]:
        return self.first.answer.details

    @property
    def model(self) -> Any:
        return self.first.answer.model

    @property
    def estimates(self) -> pd.DataFrame:
        return self.first.estimates

    @property
    def checks(self) -> dict[str, Check]:
        return {check.name: check for check in self.first.checks}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return self.first.tables

    @property
    def sensitivity(self) -> dict[str, Any] | None:
        return self.first.sensitivity

    @property
    def posterior(self) -> dict[str, Any] | None:
        return self.first.posterior

    @property
    def summary(self) -> pd.DataFrame:
        """One row for each action and estimator."""
        tables = {name: contrast.estimates for name, contrast in self.contrasts.items()}
        return pd.concat(tables, names=["action"])

    @property
    def warnings(self) -> list[str]:
        each = [(name, text) for name, c in self.contrasts.items() for text in c.warnings]
        texts = [text for _, text in each]
        # What holds for every action is said once.
        named = [t if texts.count(t) >= len(self.contrasts) else f"{n}: {t}" for n, t in each]
        return list(dict.fromkeys([*self.table_warnings, *named]))

    def __repr__(self) -> str:
        table = self.summary if len(self.contrasts) > 1 else self.estimates
        warnings = (f"Warning: {text}" for text in self.warnings)
        return "\n".join([f"Estimand: {self.estimand}.", repr(table), *warnings])

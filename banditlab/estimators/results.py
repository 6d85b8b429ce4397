"""What `evaluate` returns."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from banditlab.core.display import as_html
from banditlab.estimators.diagnostics import Diagnostics

Verdict = Literal["better", "worse", "cannot_tell"]


def verdict_of(interval: tuple[float, float]) -> Verdict:
    return "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "cannot_tell"


@dataclass(frozen=True)
class TargetResult:
    """One candidate. With several, each interval is widened so that all hold together."""

    name: str
    value: float
    interval: tuple[float, float]
    lift: float  # over the logging policy
    lift_interval: tuple[float, float]
    verdict: Verdict
    blocked_by: str | None  # why there can be no verdict, whatever the interval
    detectable_lift: float  # the least that a log of this size reveals four times in five
    sought_lift: float  # `worthwhile_lift`, or else the size of the estimated lift
    rows_needed: int | None  # to reveal `sought_lift`; None if no number of rows would do
    warnings: list[str]
    estimates: pd.DataFrame = field(repr=False)  # one row an estimator: value, std_error
    segments: pd.DataFrame | None = field(repr=False)
    diagnostics: Diagnostics = field(repr=False)
    tuned: dict[str, dict[str, float]]  # the settings that estimators took from the log
    quantiles: pd.DataFrame | None = field(repr=False)  # with CVaR, one row a share
    distribution: pd.DataFrame | None = field(repr=False)  # the share of rewards up to each size
    sequence: pd.DataFrame | None = field(repr=False)  # one row a look
    confounded_interval: tuple[float, float] | None = None  # of the value, given `confounder_odds`


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` returns. `value`, `verdict` and the like are those of `leader`."""

    targets: dict[str, TargetResult]
    logged_value: float
    level: float
    rows: int  # scored
    rows_read: int
    context: list[str]
    left_out: list[str]
    segment_column: str | None
    estimated_propensities: bool
    reward_is_cost: bool
    notes: list[str]
    log_warnings: list[str]

    @property
    def leader(self) -> TargetResult:
        """The only target; or else the one with the best verdict and the largest sure lift."""
        rank = {"worse": 0, "cannot_tell": 1, "better": 2}
        return max(
            self.targets.values(),
            key=lambda t: (rank[t.verdict], t.blocked_by is None, t.lift_interval[0]),
        )

    @property
    def warnings(self) -> list[str]:
        several = len(self.targets) > 1
        return self.log_warnings + [
            f"{name}: {warning}" if several else warning
            for name, target in self.targets.items()
            for warning in target.warnings
        ]

    @property
    def value(self) -> float:
        return self.leader.value

    @property
    def interval(self) -> tuple[float, float]:
        return self.leader.interval

    @property
    def lift(self) -> float:
        return self.leader.lift

    @property
    def lift_interval(self) -> tuple[float, float]:
        return self.leader.lift_interval

    @property
    def verdict(self) -> Verdict:
        return self.leader.verdict

    @property
    def estimates(self) -> pd.DataFrame:
        return self.leader.estimates

    @property
    def segments(self) -> pd.DataFrame | None:
        return self.leader.segments

    @property
    def quantiles(self) -> pd.DataFrame | None:
        return self.leader.quantiles

    @property
    def distribution(self) -> pd.DataFrame | None:
        return self.leader.distribution

    @property
    def sequence(self) -> pd.DataFrame | None:
        return self.leader.sequence

    @property
    def summary(self) -> pd.DataFrame:
        """One row a target."""
        rows = [
            (t.verdict, t.value, *t.interval, t.lift, *t.lift_interval)
            for t in self.targets.values()
        ]
        columns = ["verdict", "value", "value_low", "value_high", "lift", "lift_low", "lift_high"]
        return pd.DataFrame(rows, pd.Index(list(self.targets), name="target"), columns)

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary), *(f"Warning: {text}" for text in self.warnings)])

    def _repr_html_(self) -> str:
        return as_html(self.summary, warnings=self.warnings)

"""Everything that a user can say about a causal question."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal

import numpy as np

from banditlab.core.errors import InputError
from banditlab.core.parallel import Jobs
from banditlab.core.settings import Level, Natural, Positive, Range, Settings

Names = tuple[str, ...]
Label = str | bool | int | float  # a value of a column, such as an action's id
Tail = Annotated[float, Range(0, 0.4)]
SPELLING = ("format", "separator", "decimal", "encoding", "date_format", "bad_lines")


@dataclass(frozen=True, kw_only=True)
class EffectOptions(Settings):
    """The keywords of `effect`."""

    treatment: str | None = None
    outcome: str | None = None
    covariates: Names | None = None  # names and wildcards
    categorical: Names = ()  # covariates and instruments whose numbers are only codes
    graph: str | None = None  # arrows as text, or a file of them
    cluster: str | Literal[False] | None = None
    unit: str | None = None
    segments: str | None = None
    control: Label | None = None
    treatment_kind: Literal["actions", "amount"] | None = None

    estimand: Literal["average", "treated"] = "average"
    outcome_model: Any = "flexible"
    treatment_model: Any = "flexible"
    folds: Annotated[int, Range(1, 100)] | str = 5  # a count, or a column
    trim: Tail | None = None  # None picks a limit that suits each action's share
    clip: Tail = 0.0

    refute: bool = True
    placebo_treatment: str | None = None
    placebo_outcome: str | None = None
    confounder_strength: tuple[Annotated[float, Range(0, 0.99)], ...] | None = None

    randomised: bool = False
    shares: tuple[Positive, ...] | None = None  # as planned, the control's first
    past_experiments: Any = None  # a file or a DataFrame

    instruments: Names | None = None
    running: str | None = None
    cutoff: float | str | date | np.datetime64 | None = None  # a number or a date
    bandwidth: Positive | None = None
    time: str | None = None
    start: Any = None  # the first treated period
    direct: str | None = None
    price: str | None = None
    nests: str | None = None
    price_change: Annotated[float, Range(-1)] | None = None  # 0.1 is a rise of 10%
    items: tuple[Label, ...] = ()  # whose price changes; by default all
    remove: tuple[Label, ...] = ()

    blank_outcome: Literal["zero", "drop"] | None = None
    incomplete: Literal["drop"] | None = None
    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    bad_lines: str | None = None

    level: Level = 0.95
    seed: Natural = 0
    n_jobs: Jobs = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.confounder_strength is not None and len(self.confounder_strength) not in (1, 2):
            raise InputError(
                "confounder_strength takes one share, or two: the outcome's and the treatment's."
            )

    @property
    def is_dated(self) -> bool:
        """Whether the cut-off is a date. The running variable is then the days since it."""
        return not isinstance(self.cutoff, float | None)

    @property
    def spelling(self) -> dict[str, Any]:
        """The options that say how a file is written."""
        return {name: getattr(self, name) for name in SPELLING}

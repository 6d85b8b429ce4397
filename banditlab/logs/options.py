"""Everything that a user can say about how a log is to be read."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from banditlab.core.errors import InputError
from banditlab.core.settings import PositiveProbability, Settings

Format = Literal[
    "csv",
    "tsv",
    "parquet",
    "jsonl",
    "vw_cb",
    "vw_adf",
    "vw_eval",
    "dsjson",
    "open_bandit",
    "obp_dict",
    "yahoo_r6",
    "recorder",
]
# A column's name. None takes the column named after the role, if any, and False takes none.
Role = str | Literal[False] | None

ROLES = (
    "action",
    "reward",
    "propensity",
    "event_id",
    "user_id",
    "time",
    "position",
    "eligible",
    "logger_id",
    "row_weight",
)
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}


@dataclass(frozen=True, kw_only=True)
class Spelling(Settings):
    """How a text table is written, for when the file does not show it."""

    separator: str | None = None  # a key of SEPARATORS, "space", or one character
    decimal: Literal["point", "comma", ".", ","] | None = None
    encoding: str | None = None
    bad_lines: Literal["drop"] | None = None

    @property
    def spelling(self) -> dict[str, Any]:
        """These settings, as keywords of `read_table`."""
        return {option.name: getattr(self, option.name) for option in fields(Spelling)}


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Spelling):
    """The keywords of `read_log`."""

    format: Format | None = None

    action: str | None = None
    reward: str | None = None
    cost: str | None = None  # instead of reward, which is then minus the cost
    propensity: Role = None
    context: tuple[str, ...] | None = None  # names and wildcards
    event_id: Role = None
    user_id: Role = None
    time: Role = None
    position: Role = None
    eligible: Role = None
    logger_id: Role = None
    row_weight: Role = None
    logging_probabilities: Role = None  # the prefix of the columns, by default "logging_"

    actions: int | tuple[str | int, ...] | None = None  # a count, or the ids
    action_id: str | None = None  # the feature that names an action in --cb_adf or DSJSON
    action_features: Any = None  # a file or a DataFrame, keyed by action id
    propensity_floor: PositiveProbability | None = None
    reward_range: tuple[float, ...] | None = None
    adaptive: bool | None = None

    blank_reward: Literal["zero", "drop"] | None = None
    bad_propensity: Literal["drop"] | None = None
    propensity_unit: Literal["percent"] | None = None
    duplicates: Literal["keep_first"] | None = None

    date_format: str | None = None  # day_first, month_first, or a strptime pattern

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reward and self.cost:
            raise InputError("Give reward= or cost=, not both.")
        if (mark := self.separator_mark) is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise InputError(
                f"separator must be {', '.join(SEPARATORS)}, space or one character, "
                f"not {self.separator!r}."
            )
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"encoding={self.encoding} is unknown. Common ones are utf-8, cp1252 and utf-16."
            ) from None

    @property
    def separator_mark(self) -> str | None:
        names = SEPARATORS | {"space": " ", "\\t": "\t"}
        return None if self.separator is None else names.get(self.separator, self.separator)

    @property
    def decimal_mark(self) -> str | None:
        return None if self.decimal is None else ("," if self.decimal in ("comma", ",") else ".")

"""What a command must say about itself for the shared runner to run it, alone or as a sweep."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from banditlab.core.parallel import Progress
from banditlab.core.settings import annotations
from banditlab.reports.document import Report

Config = dict[str, Any]
Texts = tuple[str, ...]
RUNNER_KEYS = ("experiments", "out", "figures", "n_jobs")  # every command takes these


@dataclass(frozen=True)
class Group:
    """A key whose value names YAML files in `folder`. A list as the default allows several."""

    folder: str
    default: str | list[str] | None

    @property
    def takes_several(self) -> bool:
        return isinstance(self.default, list)

    @property
    def defaults(self) -> list[str]:
        return [self.default] if isinstance(self.default, str) else self.default or []


@dataclass(frozen=True)
class Setting:
    default: Any
    kind: Any


@dataclass(frozen=True)
class Columns:
    """How to read a command's summary table."""

    labels: list[str]  # the first gives a figure's lines
    measures: list[str]


@dataclass(frozen=True)
class Outcome:
    report: Report
    write_more: Callable[[Path], None] | None = None  # files beyond the report's


@dataclass(frozen=True)
class Command:
    name: str
    groups: dict[str, Group]
    settings: dict[str, Setting]
    run: Callable[[Config, Progress], Outcome]
    columns: Columns
    # Rewrites one `key=value` as the user typed it, before anything else looks at it.
    respell: Callable[[str, str], tuple[str, str]] = field(default=lambda key, text: (key, text))

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([*self.groups, *self.settings, *RUNNER_KEYS]))


def settings_of(*schemas: type) -> dict[str, Setting]:
    """The fields of some dataclasses, as settings of a command."""
    return {
        setting.name: Setting(setting.default, annotations(schema)[setting.name])
        for schema in schemas
        for setting in fields(schema)
    }


def part_for(schema: type, config: Config) -> Config:
    return {setting.name: config[setting.name] for setting in fields(schema)}


def keywords_of(function: Callable[..., Any]) -> Config:
    """A function's keyword defaults, which are also those of its command."""
    return {k: v for k, v in (function.__kwdefaults__ or {}).items() if k != "progress"}

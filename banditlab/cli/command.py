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


@dataclass(frozen=True)
class Group:
    """A key whose value names YAML files in `folder`. A list as the default allows several."""

    folder: str
    default: str | list[str] | None

    @property
    def takes_several(self) -> bool:
        return isinstance(self.default, list)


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


def settings_of(*schemas: type) -> dict[str, Setting]:
    """The fields of some dataclasses, as settings of a command."""
    return {
        setting.name: Setting(setting.default, annotations(schema)[setting.name])
        for schema in schemas
        for setting in fields(schema)
    }


def part_for(schema: type, config: Config) -> Config:
    return {setting.name: config[setting.name] for setting in fields(schema)}

"""A sweep on disk: its plan, and each cell from the moment that it is finished.

`cells/KEY/` appears whole or not at all, by a rename, so any number of processes on any number of
machines can fill one store, and a reader never sees half a cell.
"""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError

FORMAT_VERSION = 1
STORED = "stored.json"  # a result at full precision, in a cell's folder or a single run's
RECORD = "run.json"

Json = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """A sweep as it was asked for. The same plan always has the same cells."""

    record: Json  # becomes run.json
    swept: list[str]
    labels: list[str]  # the summary's columns that name a row; the first gives a figure's lines
    measures: list[str]
    cells: list[tuple[str, Json]]  # each one's key, and its values of the swept settings


def write_json(path: Path, contents: Json, indent: int | None = None, sync: bool = False) -> None:
    """`sync` waits for the disk. A cell does without: if a power cut damages it, it is redone."""
    text = json.dumps({"format_version": FORMAT_VERSION, **contents}, indent=indent, default=_plain)
    with path.open("w", encoding="utf-8") as file:
        file.write(text + "\n")
        if sync:
            file.flush()
            os.fsync(file.fileno())


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return {str(name): column.tolist() for name, column in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return None if value is pd.NA else str(value)


def read_json(path: Path) -> Json:
    try:
        contents: Json = json.loads(path.read_bytes())
        found = contents.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged, or was not written by banditlab.") from None
    if found != FORMAT_VERSION:
        raise InputError(f"{path} has format version {found}. Read it with a newer banditlab.")
    return contents


@dataclass(frozen=True)
class Store:
    out: Path

    @property
    def folder(self) -> Path:
        return self.out / "cells"

    def locked(self) -> AbstractContextManager[Any]:
        """Held to add a plan or publish a report. The system frees it if its holder is killed."""
        from filelock import FileLock

        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".banditlab.lock")

    def read(self, key: str) -> Json | None:
        """A finished cell. A damaged one counts as missing."""
        with suppress(FileNotFoundError, InputError):
            return read_json(self.folder / key / STORED)
        return None

    def write(self, key: str, fill: Callable[[Path], None]) -> None:
        place = self.folder / key
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=self.folder) as scratch:
            (draft := Path(scratch, key)).mkdir()
            fill(draft)
            if place.exists() and self.read(key) is None:
                with suppress(FileNotFoundError):  # another sweep has just moved it
                    place.rename(self.folder / f"{key}.damaged-{uuid4().hex[:8]}")
            try:
                draft.rename(place)
            except OSError:
                if self.read(key) is None:  # or else another sweep was quicker
                    raise
        self.forget_failure(key)

    def fail(self, key: str, message: str, details: str = "") -> None:
        self._failure(key).write_text(f"{' '.join(message.split())}\n{details}", encoding="utf-8")

    def failure(self, key: str) -> str | None:
        with suppress(FileNotFoundError):
            return self._failure(key).read_text("utf-8", "replace").partition("\n")[0] or None
        return None

    def forget_failure(self, key: str) -> None:
        self._failure(key).unlink(missing_ok=True)

    def _failure(self, key: str) -> Path:
        return self.folder / f"{key}.failed.txt"

    def plans(self) -> dict[int, Path]:
        """The sweeps that were started here, by number, the latest last."""
        numbers = {
            path.stem.removeprefix("sweep-"): path for path in self.folder.glob("sweep-*.json")
        }
        return dict(sorted((int(text), path) for text, path in numbers.items() if text.isdecimal()))

    def add_plan(self, plan: Plan) -> int:
        with (
            self.locked(),
            tempfile.TemporaryDirectory(prefix=".writing-", dir=self.folder) as name,
        ):
            write_json(draft := Path(name, "plan"), vars(plan), sync=True)
            plans = self.plans()
            number = max(plans, default=0)
            if not plans or plans[number].read_bytes() != draft.read_bytes():
                number += 1
            draft.replace(self.folder / f"sweep-{number}.json")
        return number

    def plan(self, number: int) -> Plan:
        return Plan(**read_json(self.plans()[number]))

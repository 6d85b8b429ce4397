"""What a timed job is."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from . import areas

# Given a size and the folder of that size's files, get ready and return the call to time.
Setup = Callable[[int, Path], Callable[[], object]]
SIZES = ("small", "usual", "tenfold")


class Reported(float):
    """CPU-seconds that a timed call measured itself, as another program's start-up is left out."""


@dataclass(frozen=True)
class Job:
    """One thing that users call, on one shape of input."""

    name: str
    usual: int  # rows or rounds
    python: Setup
    command: Callable[[int, Path], list[str]] | None = None  # the words after `banditlab`
    # A peer's key starts with the module or program that it needs, as in "obp" or "Rscript grf".
    peers: Mapping[str, Setup] = field(default_factory=dict)
    write: Callable[[int, Path], None] | None = None  # makes the files that every side reads
    small: int | None = None
    patience: float = 2.0  # a peer that takes more seconds is not given ten times as much

    @property
    def sizes(self) -> dict[str, int]:
        return dict(
            zip(SIZES, (self.small or self.usual // 10, self.usual, 10 * self.usual), strict=True)
        )


def area_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(areas.__path__)]


def jobs_of(area: str) -> dict[str, Job]:
    return {job.name: job for job in importlib.import_module(f"{areas.__name__}.{area}").JOBS}

"""The ways to say what a candidate policy is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from banditlab.core.errors import InputError
from banditlab.logs import Spelling
from banditlab.policies import Policy

MOST_TARGETS = 1000


@dataclass(frozen=True)
class TargetColumn:
    """A column of the log that holds actions, or the stem of `<stem>_<action>` probabilities."""

    name: str


@dataclass(frozen=True)
class TargetFile(Spelling):
    """A table with `target_action` or `target_<action>` columns, joined on the event id."""

    source: str | Path | pd.DataFrame = field(hash=False)


@dataclass(frozen=True)
class TargetModel:
    """A fitted model or a learned policy, or the file that one was saved to.

    Loading any file but a policy's .json runs code. A model plays its prediction, or with
    `probabilities` draws from `predict_proba`.
    """

    model: Any
    probabilities: bool = False


def named_targets(given: Any) -> dict[str, Any]:
    """One target or several, by name."""
    is_mixture = isinstance(given, Mapping) and all(isinstance(v, Real) for v in given.values())
    if isinstance(given, Mapping) and not is_mixture:
        pairs = [(str(name), target) for name, target in given.items()]
    elif isinstance(given, Sequence) and not isinstance(given, str) and all(map(_name, given)):
        pairs = [(_name(target), target) for target in given]
    else:
        pairs = [(_name(given) or "target", given)]
    if not 1 <= len(pairs) <= MOST_TARGETS:
        raise InputError(f"Give from 1 to {MOST_TARGETS:,} targets, not {len(pairs):,}.")
    if len(targets := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        twice = max(names, key=names.count)
        raise InputError(f"Two targets are called {twice!r}. Give each its own name or label=.")
    return targets


def _name(target: Any) -> str:
    """The name that a target brings with it, if any."""
    if isinstance(target, str) and target == "uniform":
        return target
    if isinstance(target, Policy | TargetColumn):
        return target.name.rstrip("*_")
    if isinstance(target, TargetFile | TargetModel):
        source = target.source if isinstance(target, TargetFile) else target.model
        if isinstance(source, str | Path):
            return Path(str(source).removesuffix(".gz")).stem
        return "target"
    return ""

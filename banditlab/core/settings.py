"""Settings that are checked against their annotations as soon as they are made."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from banditlab.core.errors import InputError, suggestion


@dataclass(frozen=True)
class Range:
    """Limits on a number, for use in `Annotated`."""

    low: float
    high: float = math.inf
    above: bool = False  # whether `low` itself is ruled out

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high and not (self.above and value == self.low)

    def __str__(self) -> str:
        low = f"{'above' if self.above else 'of at least'} {self.low:,}"
        return low if self.high == math.inf else f"{low} and at most {self.high:,}"


Count = Annotated[int, Range(1)]
Level = Annotated[float, Range(0.5, 0.9999)]  # of an interval
Natural = Annotated[int, Range(0)]
Replications = Annotated[int, Range(1, 1_000_000)]
Positive = Annotated[float, Range(0, above=True)]
NonNegative = Annotated[float, Range(0)]
Probability = Annotated[float, Range(0, 1)]
PositiveProbability = Annotated[float, Range(0, 1, above=True)]

_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    NoneType: "null",
}


class SettingError(InputError):
    """A bad value. The message starts with the setting's name, so a caller can prefix a path."""


def checked(name: str, value: object, kind: Any) -> Any:
    """`value` as the annotation `kind` wants it (so `1e5` serves as a count), or an error."""
    try:
        return _convert(value, kind)
    except TypeError:
        shown = f"a {type(value).__name__}" if "\n" in repr(value) else f"{value!r:.200}"
        raise SettingError(f"{name} must be {_describe(kind)}, not {shown}.") from None


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        if (number := _convert(value, arguments[0])) in arguments[1]:
            return number
    elif origin in (Union, UnionType):
        for option in arguments:
            try:
                return _convert(value, option)
            except TypeError:
                continue
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is tuple and arguments[-1] is Ellipsis:
        several = hasattr(value, "__iter__") and not isinstance(value, str)
        return tuple(_convert(item, arguments[0]) for item in (value if several else [value]))
    elif kind in (int, float):
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and (kind is float or value == int(value)):
            return kind(value)
    elif kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    elif kind is Any or not isinstance(kind, type) or isinstance(value, kind):
        return value
    raise TypeError


def _describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return f"{_describe(arguments[0])} {arguments[1]}"
    if origin in (Union, UnionType):
        return " or ".join(_describe(option) for option in arguments)
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin is tuple:
        return f"a list, each item {_describe(arguments[0])}"
    return _WORDS.get(kind) or f"a {kind.__name__}"


@cache
def annotations(owner: type) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)


@dataclass(frozen=True)
class Settings:
    """A frozen dataclass whose fields are checked on creation. It is also a config schema."""

    def __post_init__(self) -> None:
        owner: type = type(self)
        kinds = annotations(owner)
        for setting in fields(self):
            if (value := getattr(self, setting.name)) is not None or setting.default is not None:
                value = checked(setting.name, value, kinds[setting.name])
                object.__setattr__(self, setting.name, value)

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        known = [setting.name for setting in fields(cls)]
        for name in keywords:
            if name not in known:
                raise SettingError(f"{name} is not a setting. {suggestion(name, known)}")
        return cls(**keywords)


@dataclass(frozen=True)
class Named(Settings):
    """Settings that head a row of results: a policy or an estimator."""

    label: str | None = field(default=None, kw_only=True, repr=False)

    @property
    def name(self) -> str:
        """The label, or else the class name in snake case: `EpsilonGreedy` is `epsilon_greedy`."""
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(self).__name__)
        return self.label or re.sub(r"(?<=lin)_(?=ucb)|(?<=square)_(?=cb)", "", words.lower())


def refuse_repeated_names(items: Sequence[Named], plural: str) -> None:
    if not items:
        raise InputError(f"{plural} is empty: name at least one.")
    name, uses = Counter(item.name for item in items).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{uses} {plural} are called {name!r}. Give each its own label=.")


def looked_up(given: Any, known: Mapping[str, Named], kind: type, noun: str) -> list[Any]:
    """One `kind` or several, each given as itself or by its name in `known`."""
    found = []
    for item in [given] if isinstance(given, kind | str) else given:
        found.append(known.get(item) if isinstance(item, str) else item)
        if not isinstance(found[-1], kind):
            raise InputError(f"{item!r} is not {noun}. {suggestion(str(item), known)}")
    return found

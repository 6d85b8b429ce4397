"""What a format knows about its table, and which column takes which role."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import translate
from typing import Any

import pandas as pd

from banditlab.core.errors import InputError, listed, suggestion
from banditlab.logs.columns import Columns
from banditlab.logs.options import ROLES, ReadOptions
from banditlab.logs.spelling import header_key

METADATA = "banditlab_metadata"  # the column in which our own files describe themselves

_RESERVED = re.compile(
    rf"({'|'.join(ROLES)}|{METADATA})$|target_|logging[_.]|(context|candidate)\."
)


@dataclass
class Layout:
    """A format's defaults. The user's options override them."""

    roles: dict[str, str] = field(default_factory=dict)  # where a column has another name
    context: dict[str, str] = field(default_factory=dict)  # each feature's column
    actions: "pd.Index[Any] | None" = None
    item_file: Any = None  # a table of action features
    arguments: dict[str, Any] = field(default_factory=dict)  # for Log, in the order of `actions`
    consumed: set[str] = field(default_factory=set)  # columns that went into the above
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def context_column(feature: str) -> str:
    """A column name for a feature that cannot be mistaken for a role."""
    return f"context.{feature}" if _RESERVED.match(header_key(feature)) else feature


def is_target(column: str) -> bool:
    return header_key(column).startswith("target_")


def assign_roles(table: Columns, layout: Layout, options: ReadOptions) -> dict[str, str]:
    """The column of each role that has one."""
    asked = {role: getattr(options, role) for role in ROLES}
    asked["reward"] = options.cost or options.reward
    roles: dict[str, str] = {}
    for role, name in asked.items():
        if name:
            option = "cost" if role == "reward" and options.cost else role
            roles[role] = _named(table, layout, option, name)
    for role in ROLES:
        column = table.find(layout.roles.get(role, role)) if asked[role] is None else None
        if column and column not in roles.values():
            roles[role] = column
    for role, mend in (("action", "action="), ("reward", "reward= or cost=")):
        if role not in roles:
            hint = " If they are run together, give separator=." * (len(table.names) == 1)
            raise InputError(
                f"There is no {role} column. Name it with {mend}. "
                f"The columns are: {listed((name[:60] for name in table.names), 20)}.{hint}"
            )
    core = [roles[role] for role in ("action", "reward", "propensity") if role in roles]
    if len(set(core)) < len(core):
        raise InputError(f"action, reward and propensity need a column each, not {listed(core)}.")
    return roles


def _named(table: Columns, layout: Layout, option: str, name: str) -> str:
    if (column := table.find(name) or layout.context.get(name)) is None:
        raise InputError(f"{option}={name} names no column. {suggestion(name, table.names)}")
    return column


def choose_context(
    table: Columns, layout: Layout, patterns: Collection[str] | None, roles: dict[str, str]
) -> dict[str, str]:
    """The column of each feature. A wildcard passes over columns that have another use."""
    used = {*roles.values(), *layout.consumed}
    if patterns is None:
        return {name: column for name, column in layout.context.items() if column not in used}
    outcomes = {roles[role]: role for role in ("action", "reward", "propensity") if role in roles}
    chosen: dict[str, str] = {}

    def free(names: list[str]) -> list[str]:
        return [name for name in names if name not in used and not is_target(name)]

    for pattern in patterns:
        if table.find(pattern) or not re.search(r"[*?\[]", pattern):
            column = layout.context.get(pattern) or _named(table, layout, "context", pattern)
            if role := outcomes.get(column, "target" if is_target(column) else None):
                raise InputError(
                    f"context cannot include {column!r}, which is a {role} column. "
                    "Context is what was known before the action."
                )
            chosen.setdefault(column, pattern)
            continue
        if not pattern.strip("*?"):
            raise InputError(
                "context cannot be every other column: one recorded after the action would bias "
                "the estimates. Name the columns, or a family of them such as geo_*."
            )
        if not (found := free(matching(table.names, pattern))):
            raise InputError(f"context={pattern} matches none of: {listed(free(table.names), 20)}.")
        chosen |= {name: name for name in found if name not in chosen}
    return {name: column for column, name in chosen.items()}


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """The names that a wildcard fits, forgiving case and spacing."""
    exact, loose = (re.compile(translate(text)).match for text in (pattern, header_key(pattern)))
    return [name for name in names if exact(name) or loose(header_key(name))]

"""Make a log from a table, its format's layout and the user's options."""

from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError, counted, listed
from banditlab.logs import arguments, choices, hints
from banditlab.logs.checks import Complaints
from banditlab.logs.columns import Columns
from banditlab.logs.layout import Layout, assign_roles, choose_context, is_target
from banditlab.logs.options import ReadOptions
from banditlab.logs.record import Log, take_fields, widen_fields
from banditlab.logs.repairs import Repairs
from banditlab.logs.rows import are_used
from banditlab.logs.spelling import id_text, natural_order


def assemble(table: Columns, layout: Layout, options: ReadOptions) -> Log:
    repairs = Repairs(table, assign_roles(table, layout, options), options)
    with Complaints() as complaints:
        complaints.check(repairs.drop_duplicates)
        return _assemble(table, layout, options, repairs)


def _assemble(table: Columns, layout: Layout, options: ReadOptions, repairs: Repairs) -> Log:
    roles = repairs.roles
    rows_read = len(table) + table.source.skipped
    given = {
        name: value
        for name, value in layout.arguments.items()
        if getattr(options, name, None) is not False
    }
    given |= {
        "other": table,
        "action": table.text(roles["action"]),
        "reward": repairs.reward(),
        "propensity": repairs.propensity(),
    }
    if (kept := repairs.kept_rows()) is not None:
        given |= take_fields(given, kept)
        table = given["other"]
    layout.notes += [*table.source.notes, *repairs.notes]

    given |= _read_actions(given, roles, layout, options)
    given |= _read_roles(table, roles)
    features = choose_context(table, layout, options.context, roles)
    context = table.features(list(features.values()))
    if list(features) != list(features.values()):
        context = context.set_axis(list(features), axis=1)
    used = {*roles.values(), *layout.consumed, *features.values()}
    left_out = [name for name in table.names if name not in used and not is_target(name)]

    for (name, column), kind in zip(features.items(), context.dtypes, strict=True):
        if kind != np.float64 and not table.source.is_categorical(column):
            cells: Any = context[name].values
            layout.warnings += hints.spoilt_numbers(table, column, cells)
            layout.warnings += hints.dates_as_categories(column, cells)
    layout.warnings += hints.lookalike_actions(given["actions"].tolist())
    if "user_id" not in roles and options.user_id is None:
        layout.warnings += hints.repeating_users(table, [*left_out, *features.values()])
    for name in ("propensity_floor", "reward_range", "adaptive"):
        if (value := getattr(options, name)) is not None:
            given[name] = value
    given["context"] = context
    if options.cost:
        given["reward_is_cost"] = True
    return Log(
        **given,
        roles=roles,
        rows_read=rows_read,
        notes=layout.notes,
        warnings=layout.warnings,
        left_out=left_out,
    )


def _read_roles(table: Columns, roles: dict[str, str]) -> dict[str, Any]:
    readers: dict[str, Any] = {
        "event_id": lambda name: table.select([name]),
        "user_id": table.groups,
        "position": table.text,
        "logger_id": table.text,
        "time": table.times,
        "row_weight": lambda name: table.numbers([name])[:, 0],
    }
    return {role: read(roles[role]) for role, read in readers.items() if role in roles}


def _read_actions(
    given: dict[str, Any], roles: dict[str, str], layout: Layout, options: ReadOptions
) -> dict[str, Any]:
    """The arguments of Log that have a column or a row for each action."""
    table, logged = given["other"], given["action"]
    known = set(logged.categories.tolist())
    if layout.actions is not None:
        known.update(map(id_text, layout.actions.tolist()))
    sets = items = None
    if "eligible" in roles:
        sets = choices.EligibleSets(table, roles["eligible"], logged.categories)
        known |= sets.ids
    if layout.item_file is not None:
        items = choices.Items(layout.item_file, roles["action"])
        known |= set(items.ids)
    columns = {}
    if options.logging_probabilities is not False and given.get("logging_probabilities") is None:
        columns = choices.probability_columns(
            table, options.logging_probabilities, natural_order(known), set(roles.values())
        )
        known |= columns.keys()
        layout.consumed |= set(columns.values())

    actions = _all_actions(natural_order(known), layout, options)
    found: dict[str, Any] = {"actions": actions}
    if layout.actions is not None and len(actions) > len(layout.actions):
        found |= widen_fields(given, len(actions))
    if sets:
        found["eligible"] = sets.mask(actions)
    elif options.eligible is False:
        found["candidate_features"] = None
    if items:
        found["action_features"] = items.features(actions, logged)
    if columns:
        _refuse_missing_columns(logged, columns)
        found["logging_probabilities"], notes = choices.read_probabilities(
            table, columns, actions, options.propensity_unit == "percent"
        )
        layout.notes += notes
    return found


def _all_actions(known: list[str], layout: Layout, options: ReadOptions) -> "pd.Index[Any]":
    actions = pd.Index(known)
    if options.actions is not None:
        actions = choices.declared_actions(options.actions, known)
        if isinstance(options.actions, int) and len(actions) > len(known):
            layout.notes.append(f"Took the actions to be {actions[0]} to {actions[-1]}.")
    # A format's own arrays are in its order, so any further actions come after.
    return actions if layout.actions is None else arguments.extended(layout.actions, actions)


def _refuse_missing_columns(logged: pd.Categorical, columns: dict[str, str]) -> None:
    used = logged.categories[are_used(logged.codes, len(logged.categories))]
    if missing := [action for action in used.tolist() if action not in columns]:
        raise InputError(
            f"There are logging probabilities ({listed(columns.values(), 3)}), but no column for "
            f"{counted(len(missing), 'logged action')}: {listed(missing)}. "
            "Add them, or leave all out with logging_probabilities=false."
        )

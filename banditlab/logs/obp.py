"""The Open Bandit Dataset, and the `bandit_feedback` dict of the Open Bandit Pipeline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from banditlab.core.errors import InputError, counted, listed
from banditlab.core.settings import Count, checked
from banditlab.logs import arguments, files
from banditlab.logs.columns import Columns
from banditlab.logs.layout import METADATA, Layout, context_column
from banditlab.logs.options import ReadOptions
from banditlab.logs.recognition import LARGEST_DOCUMENT
from banditlab.logs.rows import frame_over
from banditlab.logs.source import FrameSource, Source

_PROPENSITIES = ("propensity_score", "action_prob")
COLUMNS = ("timestamp", "item_id", "click", *_PROPENSITIES)
CONTEXT = "user_feature_"
_ITEM_FILES = ("item_context.csv", "item_context.csv.gz")
_KEYS = {"action": "action", "reward": "reward", "pscore": "propensity", "position": "position"}


def is_open_bandit(table: Columns) -> bool:
    return (
        not table.find(METADATA)
        and all(map(table.find, ("item_id", "position", "click")))
        and bool(table.with_prefix(CONTEXT))
        and any(map(table.find, _PROPENSITIES))
    )


def open_bandit_layout(table: Columns) -> Layout:
    propensity = next(filter(table.find, _PROPENSITIES), _PROPENSITIES[0])
    return Layout(
        roles={
            "action": "item_id",
            "reward": "click",
            "propensity": propensity,
            "time": "timestamp",
        },
        context={name: name for name in table.with_prefix(CONTEXT).values()},
        consumed={"unnamed_1", "Unnamed: 0"},  # the row number, as we and pandas name it
        notes=["Read as the Open Bandit Dataset, in which a row is one item in one position."],
    )


def item_file(paths: list[Path]) -> Path | None:
    """The list of items that lies beside the logs, if they share one."""
    found = {next(filter(Path.is_file, map(path.with_name, _ITEM_FILES)), None) for path in paths}
    if len(found) > 1:
        raise InputError(
            "These logs have different item_context files. Name one with action_features=, "
            "or use none with action_features=false."
        )
    return found.pop() if found else None


def read_json(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    path, size, texts = paths[0], 0, []
    if len(paths) > 1:
        raise InputError(f"An obp dict is one file, but {len(paths)} were given.")
    for block in files.read_blocks(path, options.encoding, longest=LARGEST_DOCUMENT):
        texts.append(block.data.decode())
        if (size := size + len(texts[-1])) > LARGEST_DOCUMENT:
            raise InputError(f"{path} is over the limit of {LARGEST_DOCUMENT:,} characters.")
    try:
        feedback = files.parse_values("".join(texts))
    except files.BadLineError as error:
        raise InputError(f"{path} {error}.") from None
    if not isinstance(feedback, dict):
        raise InputError(f"{path} does not hold a JSON object.")
    return read_dict(feedback)


def read_dict(feedback: Mapping[str, Any]) -> tuple[Source, Layout]:
    """Only the keys named here are read, so `expected_reward` can never become a feature."""
    given = {key: value for key, value in feedback.items() if value is not None}
    if missing := [key for key in ("action", "reward") if key not in given]:
        raise InputError(
            f"A dict is read as obp's bandit_feedback, but this has no {listed(missing)}. "
            "Pass any other table as a DataFrame."
        )
    rows = arguments.length("action", given["action"])
    for key in given.keys() & {*_KEYS, "context", "pi_b", "n_rounds"}:
        found = given[key] if key == "n_rounds" else arguments.length(key, given[key])
        if found != rows:
            raise InputError(f"action has {counted(rows, 'row')}, but {key} has {found!r:.20}.")
    columns = {
        role: arguments.as_flat(key, given[key]) for key, role in _KEYS.items() if key in given
    }
    layout = Layout()
    if "context" in given:
        for name, values in arguments.as_features("context", given["context"], "x").items():
            layout.context[str(name)] = context_column(str(name))
            columns[context_column(str(name))] = values.values
    source = FrameSource(frame_over(columns, rows))
    if rows:
        _describe_actions(given, Columns(source), layout)
    known = {*_KEYS, "context", "pi_b", "n_rounds", "n_actions", "action_context"}
    if unread := [key for key in given if key not in known]:
        layout.notes.append(f"Left out these keys of the dict: {listed(unread)}.")
    return source, layout


def _describe_actions(given: dict[str, Any], table: Columns, layout: Layout) -> None:
    action = table.numbers(["action"])[:, 0]
    count = checked("n_actions", given.get("n_actions", max(int(action.max()) + 1, 1)), Count)
    table.refuse(
        lambda rows: (action[rows] % 1 != 0) | (action[rows] < 0) | (action[rows] >= count),
        f"The action is not a whole number from 0 to {count - 1}",
        show=action.item,
    )
    layout.actions = arguments.as_actions(count)
    if "action_context" in given:
        layout.arguments["action_features"] = arguments.as_action_features(
            given["action_context"], layout.actions
        )
    if "pi_b" in given:
        is_flat = np.array(given["pi_b"][:1], object).ndim == 2
        chances = arguments.as_floats("pi_b", given["pi_b"], 2 if is_flat else 3)
        if not is_flat and chances.shape[2] > 1:
            slots = table.numbers(["position"])[:, 0].astype(np.int64)
            table.refuse(
                lambda rows: (slots[rows] < 0) | (slots[rows] >= chances.shape[2]),
                "The position is outside pi_b",
            )
            chances = chances[np.arange(len(table)), :, slots]
        layout.arguments["logging_probabilities"] = arguments.as_floats("pi_b", chances, 2)

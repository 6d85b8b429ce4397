"""Trees and linear policies as JSON. Loading one runs no code."""

import json
import re
from dataclasses import asdict
from os import PathLike
from typing import Any

from banditlab.core.errors import InputError
from banditlab.core.paths import user_path
from banditlab.core.settings import Natural, checked
from banditlab.serving.fixed import FixedPolicy, Kind
from banditlab.serving.linear import LinearPolicy, Weights
from banditlab.serving.trees import Among, AtMost, Branch, IsBlank, Leaf, Node, Question, TreePolicy

FORMAT = "banditlab policy"
FORMAT_VERSION = 1
KINDS: dict[type, str] = {TreePolicy: "tree", LinearPolicy: "linear"}
Texts = tuple[str, ...]


def _as_json(policy: FixedPolicy) -> str:
    if type(policy) not in KINDS:
        raise InputError(f"Only trees and linear policies are plain data, not {policy!r:.60}.")
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": KINDS[type(policy)]}
    body = asdict(policy)
    body["training_marks"] = body.pop("training_marks")  # last, as nobody reads them
    return json.dumps(head | body, indent=1, allow_nan=False, ensure_ascii=False) + "\n"


def save_policy(policy: FixedPolicy, path: str | PathLike[str]) -> None:
    """Write a tree or a linear policy to a new file."""
    text = _as_json(policy)
    try:
        with user_path(path).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists, and may be in service. Choose another name.") from None


def load_policy(path: str | PathLike[str]) -> FixedPolicy:
    """Read and check a file from `save_policy` or `banditlab learn`."""
    if not (file := user_path(path)).is_file():
        raise InputError(f"There is no policy file {str(path)!r}.")
    try:
        data = json.loads(file.read_bytes())
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        if data["format_version"] != FORMAT_VERSION:
            raise ValueError(f"it has version {data['format_version']!r}, not {FORMAT_VERSION}")
        return _policy(data)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path} is not a policy that this banditlab reads: {reason}.") from None


def _policy(data: dict[str, Any]) -> FixedPolicy:
    actions = checked("actions", data["actions"], Texts)
    if not actions or len(set(actions)) < len(actions):
        raise ValueError("its actions are missing or repeated")
    if not all(re.fullmatch("[0-9a-f]{16}", mark) for mark in data["training_marks"]):
        raise ValueError("its training_marks are damaged")
    columns = {name: checked(name, kind, Kind) for name, kind in data["columns"].items()}
    common: dict[str, Any] = {
        "actions": actions,
        "columns": columns,
        "softmax": checked("softmax", data["softmax"], bool),
        "training_marks": checked("training_marks", data["training_marks"], Texts),
    }

    def column(name: str, kind: Kind) -> str:
        if columns.get(name) != kind:
            raise ValueError(f"{name!r} is not among its {kind} columns")
        return name

    def weights(values: Any) -> Weights:
        if len(values) != len(actions):
            raise ValueError(f"{len(values)} weights stand for {len(actions)} actions")
        return tuple(checked("a weight", value, float) for value in values)

    def question(given: dict[str, Any]) -> Question:
        if "levels" in given:
            return Among(column(given["column"], "text"), checked("levels", given["levels"], Texts))
        name = column(given["column"], "number")
        if len(given) == 1:
            return IsBlank(name)
        threshold = checked("threshold", given["threshold"], float)
        return AtMost(name, threshold, checked("blank", given["blank"], bool | None))

    def node(given: dict[str, Any]) -> Node:
        if "question" in given:
            return Branch(question(given["question"]), node(given["yes"]), node(given["no"]))
        if given["action"] not in actions:
            raise ValueError(f"a leaf plays {given['action']!r}, which is not among its actions")
        return Leaf(given["action"], checked("rows", given["rows"], Natural))

    if data["kind"] == "tree":
        if sorted(fallback := checked("fallback", data["fallback"], Texts)) != sorted(actions):
            raise ValueError("its fallback must list each action once")
        return TreePolicy(**common, root=node(data["root"]), fallback=fallback)
    if data["kind"] != "linear":
        raise ValueError(f"its kind is {data['kind']!r}")
    return LinearPolicy(
        **common,
        intercept=weights(data["intercept"]),
        slopes={column(name, "number"): weights(w) for name, w in data["slopes"].items()},
        blanks={name: weights(data["blanks"][name]) for name in data["slopes"]},
        levels={
            column(name, "text"): {text: weights(w) for text, w in terms.items()}
            for name, terms in data["levels"].items()
        },
    )

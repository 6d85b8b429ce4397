"""From a typed key=value to an override that Hydra reads as it was meant."""

import re
from typing import Any, get_args

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from banditlab.cli import hints
from banditlab.cli.command import Command
from banditlab.core.errors import InputError
from banditlab.core.paths import user_path

# A name, whose own settings stand beside it: reward_model=forest reward_model.max_depth=3.
NAMED_PARTS = ("reward_model", "learner", "outcome_model", "treatment_model")
# Settings of a part that hold paths or column names.
TEXT_IN_PARTS = {"data", "label", "context", "file", "model", "column", "log"}
_TOP_LEVEL_COMMA = re.compile(r",(?![^\[]*\])")


def as_override(command: Command, key: str, text: str, is_sweep: bool) -> Override:
    if key in command.groups:
        items = _TOP_LEVEL_COMMA.split(text) if is_sweep else [text]
        if command.groups[key].takes_several:
            items = [item if item.startswith("[") else f"[{item}]" for item in items]
        elif "[" in text:
            raise InputError(f"{key} takes one name. To sweep several, write -m {key}=a,b.")
        line = f"{key}={','.join(items)}"
    else:
        if "." in key:
            is_text = key.rpartition(".")[2] in TEXT_IN_PARTS
        else:
            setting = command.settings[key]
            is_switch = isinstance(setting.default, bool) or _allows(setting.kind, False)
            is_switched = is_switch and text.lower() in ("true", "false")
            is_text = _allows(setting.kind, str) and not is_switched
        path = f"{key}.name" if key in NAMED_PARTS else key
        line = f"++{path}={_quoted(text, is_sweep) if is_text or key in NAMED_PARTS else text}"
    try:
        (override,) = OverridesParser.create().parse_overrides([line])
    except HydraException:
        raise InputError(
            f"{key}={text} cannot be read. Write lists as [a,b], and quote text."
        ) from None
    if override.is_sweep_override() and not is_sweep:
        hint = hints.for_several_values(command, key, text)
        raise InputError(f"{key}={text} has several values. {hint}")
    return override


def _allows(kind: Any, wanted: object) -> bool:
    """Whether an annotation has a type or a literal anywhere in it."""
    return kind is wanted or any(_allows(part, wanted) for part in get_args(kind))


def _quoted(text: str, is_sweep: bool) -> str:
    """A path or a name must not be taken for a number or a formula."""
    if not is_path(text):
        if is_sweep and len(values := _TOP_LEVEL_COMMA.split(text)) > 1:
            return ",".join(_quoted(value, False) for value in values)
        if text.startswith("[") and text.endswith("]"):
            items = re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+?)\s*(?:,|$)""", text[1:-1])
            return f"[{','.join(_quoted(item, False) for item in items)}]"
        if text in ("null", "true", "false"):
            return text
        text = unquoted(text)
    # OmegaConf would read ${...} as a reference, and a backslash before it as an escape.
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(literal, Quote.single).with_quotes()


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def is_path(text: str) -> bool:
    return bool(text) and len(text) < 255 and user_path(text).exists()

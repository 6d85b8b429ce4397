"""What a user who typed something else is likely to have meant."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from typing import get_args, get_origin

from banditlab.cli import presets
from banditlab.cli.building import find_class
from banditlab.cli.command import Command
from banditlab.core.errors import InputError, listed, suggestion

MOST_OFFERED = 15  # settings in a message; the help page has room for more


def for_stray_word(command: str, words: list[str], at: int) -> str:
    """`words[at]` is not of the form key=value."""
    word, before, after = words[at], "".join(words[:at]), "".join(words[at + 1 : at + 2])
    if word.startswith("--") and word.strip("-") not in ("", "cfg"):
        key, _, value = word.lstrip("-").partition("=")
        pair = shlex.quote(f"{key.replace('-', '_')}={value or after or 'VALUE'}")
        return f"Settings have no dashes: write {pair}."
    if before.count("[") > before.count("]"):
        return "Write a list with no spaces, or in quotes: 'key=[a, b]'."
    if re.search(r"\.\w+$", word) and command not in ("simulate", "study"):
        return f"Write {shlex.quote(('data=' if command == 'effect' else 'log=') + word)}."
    return f"Quote a value that has spaces, and see `banditlab {command} --help`."


def for_unknown_key(command: Command, key: str, typed: dict[str, str]) -> str:
    if paths := list(_in_parts(command, key, typed)):
        return f"It belongs to a part: write {listed(f'{path}=' for path in paths)}."
    top = key.partition(".")[0]
    hint = suggestion(top if top in command.keys else key, command.keys)
    is_long = hint.startswith("Choose") and len(command.keys) > MOST_OFFERED
    return f"`banditlab {command.name} --help` lists them." if is_long else hint


def _in_parts(command: Command, key: str, typed: dict[str, str]) -> Iterator[str]:
    """The full keys of the chosen policies, environments and estimators that have this setting."""
    for name, group in command.groups.items():
        for member in re.findall(r"[\w-]+", typed[name]) if name in typed else group.defaults:
            with suppress(InputError):  # its own mistake comes next
                part = find_class(presets.load(group.folder, member, name, command.name), name)
                if key in (setting.name for setting in fields(part)):
                    yield f"{name}.{member}.{key}" if group.takes_several else f"{name}.{key}"


def for_several_values(command: Command, key: str, text: str) -> str:
    kind = command.settings[key].kind if key in command.settings else tuple
    if tuple in (kind, *map(get_origin, (kind, *get_args(kind)))):
        return f"Add -m to sweep them, or write [{text}]."
    if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        return f"For one number, write {text.replace(',', '_')}; to sweep, add -m."
    return "Add -m to sweep them."

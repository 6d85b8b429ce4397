"""The words after a command's name, sorted into its settings and the runner's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from banditlab.cli import hints, presets
from banditlab.cli.command import Command
from banditlab.cli.overrides import NAMED_PARTS, as_override, is_path, unquoted
from banditlab.core.errors import InputError
from banditlab.core.paths import user_path
from banditlab.reports.figures.files import FORMATS, checked_formats

MOST_JOBS = 1024
SWEEP_FLAGS = ("-m", "--multirun")


@dataclass(frozen=True)
class Request:
    overrides: dict[str, Override]  # by the key as the user knows it
    typed: dict[str, str]  # the same as text, with an experiment's settings written out
    is_sweep: bool
    shows_config: bool
    out: Path | None
    figures: tuple[str, ...]
    launcher: dict[str, str]
    n_jobs: int | None

    @property
    def swept(self) -> list[str]:
        return [key for key, override in self.overrides.items() if override.is_sweep_override()]

    def names(self, key: str) -> list[str]:
        """Every file that a group's override names, in any cell."""
        override = self.overrides[key]
        values = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
        flat = [item for v in values for item in (v if isinstance(v, list) else [v])]
        return [getattr(name, "text", str(name)) for name in flat if name is not None]


def parse(command: Command, arguments: list[str]) -> Request:
    words = " \0".join(arguments).replace("--cfg \0job", "--cfg=job").split(" \0")
    is_sweep = any(flag in words for flag in SWEEP_FLAGS)
    pairs = [word for word in words if word and word not in (*SWEEP_FLAGS, "--cfg=job")]
    typed = _typed(command.name, pairs, command.respell)
    if name := typed.pop("experiments", None):
        settings, sweep = _experiment(command, name, typed)
        typed, is_sweep = settings | sweep | typed, is_sweep or bool(sweep)
    out = unquoted(typed.pop("out", ""))
    figures = figure_formats(typed.pop("figures", None), every=is_sweep)
    launcher = {key: typed.pop(key) for key in list(typed) if re.match(r"hydra[./]", key)}
    _check_launcher(launcher, is_sweep)
    n_jobs = _jobs(typed.get("n_jobs", "null"))
    # How many cells run at once changes no number, so it is no part of a cell's config.
    if is_sweep or "n_jobs" not in command.settings:
        typed.pop("n_jobs", None)
    _refuse_unknown(command, typed)
    return Request(
        overrides={key: as_override(command, key, text, is_sweep) for key, text in typed.items()},
        typed=typed,
        is_sweep=is_sweep,
        shows_config="--cfg=job" in words,
        out=user_path(out) if out else None,
        figures=figures,
        launcher=launcher,
        n_jobs=n_jobs,
    )


def _typed(
    command: str, words: list[str], respell: Callable[[str, str], tuple[str, str]] | None = None
) -> dict[str, str]:
    typed: dict[str, str] = {}
    for at, word in enumerate(words):
        key, equals, text = word.lstrip("+").partition("=")
        if not equals or key.startswith("-"):
            hint = hints.for_stray_word(command, words, at)
            raise InputError(f"{word!r} is not of the form key=value. {hint}")
        key, text = respell(key, text) if respell else (key, text)
        if typed.setdefault(key, text) != text:
            raise InputError(f"{key} is given twice, as {typed[key]} and as {text}.")
    return typed


def folder_and_settings(command: str, arguments: list[str]) -> tuple[Path, dict[str, str]]:
    """The arguments of a command that works on an earlier one's folder."""
    folders = [word for word in arguments if "=" not in word or is_path(word)]
    if len(folders) != 1:
        raise InputError(f"Name one folder, as in `banditlab {command} outputs/my_sweep`.")
    settings = _typed(command, [word for word in arguments if word not in folders])
    return user_path(folders[0]), settings


def figure_formats(text: str | None, every: bool) -> tuple[str, ...]:
    if text is None:
        return FORMATS if every else FORMATS[:1]
    return checked_formats(re.findall(r"[^\s,'\"\[\]]+", text.lower()))


def _check_launcher(settings: dict[str, str], is_sweep: bool) -> None:
    for key in settings:
        if not re.match(r"hydra(/launcher$|\.launcher\.)", key):
            raise InputError(
                f"{key} is not a setting. Hydra's are hydra/launcher and hydra.launcher.KEY; "
                "name the folder with out=."
            )
        if not is_sweep or "hydra/launcher" not in settings:
            raise InputError(f"{key} is for sweeps: it needs -m and hydra/launcher=NAME.")


def _jobs(text: str) -> int | None:
    if text in ("null", "-1", "0"):
        return None
    if not (text.isdecimal() and 0 < int(text) <= MOST_JOBS):
        raise InputError(f"n_jobs must be one whole number from 1 to {MOST_JOBS:,}, not {text}.")
    return int(text)


def _experiment(command: Command, name: str, typed: dict[str, str]) -> tuple[dict[str, str], ...]:
    """An experiment's settings and its sweep, less those of parts that the user has replaced."""
    contents = presets.load("experiments", name, "experiments")
    contents.pop("question", None)
    if (owner := contents.pop("command", command.name)) != command.name:
        raise InputError(f"experiments={name} belongs to `banditlab {owner}`.")

    def still_applies(key: str) -> bool:
        group, _, rest = key.partition(".")
        if group not in typed or group not in command.groups:
            return key not in typed
        if command.groups[group].takes_several:
            return rest.partition(".")[0] in re.findall(r"[\w-]+", typed[group])
        return typed[group] == contents.get(group)

    sweep = {
        key: ",".join(map(_as_typed, values)) if isinstance(values, list) else str(values)
        for key, values in (contents.pop("sweep", None) or {}).items()
    }
    settings = {key: _as_typed(value) for key, value in contents.items()}
    return tuple(
        dict(command.respell(key, text) for key, text in part.items() if still_applies(key))
        for part in (settings, sweep)
    )


def _as_typed(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_as_typed(item)}' for key, item in value.items())}}}"
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _refuse_unknown(command: Command, typed: dict[str, str]) -> None:
    for key in typed:
        top, dot, _ = key.partition(".")
        if top not in command.keys or (dot and top not in (*command.groups, *NAMED_PARTS)):
            hint = hints.for_unknown_key(command, key, typed)
            raise InputError(f"{key} is not a setting of {command.name}. {hint}")

"""Have Hydra compose the config of each cell of a request."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import deepcopy
from itertools import islice, product
from typing import Any, NamedTuple

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from banditlab.cli import presets
from banditlab.cli.building import find_class, with_defaults
from banditlab.cli.command import Command, Config, Outcome
from banditlab.cli.overrides import NAMED_PARTS
from banditlab.cli.request import Request
from banditlab.core.errors import InputError
from banditlab.core.parallel import Progress
from banditlab.core.settings import annotations, checked
from banditlab.experiments.provenance import Inputs, versions

MOST_CELLS = 100_000
Point = dict[str, Override]  # one value of each swept key
_CHOICES: ContextVar[Config] = ContextVar("choices")


class Composed(NamedTuple):
    config: Config
    choices: Config  # the files that each group took

    def run(self, command: Command, progress: Progress) -> Outcome:
        _CHOICES.set(self.choices)
        return command.run(self.config, progress)


def choice(key: str) -> Any:
    """The file that the running cell took for a group."""
    return _CHOICES.get()[key]


@contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(" ".join(str(error).strip().splitlines()[:2])) from error


def hydra_started() -> hydra.initialize_config_module:
    """Every config is in Hydra's store, so it is pointed at a package that has none.

    Plain `initialize` would read the source of every frame on the stack to find its caller.
    """
    return hydra.initialize_config_module("banditlab.cli.commands", "banditlab", "1.3")


class Grid:
    """The cells of a request. A single run is a grid of one.

    Composing takes Hydra a tenth of a second, so it composes once for each choice of files, and
    the swept values are set on copies.
    """

    def __init__(self, command: Command, request: Request) -> None:
        self.command, self.request, self.inputs = command, request, Inputs()
        self._axes = {key: _values(key, request.overrides[key]) for key in request.swept}
        self._bases: dict[tuple[str, ...], Composed] = {}
        if math.prod(map(len, self._axes.values())) > MOST_CELLS:
            raise InputError(f"This sweep is over the limit of {MOST_CELLS:,} cells. Split it up.")
        self._members = self._register()

    def points(self) -> Iterator[Point]:
        return (dict(zip(self._axes, v, strict=True)) for v in product(*self._axes.values()))

    def kind(self, point: Point) -> tuple[str, ...]:
        """Cells of one kind use the same classes, and so the same compiled code."""
        return tuple(str(o.input_line) for key, o in point.items() if key in self.command.groups)

    def compose(self, point: Point) -> Composed:
        if (kind := self.kind(point)) not in self._bases:
            self._bases[kind] = self._base(point)
        config, choices = deepcopy(self._bases[kind])
        for key, override in point.items():
            if key not in self.command.groups and self._applies(key, choices):
                _set(config, override.key_or_group.split("."), override.value())
        if "${" in repr(config):
            with hydra_errors():
                resolved: Any = OmegaConf.to_container(OmegaConf.create(config), resolve=True)
            config = resolved
        return Composed(config, choices)

    def record(self, config: Config) -> Config:
        """What `banditlab repeat` needs, once `inputs` has seen every cell."""
        seeds = [override.value() for override in self._axes.get("seed", ())]
        return {
            "command": self.command.name,
            "is_sweep": self.request.is_sweep,
            "settings": self.request.typed,
            "seed": seeds or config.get("seed"),
            "versions": versions(),
            "inputs": self.inputs.digests,
        }

    def _base(self, point: Point) -> Composed:
        overrides = self.request.overrides | point
        choices = {
            key: overrides[key].value() if key in overrides else group.default
            for key, group in self.command.groups.items()
        }
        lines = [str(o.input_line) for key, o in overrides.items() if self._applies(key, choices)]
        with hydra_errors(), hydra_started():
            config: Any = OmegaConf.to_container(hydra.compose("banditlab", lines))
        return Composed(config, choices)

    def _applies(self, key: str, choices: Config) -> bool:
        """A policy's settings are passed over in those cells of a sweep that do not have it."""
        group, member, *_ = *key.split("."), None
        if group not in self._axes or not isinstance(choices.get(group), list):
            return True
        return member not in self._members[group] or member in choices[group]

    def _register(self) -> dict[str, list[str]]:
        """Store the named files under the keys that they fill, so they need no @package line."""
        store, members = ConfigStore.instance(), {}
        defaults: list[Any] = ["_self_"]
        for key, group in self.command.groups.items():
            is_typed = key in self.request.overrides
            members[key] = self.request.names(key) if is_typed else group.defaults
            for name in members[key]:
                package = f"{key}.{name}" if group.takes_several else key
                store.store(
                    name, presets.load(group.folder, name, key, self.command.name), key, package
                )
                if not (path := presets.choices(group.folder)[name]).is_relative_to(
                    presets.SHIPPED / group.folder
                ):
                    self.inputs.file(path)
            defaults.append({key: group.default})
        settings = {
            key: {"name": setting.default} if key in NAMED_PARTS else setting.default
            for key, setting in self.command.settings.items()
        }
        for key in settings:  # an earlier command in this process may have had a group of that name
            store.repo.pop(key, None)
        store.store("banditlab", {"defaults": defaults, **settings})
        return members


def _values(key: str, override: Override) -> list[Override]:
    if not override.is_discrete_sweep():
        raise InputError(f"{key} needs a list of values, as in a,b,c or range(1,10).")
    with hydra_errors():
        texts = list(islice(override.sweep_string_iterator(), MOST_CELLS + 1))
        if not 0 < len(texts) <= MOST_CELLS:
            raise InputError(f"{key} must sweep 1 to {MOST_CELLS:,} values.")
        lines = [f"{override.get_key_element()}={text}" for text in texts]
        return OverridesParser.create().parse_overrides(lines)


def _set(node: Config, path: list[str], value: Any) -> None:
    name, *rest = path
    if not rest and not isinstance(value, dict):
        node[name] = value
        return
    if not isinstance(node.get(name), dict):
        node[name] = {}
    for keys, item in [(rest, value)] if rest else (([key], item) for key, item in value.items()):
        _set(node[name], keys, item)


def filled(node: Any, path: str = "") -> Any:
    """A config with every default spelled out, and each number in its setting's own type."""
    if not isinstance(node, dict):
        return node
    if "_target_" not in node:
        return {key: filled(value, f"{path}.{key}".lstrip(".")) for key, value in node.items()}
    owner: type = find_class(node, path)
    settings, kinds = with_defaults(node, path), annotations(owner)
    for key, value in settings.items():
        if key in kinds and isinstance(value, int | float):
            with suppress(InputError):  # the run will refuse it
                settings[key] = checked(key, value, kinds[key])
    return settings


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(filled(config), sort_keys=False, allow_unicode=True)

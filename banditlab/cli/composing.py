"""Hand a request to Hydra, which composes each cell's config and launches it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from banditlab.cli import presets
from banditlab.cli.building import with_defaults
from banditlab.cli.command import Command, Config
from banditlab.cli.overrides import NAMED_PARTS, Request
from banditlab.core.errors import InputError


def launch(
    command: Command, request: Request, task: Callable[[Config], None], scratch: Path | None = None
) -> None:
    """Call `task` on each cell's config. A sweep needs `scratch` for Hydra's own files."""
    _register(command, request, scratch)
    refusals: list[InputError] = []

    @hydra.main(version_base="1.3", config_path=None, config_name="banditlab")
    def cell(config: DictConfig) -> None:
        plain: Any = OmegaConf.to_container(config, resolve=True)
        try:
            task(plain)
        except InputError as error:  # Hydra would print a line of its own before ours
            refusals.append(error)

    lines = [str(override.input_line) for override in request.overrides.values()]
    arguments = ["banditlab", *(["--multirun"] if scratch else []), *lines]
    try:
        with patch.object(sys, "argv", arguments), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
            cell()
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(" ".join(str(error).strip().splitlines()[:2])) from error
    if refusals:
        raise refusals[0]


def _register(command: Command, request: Request, scratch: Path | None) -> None:
    """Store the named files under the keys that they fill, so that they need no @package line."""
    store = ConfigStore.instance()
    defaults: list[Any] = ["_self_"]
    for key, group in command.groups.items():
        default = [group.default] if isinstance(group.default, str) else group.default or []
        for name in request.names(key) if key in request.overrides else default:
            package = f"{key}.{name}" if group.takes_several else key
            store.store(name, presets.load(group.folder, name, key), key, package)
        defaults.append({key: group.default})
    defaults += [{f"override hydra/{kind}_logging": "none"} for kind in ("job", "hydra")]
    settings = {
        key: {"name": setting.default} if key in NAMED_PARTS else setting.default
        for key, setting in command.settings.items()
    }
    places = {
        "run": {"dir": "."},
        "sweep": {"dir": str(scratch).replace("${", r"\${"), "subdir": "."},
        "output_subdir": None,
    }
    store.store("banditlab", {"defaults": defaults, **settings, "hydra": places})


def choice(key: str) -> Any:
    """The file that the running cell took for a group."""
    return HydraConfig.get().runtime.choices[key]


def as_yaml(config: Config) -> str:
    """The config with every default filled in."""

    def filled(node: Any, path: str) -> Any:
        if not isinstance(node, dict):
            return node
        if "_target_" in node:
            return with_defaults(node, path)
        return {key: filled(value, f"{path}.{key}".lstrip(".")) for key, value in node.items()}

    return yaml.safe_dump(filled(config, ""), sort_keys=False, allow_unicode=True)

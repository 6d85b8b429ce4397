"""From config to the objects of the Python interface."""

import importlib
import pkgutil
import sys
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from banditlab.cli.command import Config
from banditlab.cli.presets import FOLDERS
from banditlab.core.errors import InputError, listed, suggestion
from banditlab.core.settings import Named, SettingError, Settings

T = TypeVar("T", bound=Settings)


def find_class(node: Config, path: str) -> type[Settings]:
    name = node.get("_target_")
    if not isinstance(name, str):
        raise InputError(f"{path} needs a line `_target_: module.Class` in its YAML file.")
    if not name.startswith("banditlab."):
        # Last on the path, so that no file of the user's can stand in for a library.
        folders = map(str, (Path.cwd(), *(Path.cwd() / folder for folder in FOLDERS)))
        sys.path += [folder for folder in folders if folder not in sys.path]
        importlib.invalidate_caches()  # a folder may have been made since Python last looked
    try:
        found = pkgutil.resolve_name(":".join(name.rsplit(".", 1)))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{path} names {name}, which cannot be imported: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, Settings) and is_dataclass(found)):
        raise InputError(f"{path} names {name}, which is no policy, environment or estimator.")
    return found


def with_defaults(node: Config, path: str) -> Config:
    """A part's config with every setting spelled out."""
    schema = fields(find_class(node, path))
    defaults = {
        setting.name: setting.default for setting in schema if setting.default is not MISSING
    }
    return {"_target_": node["_target_"], **defaults, **node}


def build(node: Config, path: str, kind: type[T]) -> T:
    found = find_class(node, path)
    if not issubclass(found, kind):
        raise InputError(f"{path} names {found.__name__}, which is no {kind.__name__.lower()}.")
    settings = {
        key: _instantiated(value, f"{path}.{key}")
        for key, value in node.items()
        if key != "_target_"
    }
    try:
        return found.from_keywords(settings)
    except SettingError as error:
        raise InputError(f"{path}.{error}") from None
    except TypeError as error:  # a setting without a default is missing, or a method is
        raise InputError(f"{path}: {error}.") from error


def _instantiated(value: Any, path: str) -> Any:
    """A setting may be an object with a `_target_` of its own, such as a scikit-learn model."""
    if not (isinstance(value, dict) and "_target_" in value):
        return value
    try:
        return instantiate(value, _convert_="all")
    except InstantiationException as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"{path} cannot be made: {cause}") from None


def build_each(nodes: Config | None, path: str, kind: type[T]) -> list[T]:
    """The chosen members of a group, each called by its file's name unless it has a label."""
    chosen = {
        name: n for name, n in (nodes or {}).items() if isinstance(n, dict) and "_target_" in n
    }
    for name in (nodes or {}).keys() - chosen.keys():
        hint = f"Those in this run are {listed(chosen)}" if chosen else "This run has none"
        raise InputError(
            f"{path}.{name} is not in this run. {hint}; set one's settings as {path}.NAME.KEY=."
        )
    return [labelled(build(node, f"{path}.{name}", kind), name) for name, node in chosen.items()]


def labelled(part: T, name: str) -> T:
    if isinstance(part, Named) and part.label is None and part.name != name:
        return replace(part, label=name)
    return part


def build_reward_model(node: Config) -> Any:
    from banditlab.estimators.reward_models import named_model  # `simulate` needs no estimator

    settings = dict(node)
    name = str(settings.pop("name"))
    return named_model(name, **settings) if settings else name


def refuse_unknown(node: Config, path: str, known: list[str]) -> None:
    for key in node:
        if key not in known:
            raise InputError(f"{path}.{key} is not a setting. {suggestion(key, known)}")

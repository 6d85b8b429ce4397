"""The YAML files that name things: ours, and those in the working directory."""

import re
import shlex
import textwrap
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from banditlab.core.errors import InputError, suggestion

PACKAGE = Path(__file__).parents[1]
# A wheel holds the folders inside the package; a checkout holds them beside it.
SHIPPED = PACKAGE / "presets" if (PACKAGE / "presets").is_dir() else PACKAGE.parent
FOLDERS = ("environments", "policies", "estimators", "experiments")
HELP_INDENT = 27


def _files(root: Path, folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((root / folder).glob("*.yaml"))}


def choices(folder: str) -> dict[str, Path]:
    return _files(Path.cwd(), folder) | _files(SHIPPED, folder)


def offered(folder: str, command: str) -> dict[str, Path]:
    """The choices that suit a command: `effect` shares a folder with the off-policy estimators."""
    if folder != "estimators":
        return choices(folder)

    def suits(path: Path) -> bool:
        text = path.read_text(errors="replace")
        is_ours = re.search(r"^_target_: banditlab\.", text, re.MULTILINE)
        return not is_ours or ("banditlab.effects." in text) == (command == "effect")

    return {name: path for name, path in choices(folder).items() if suits(path)}


def load(folder: str, name: str, key: str, command: str = "") -> dict[str, Any]:
    """The contents of the file that `key=name` asks for. No other file is parsed."""
    known = offered(folder, command)
    if name not in known:
        among = f"{folder} of {command}" if name in choices(folder) else folder
        if (command, key) == ("evaluate", "target") and not get_close_matches(name, known):
            kind = "model" if Path(name).is_file() else "column"
            pair = shlex.quote(f"target.{kind}={name}")
            raise InputError(f"target={name} is not a policy. For a {kind}, write {pair}.")
        raise InputError(f"{key}={name} is not among the {among}. {suggestion(name, known)}")
    own = _files(Path.cwd(), folder).get(name)
    if own and not own.samefile(known[name]):
        raise InputError(f"{folder}/{own.name} has the name of a built-in one. Rename your file.")
    return read_yaml(known[name])


def read_yaml(path: Path) -> dict[str, Any]:
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException
    from yaml import YAMLError

    try:
        contents = OmegaConf.to_container(OmegaConf.load(path))
    except (YAMLError, OmegaConfBaseException, UnicodeError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(contents, dict):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    return {str(key): value for key, value in contents.items()}


def with_choices(page: str, command: str) -> str:
    """A help page with each {folder} replaced by the names that are on offer."""
    for folder in FOLDERS:
        names = [name for name, path in offered(folder, command).items() if _is_for(path, command)]
        lines = textwrap.wrap(", ".join(names) or "none yet", 100 - HELP_INDENT)
        page = page.replace(f"{{{folder}}}", ("\n" + " " * HELP_INDENT).join(lines))
    return page


def _is_for(path: Path, command: str) -> bool:
    """An experiment names its command, and a part that suits only some has a line `# For:`."""
    line = re.search(r"^(?:command|# For): (.*)", path.read_text(errors="replace"), re.MULTILINE)
    return not line or command in re.findall(r"\w+", line[1])

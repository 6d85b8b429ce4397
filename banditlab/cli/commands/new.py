"""banditlab new"""

import keyword
import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from banditlab.cli.presets import FOLDERS, SHIPPED
from banditlab.core.errors import InputError, suggestion

# For each kind, its folder and a command that tries it.
KINDS = {
    "policy": ("policies", "simulate 'policies=[{},linucb]' rounds=2000 replications=5"),
    "environment": ("environments", "simulate environments={}"),
    "estimator": ("estimators", "study 'estimators=[{},dr]' replications=50"),
}


def main(arguments: list[str]) -> None:
    if len(arguments) != 2:
        raise InputError(f"Write `banditlab new {'|'.join(KINDS)} NAME`.")
    kind, name = arguments
    if kind not in KINDS:
        raise InputError(f"There is no template for {kind!r}. {suggestion(kind, KINDS)}")
    folder, example = KINDS[kind]
    class_name = name.title().replace("_", "")
    is_reserved = keyword.iskeyword(name) or class_name in ("None", "True", "False", "Learner")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or is_reserved or name == "null":
        raise InputError(f"{name!r} cannot be a name. Use lower-case words, such as my_{kind}.")
    if (SHIPPED / folder / f"{name}.yaml").exists():
        raise InputError(f"{name} is a built-in {kind}. Choose another name.")
    template = (files("banditlab.cli") / "templates" / f"{kind}.txt").read_text(encoding="utf-8")
    contents = {
        Path(folder, f"{name}.py"): Template(template).substitute(Name=class_name),
        Path(folder, f"{name}.yaml"): f"_target_: {name}.{class_name}\n",
    }
    if taken := next((path for path in contents if path.exists() or path.is_symlink()), None):
        raise InputError(f"{taken} exists already, and nothing was written. Choose another name.")
    if find_spec(name) or any(Path(other, f"{name}.py").exists() for other in (".", *FOLDERS)):
        raise InputError(f"A Python module is called {name} already. Choose another name.")
    Path(folder).mkdir(exist_ok=True)
    for path, text in contents.items():
        path.write_text(text, encoding="utf-8")
    print(f"Wrote {' and '.join(map(str, contents))}. Try it with:")
    print(f"  banditlab {example.format(name)}")

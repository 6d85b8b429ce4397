"""Fingerprints of everything besides the config that decides a run's numbers."""

import ast
import hashlib
import json
import platform
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from banditlab.core.errors import InputError
from banditlab.logs.files import find_files
from banditlab.logs.obp import item_file

PACKAGE = Path(__file__).parents[1]
LIBRARIES = ("banditlab", "numpy", "scipy", "numba", "pandas", "scikit-learn", "pyarrow")
DATA_KEYS = ("log", "data", "file")
CLASS_KEYS = ("_target_", "name")


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def versions() -> dict[str, str]:
    """Of Python and the numerical libraries. `source` tells two checkouts of one release apart."""
    source = digest_of([file_digest(path) for path in sorted(PACKAGE.rglob("*.py"))])
    libraries = {name: version(name) for name in LIBRARIES}
    return {"python": platform.python_version(), **libraries, "source": source}


@dataclass(frozen=True)
class Input:
    path: Path
    name: str  # relative to the working directory if it lies there, so that a project can move
    digest: str
    stamp: tuple[int, int]

    @classmethod
    def read(cls, path: Path) -> "Input":
        path, stamp = path.absolute(), _stamp(path)
        name = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return cls(path, name.as_posix(), file_digest(path), stamp)

    @property
    def is_code(self) -> bool:
        return self.path.suffix == ".py"

    def has_changed(self) -> bool:
        return _stamp(self.path) != self.stamp and file_digest(self.path) != self.digest


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass
class Inputs:
    """Finds the user's files that a config depends on, and reads each of them once."""

    _by_text: dict[tuple[str, str], list[Input]] = field(default_factory=dict)
    _by_path: dict[Path, Input] = field(default_factory=dict)

    def of(self, config: dict[str, Any]) -> list[Input]:
        texts = list(_texts("", config))
        for key, text in texts:
            if (key, text) not in self._by_text:
                paths = [*_data_files(key, text), *_code_files(key, text)]
                self._by_text[key, text] = list(map(self.file, paths))
        return list(dict.fromkeys(found for text in texts for found in self._by_text[text]))

    def file(self, path: Path) -> Input:
        if path not in self._by_path:
            self._by_path[path] = Input.read(path)
        return self._by_path[path]

    @property
    def digests(self) -> dict[str, str]:
        return {found.name: found.digest for found in self._by_path.values()}


def _texts(key: str, node: Any) -> Iterator[tuple[str, str]]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _texts(name, value)
    elif isinstance(node, list | tuple):
        for value in node:
            yield from _texts(key, value)
    elif isinstance(node, str):
        yield key, node


def _data_files(key: str, text: str) -> list[Path]:
    # A bare wildcard, as in context=[geo_*], stands for columns.
    if key in DATA_KEYS or re.search(r"[./]", text) or not re.search(r"[*?\[]", text):
        with suppress(InputError):  # most text names no file
            paths = find_files(text)
            items = [item_file([path]) for path in paths] if key == "log" else []
            return [*paths, *filter(None, items)]
    return []


def _code_files(key: str, text: str) -> list[Path]:
    """The module that a class's name points to, and the user's modules that it imports."""
    package = text.partition(".")[0]
    if not re.fullmatch(r"\w+(\.\w+)+", text) or package in (*LIBRARIES, "sklearn"):
        return []
    installed = {*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")}
    own = [Path(entry).absolute() for entry in ("", *sys.path) if entry not in installed]
    home = []  # of a package that the user has installed, whose other imports are libraries
    if key in CLASS_KEYS and (spec := find_spec(package)):
        places = spec.submodule_search_locations or filter(None, [spec.origin])
        home = [Path(place).absolute().parent for place in places]

    def files(module: str, beside: Path | None = None) -> Iterator[Path]:
        roots = [*own, *home] if module.partition(".")[0] == package else own
        return _module_files(module, [beside] if beside else roots)

    found: list[Path] = []
    waiting = list(files(text))
    while waiting:
        if (path := waiting.pop()) not in found:
            found.append(path)
            waiting += (file for module in _imports(path) for file in files(*module))
    return found


def _module_files(module: str, roots: Iterable[Path]) -> Iterator[Path]:
    parts = module.split(".")
    for root in roots if parts[0] != "banditlab" else ():
        for depth in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:depth])
            yield from filter(Path.is_file, (Path(f"{stem}.py"), stem / "__init__.py"))


def _imports(path: Path) -> Iterator[tuple[str, Path | None]]:
    """Each module that a file may import, in its functions too, and the folder if relative."""
    with suppress(SyntaxError, ValueError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                beside = path.parents[node.level - 1] if node.level else None
                for alias in node.names:
                    yield ".".join(filter(None, (node.module, alias.name))), beside

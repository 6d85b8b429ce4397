"""An output folder in which nothing is ever overwritten."""

import filecmp
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from banditlab.core.errors import InputError

FORMAT_VERSION = 1
MANIFEST = ".banditlab.json"  # the files here that we wrote
USUAL_FILES = ("result.json", "report.html", "summary.csv", "config.yaml")


def check_folder(folder: Path, names: Iterable[str] = USUAL_FILES) -> None:
    """Refuse, before any work is done, a folder in which one of `names` is someone else's."""
    if blocking := next((p for p in (folder, *folder.parents) if p.is_file()), None):
        raise InputError(f"out={folder} cannot be a folder, because {blocking} is a file.")
    ours = _our_files(folder)
    for name in names:
        if (folder / name).exists() and name not in ours:
            raise InputError(
                f"{folder / name} was not written by banditlab, and would be overwritten. "
                "Choose another folder with out=."
            )


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """A place to write files, which reach `folder` only once all are written.

    A different earlier result there moves to `folder/earlier/<number>`.
    """
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as name:
        draft = Path(name)
        yield draft
        names = sorted(p.relative_to(draft).as_posix() for p in draft.rglob("*") if p.is_file())
        try:
            check_folder(folder, names)
        except InputError as error:
            shutil.copytree(draft, kept := _unused(folder / "unplaced"))
            raise InputError(f"{error}\nThis run's files are in {kept}.") from None
        _set_aside(folder, draft)
        (folder / MANIFEST).write_text(
            json.dumps({"format_version": FORMAT_VERSION, "files": names})
        )
        _move(names, draft, folder)


def _our_files(folder: Path) -> list[str]:
    try:
        names = json.loads((folder / MANIFEST).read_text())["files"]
    except FileNotFoundError:
        return []
    inside = folder.resolve()
    return [
        n for n in names if (folder / n).is_file() and (folder / n).resolve().is_relative_to(inside)
    ]


def _set_aside(folder: Path, draft: Path) -> None:
    earlier = _our_files(folder)
    if len(filecmp.cmpfiles(folder, draft, earlier, shallow=False)[0]) < len(earlier):
        _move([*earlier, MANIFEST], folder, _unused(folder / "earlier"))


def _unused(parent: Path) -> Path:
    return next(path for number in count(1) if not (path := parent / str(number)).exists())


def _move(names: list[str], source: Path, destination: Path) -> None:
    for name in names:
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(destination / name)

"""An output folder in which nothing is ever overwritten."""

import filecmp
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from banditlab.core.errors import InputError
from banditlab.experiments.store import RECORD, read_json, write_json

MANIFEST = ".banditlab.json"  # the files here that we wrote
USUAL_FILES = ("result.json", "report.html", "summary.csv", "config.yaml", RECORD)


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
def publishing(folder: Path, adding: bool = False) -> Iterator[Path]:
    """A place to write files, which reach `folder` only once all are written.

    A different earlier result there moves to `folder/earlier/<number>`. When `adding` to a
    result, only the files that would change do.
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
        kept_names = sorted(set(_our_files(folder)) - set(names)) if adding else []
        # From here on files are only renamed, so a full disk cannot leave half a result.
        write_json(draft / MANIFEST, {"files": sorted(names + kept_names)}, sync=True)
        _set_aside(folder, draft, kept_names)
        _move([MANIFEST, *names], draft, folder)


def _our_files(folder: Path) -> list[str]:
    try:
        names = read_json(folder / MANIFEST)["files"]
    except FileNotFoundError:
        return []
    inside = folder.resolve()
    return [
        n for n in names if (folder / n).is_file() and (folder / n).resolve().is_relative_to(inside)
    ]


def _set_aside(folder: Path, draft: Path, kept_names: list[str]) -> None:
    earlier = [name for name in _our_files(folder) if name not in kept_names]
    if len(filecmp.cmpfiles(folder, draft, earlier, shallow=False)[0]) < len(earlier):
        (place := _unused(folder / "earlier")).mkdir(parents=True)
        shutil.copy(folder / MANIFEST, place)
        _move(earlier, folder, place)


def _unused(parent: Path) -> Path:
    return next(path for number in count(1) if not (path := parent / str(number)).exists())


def _move(names: list[str], source: Path, destination: Path) -> None:
    for name in names:
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(destination / name)

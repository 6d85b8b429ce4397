import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib  # noqa: F401 (with it loaded, commands fork no process to draw in)
import pytest

from banditlab.cli.main import main

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data and reference values, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return SHARED


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a `banditlab` command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["banditlab", *shlex.split(line), *map(str, more)])
        try:
            main()
            failure = None
        except SystemExit as stop:
            failure = stop.code or None
        printed = capsys.readouterr()
        return SimpleNamespace(stdout=printed.out, stderr=printed.err, failure=failure)

    yield run
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]

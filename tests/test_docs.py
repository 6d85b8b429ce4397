"""Every `python` and `sh` block of each page runs, in order, in an empty folder."""

import re
import runpy
import subprocess
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|yaml|csv)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# file: (\S+)\n")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, cli, monkeypatch):
    script = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    for language, code in BLOCK.findall(page.read_text()):
        if named := FILE.match(code):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(code[named.end() :])
        elif language == "python":
            exec(compile(code, page.name, "exec"), vars(script))
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("banditlab "):
                    command = re.sub(r"\s+#.*", "", line.removeprefix("banditlab "))
                    assert cli(command).failure is None, line
                else:
                    subprocess.run(line, shell=True, check=True)


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_reference_is_that_of_the_code():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    values = [value for *_, values in script["sections"]() for value in values]
    assert [value.__name__ for value in values if not script["meaning"](value)] == []
    assert script["PAGE"].read_text("utf-8") == script["text"](), "Run python docs/reference.py"

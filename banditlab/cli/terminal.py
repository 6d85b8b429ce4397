"""What the user sees in the terminal."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from banditlab.core.parallel import Progress
from banditlab.reports.document import Report

MOST_ROWS = 60
QUIET_SECONDS = 10  # between lines of progress, when there is no terminal to draw a bar on
TONES = {"better": "bold green", "worse": "bold red"}


def _text(words: object, style: str = "") -> Text:
    """Never markup, and never a control code from someone's data."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(words)), style)


def print_report(report: Report, folder: Path) -> None:
    console = Console(soft_wrap=True, width=None if sys.stdout.isatty() else 1000)
    console.print(_text(report.title, TONES.get(report.tone, "bold")))
    for line in report.lines:
        console.print(_text(line))
    for warning in report.warnings:
        console.print(_text(f"Warning: {warning}", "yellow"))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in report.table.columns:
        table.add_column(_text(name), overflow="fold")
    for row in report.table.to_numpy()[:MOST_ROWS]:
        table.add_row(*map(_text, row))
    console.print(table, soft_wrap=False)
    if len(report.table) > MOST_ROWS:
        console.print(f"The first {MOST_ROWS} of {len(report.table):,} rows; summary.csv has all.")
    for note in report.notes:
        console.print(_text(note, "dim"))
    console.print(_text(f"Report, figures and tables: {folder / 'report.html'}"))


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    if sys.stderr.isatty():
        from rich.progress import Progress as Bar

        with Bar(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None)  # it pulses while code is being compiled
            yield lambda share: bar.update(task, completed=share, total=1)
        return
    last = time.monotonic()

    def now_and_then(share: float) -> None:
        nonlocal last
        if time.monotonic() - last >= QUIET_SECONDS:
            last = time.monotonic()
            print(f"{label}: {share:.0%}", file=sys.stderr)

    yield now_and_then

"""A figure as image files, and as the data from which it can be drawn again."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from banditlab.core.errors import InputError, listed

FORMATS = ("png", "svg", "pdf")
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or else each title is placed by measuring its whole panel, at every pass
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
    "grid.color": "#e8e8e8",
    "font.size": 10,
    "legend.frameon": False,
    "figure.dpi": 130,
    "savefig.dpi": "figure",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "banditlab",  # with no dates either, the same figure has the same bytes
    "text.parse_math": False,  # a name with dollar signs is text
}


def checked_formats(names: str | Iterable[str]) -> tuple[str, ...]:
    formats = (names,) if isinstance(names, str) else tuple(names)
    for name in set(formats) - set(FORMATS):
        raise InputError(
            f"figures cannot be {name}. Choose from {listed(FORMATS)}, or [] for none."
        )
    return formats


def save_figure(draw: partial[None], path: Path, formats: Iterable[str] = ()) -> None:
    """As a PNG at `path`, and beside it in any other `formats`."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    with rc_context(STYLE):
        figure = Figure(figsize=(7.5, 4.2), layout=(layout := ConstrainedLayoutEngine()))
        FigureCanvasAgg(figure)
        draw(figure)
        # Left to `savefig`, each format would lay it out again and draw it twice.
        layout.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(path, pil_kwargs={"compress_level": 3})
        for suffix, date in (("svg", "Date"), ("pdf", "CreationDate")):
            if suffix in formats:
                figure.savefig(path.with_suffix(f".{suffix}"), metadata={date: None})


def as_stored(draw: partial[None]) -> dict[str, Any]:
    tables = {k: v for k, v in draw.keywords.items() if isinstance(v, pd.DataFrame)}
    return {
        "name": f"{draw.func.__module__.rpartition('.')[2]}.{draw.func.__name__}",
        "values": {key: value for key, value in draw.keywords.items() if key not in tables},
        "tables": {key: table.to_dict("tight") for key, table in tables.items()},
        "dates": {key: [c for c in t if t[c].dtype.kind == "M"] for key, t in tables.items()},
    }


def from_stored(stored: dict[str, Any]) -> partial[None]:
    draw = None
    # The folder may be someone else's, and must not be able to name any other function.
    if name := re.fullmatch(r"([a-z]+)\.(draw_[a-z_]+)", stored["name"]):
        with suppress(ImportError, AttributeError):
            draw = getattr(import_module(f"{__package__}.{name[1]}"), name[2])
    if draw is None:
        raise InputError(f"The stored figure {stored['name']!r} is not one of banditlab's.")
    tables = {key: pd.DataFrame.from_dict(rows, "tight") for key, rows in stored["tables"].items()}
    for key, table in tables.items():
        for column in stored["dates"][key]:
            table[column] = pd.to_datetime(table[column], format="ISO8601")
    return partial(draw, **stored["values"], **tables)

"""The look of every figure, and the marks that they share."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

# Okabe and Ito's palette, which stays distinct with colour blindness, less its pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
MARKERS = "osD^vPX"
GREY = "#777777"
REACH = 1.96  # standard errors in a 95% band
LONGEST_LABEL = 40
WIDEST_LINEAR_RATIO = 50
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "font.size": 10,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "text.parse_math": False,  # a name with dollar signs is text
}


def save_figure(draw: Callable[[Figure], None], path: Path) -> None:
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(7.5, 4.2), layout="constrained")
        draw(figure)
        figure.savefig(path, pil_kwargs={"compress_level": 3})


def short(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= LONGEST_LABEL else f"{text[:18]}…{text[-21:]}"


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour, dash and marker for each name, to be kept throughout a report."""
    return {
        name: {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": DASHES[index // len(COLOURS) % len(DASHES)],
            "marker": MARKERS[(index + index // len(COLOURS)) % len(MARKERS)],
        }
        for index, name in enumerate(dict.fromkeys(names))
    }


def add_legend(figure: Figure, looks: dict[str, dict[str, Any]], **changes: Any) -> None:
    handles = [Line2D([], [], markersize=4, **look | changes) for look in looks.values()]
    figure.legend(handles, [short(name) for name in looks], loc="outside right upper")


def plain_ticks(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))


def log_if_spread(axes: Axes, values: "pd.Series[float]") -> None:
    """Use a log scale where one large value would flatten all the others."""
    if 0 < WIDEST_LINEAR_RATIO * values.min() < values.max():
        axes.set_yscale("log")
        axes.set_ylim(values.min() / 4, 2 * values.max())
        plain_ticks(axes.yaxis)


def draw_curves(figure: Figure, curves: pd.DataFrame, y: str) -> Axes:
    """A measure over the rounds, one line a policy, with 95% bands."""
    axes, looks = figure.subplots(), styles(curves["policy"])
    for name, look in looks.items():
        curve = curves[curves["policy"] == name]
        rounds, reach = curve["round"], _reach(curve, y)
        axes.plot(rounds, curve[y], color=look["color"], linestyle=look["linestyle"])
        axes.fill_between(
            rounds, curve[y] - reach, curve[y] + reach, color=look["color"], alpha=0.2, lw=0
        )
    axes.set(xlabel="round", xlim=(0, curves["round"].max()))
    axes.locator_params("x", nbins=5)
    plain_ticks(axes.xaxis)
    plain_ticks(axes.yaxis)
    add_legend(figure, looks, marker="")
    return axes


def draw_measure(
    axes: Axes, table: pd.DataFrame, x: str, y: str, series: str, looks: dict[str, dict[str, Any]]
) -> None:
    """A measure against a setting, one line a series, with 95% error bars."""
    settings = list(dict.fromkeys(table[x]))
    is_numeric = all(isinstance(v, int | float) and not isinstance(v, bool) for v in settings)
    for index, (name, look) in enumerate(looks.items()):
        part = table[table[series] == name]
        if is_numeric:
            part = part.sort_values(x)
            places = part[x].to_numpy(float)
        else:
            dodge = 0.5 * ((index + 0.5) / len(looks) - 0.5)
            places, look = (
                np.array([settings.index(v) for v in part[x]]) + dodge,
                look | {"linestyle": ""},
            )
        axes.errorbar(places, part[y], _reach(part, y), markersize=4, capsize=2, **look)
    if is_numeric:
        _numeric_axis(axes, settings)
    else:
        is_crowded = sum(len(short(value)) for value in settings) > 30
        slant: Any = {"rotation": 30, "ha": "right"} if is_crowded else {}
        axes.set_xticks(range(len(settings)), [short(value) for value in settings], **slant)
        axes.set_xlim(-0.5, len(settings) - 0.5)
    axes.set_xlabel(x)


def _reach(table: pd.DataFrame, y: str) -> Any:
    if f"{y}_low" in table:
        return np.abs([table[y] - table[f"{y}_low"], table[f"{y}_high"] - table[y]])
    return REACH * table[f"{y}_std_error"].to_numpy(float)


def _numeric_axis(axes: Axes, values: Sequence[float]) -> None:
    if min(values) > 0 and max(values) >= 10 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    if len(values) <= 7:
        axes.set_xticks(sorted(values))
    plain_ticks(axes.xaxis)

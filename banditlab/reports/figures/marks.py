"""The colours and marks that all figures share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# Okabe and Ito's palette, which stays distinct with colour blindness, less its pale yellow.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# No twelve colours are safe alone, so lines past the palette are also dashed.
COLOURS = (*PALETTE, "#882255", "#332288", "#999933", "#BBBBBB", "#663300")
MOST_MARKED = 25  # values of a setting; beyond that, bars and markers would hide the lines
DASHES = ("-", "--", ":", "-.")
MARKERS = "osD^vPX"
GREY = "#777777"
REACH = 1.96  # standard errors on each side of a mean
NUDGE = 0.012  # of an axis, between one series' marks and the next's
LONGEST_LABEL = 40
WIDEST_LINEAR_RATIO = 50


def short(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= LONGEST_LABEL else f"{text[:18]}…{text[-21:]}"


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour, dash and marker for each name, to be kept throughout a report."""
    return {
        name: {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": DASHES[index // len(PALETTE) % len(DASHES)],
            "marker": MARKERS[(index + index // len(PALETTE)) % len(MARKERS)],
        }
        for index, name in enumerate(dict.fromkeys(names))
    }


def add_legend(figure: Figure, looks: dict[str, dict[str, Any]], **changes: Any) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], markersize=4, **look | changes) for look in looks.values()]
    figure.legend(handles, [short(name) for name in looks], loc="outside right upper")


def plain_ticks(axis: Any) -> None:
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")


def percent_ticks(axis: Any) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * abs(share):z.4g}%")


def log_if_spread(axes: Axes, values: pd.Series[float]) -> None:
    """Use a log scale where one large value would flatten all the others."""
    if 0 < WIDEST_LINEAR_RATIO * values.min() < values.max():
        axes.set_yscale("log")
        axes.set_ylim(values.min() / 4, 2 * values.max())
        plain_ticks(axes.yaxis)


def draw_intervals(axes: Axes, table: pd.DataFrame, measure: str, colours: list[str]) -> None:
    """One labelled row for each of the table's, from the top down."""
    places = np.arange(len(table))
    axes.hlines(places, table[f"{measure}_low"], table[f"{measure}_high"], colours, lw=2.5)
    axes.scatter(table[measure], places, c=colours, zorder=3)
    axes.set_yticks(places, [short(name) for name in table.index])
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)


def draw_curves(figure: Figure, curves: pd.DataFrame, y: str) -> Axes:
    axes, looks = figure.subplots(), styles(curves["policy"])
    draw_bands(axes, curves, y, looks)
    add_legend(figure, looks, marker="")
    return axes


def draw_bands(axes: Axes, curves: pd.DataFrame, y: str, looks: dict[str, dict[str, Any]]) -> None:
    """A measure over the rounds, one line a policy, with bands."""
    for name, curve in curves.groupby("policy", sort=False):
        _draw_band(axes, curve["round"], curve, y, looks[str(name)], len(looks))
    axes.set(xlabel="round", xlim=(0, curves["round"].max()))
    axes.locator_params("x", nbins=5)
    plain_ticks(axes.xaxis)
    plain_ticks(axes.yaxis)


def _draw_band(
    axes: Axes, places: Any, table: pd.DataFrame, y: str, look: dict[str, Any], lines: int
) -> None:
    below, above = np.broadcast_to(_reach(table, y), (2, len(table)))
    axes.plot(places, table[y], color=look["color"], linestyle=look["linestyle"])
    opacity = 0.2 if lines <= len(PALETTE) else 0.1
    axes.fill_between(
        places, table[y] - below, table[y] + above, color=look["color"], alpha=opacity, lw=0
    )


def draw_measure(
    axes: Axes, table: pd.DataFrame, x: str, y: str, series: str, looks: dict[str, dict[str, Any]]
) -> None:
    """A measure against a setting, one line a series, with error bars."""
    if table[x].isna().any():
        table = table.assign(**{x: table[x].astype(object).fillna("null")})
    settings = list(dict.fromkeys(table[x]))
    is_numeric = all(isinstance(v, int | float) and not isinstance(v, bool) for v in settings)
    is_numeric &= len(settings) > 1  # a single value has no axis to be nudged along
    for index, (name, look) in enumerate(looks.items()):
        part = table[table[series] == name]
        if is_numeric:
            part = part.sort_values(x)
            places = _nudged(part[x].to_numpy(float), settings, index - (len(looks) - 1) / 2)
        else:
            dodge = 0.5 * ((index + 0.5) / len(looks) - 0.5)
            places, look = (
                np.array([settings.index(v) for v in part[x]]) + dodge,
                look | {"linestyle": ""},
            )
        if is_numeric and len(settings) > MOST_MARKED:
            _draw_band(axes, places, part, y, look, len(looks))
        else:
            axes.errorbar(places, part[y], _reach(part, y), markersize=4, capsize=2, **look)
    if is_numeric:
        _numeric_axis(axes, settings)
    else:
        is_crowded = sum(len(short(value)) for value in settings) > 30
        slant: Any = {"rotation": 30, "ha": "right"} if is_crowded else {}
        axes.set_xticks(range(len(settings)), [short(value) for value in settings], **slant)
        axes.set_xlim(-0.5, len(settings) - 0.5)
    axes.set_xlabel(x)


def _is_logarithmic(values: Sequence[float]) -> bool:
    return min(values) > 0 and max(values) >= 10 * min(values)


def _nudged(places: Any, settings: Sequence[float], steps: float) -> Any:
    """Moved a little along the axis, so that error bars do not hide one another."""
    low, high, share = min(settings), max(settings), NUDGE * steps
    if len(settings) > MOST_MARKED:
        return places
    return (
        places * (high / low) ** share
        if _is_logarithmic(settings)
        else places + (high - low) * share
    )


def _reach(table: pd.DataFrame, y: str) -> Any:
    if f"{y}_low" in table:
        ends = table[[f"{y}_low", f"{y}_high"]].to_numpy(float).T
        return np.abs(np.where(np.isfinite(ends), ends, np.nan) - table[y].to_numpy(float))
    return REACH * table[f"{y}_std_error"].to_numpy(float)


def _numeric_axis(axes: Axes, values: Sequence[float]) -> None:
    if _is_logarithmic(values):
        axes.set_xscale("log")
        axes.set_xticks([], minor=True)
    if len(values) <= 7:
        axes.set_xticks(sorted(values))
    plain_ticks(axes.xaxis)

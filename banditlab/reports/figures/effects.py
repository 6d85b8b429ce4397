"""The figures of an effect that was found by comparing like with like.

`contrast` is one action's part of result.json, with its `name`, `control` and `bias_scale`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from banditlab.effects.diagnostics import IMBALANCE, largest_bias
from banditlab.reports.figures.marks import COLOURS, GREY, draw_intervals, percent_ticks, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ROWS = 40
MOST_COVARIATES = 25


def _draw_rows(figure: Figure, table: pd.DataFrame, colours: list[str], label: str) -> Axes:
    """One interval a row. One without an end runs off the edge."""
    table = table[["value", "value_low", "value_high"]].head(MOST_ROWS)
    finite = np.append(table.to_numpy()[np.isfinite(table.to_numpy())], 0)
    margin = 0.1 * (np.ptp(finite) or 1)
    low, high = finite.min() - margin, finite.max() + margin
    figure.set_size_inches(7.5, 1.1 + 0.32 * len(table))
    axes = figure.subplots()
    draw_intervals(axes, table.clip(low, high), "value", colours[: len(table)])
    axes.axvline(0, color="black", lw=1)
    axes.set(xlabel=label, xlim=(low, high))
    return axes


def draw_estimates(figure: Figure, table: pd.DataFrame, lead: str, label: str) -> None:
    shades, several = {"naive": GREY, lead: COLOURS[0]}, table["action"].nunique() > 1
    colours = [shades.get(estimator, COLOURS[5]) for estimator in table["estimator"]]
    pairs = zip(table["action"], table["estimator"], strict=True)
    names = [f"{action}: {name}" if several else name for action, name in pairs]
    _draw_rows(figure, table.set_axis(names), colours, label)


def draw_segments(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    colours = [COLOURS[0]] * len(table)
    axes = _draw_rows(figure, table.set_index("segment"), colours, "effect (dashed: overall)")
    axes.axvline(contrast["value"], color=GREY, lw=1, ls="--")


def draw_overlap(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    axes, width = figure.subplots(), table["high"] - table["low"]
    for sign, side, name, colour in (
        (1, "treated", short(contrast["name"]), COLOURS[0]),
        (-1, "control", short(contrast["control"]), GREY),
    ):
        shares = sign * table[side] / table[side].sum()
        axes.bar(table["low"], shares, width, align="edge", color=colour, label=f"got {name}")
    percent_ticks(axes.yaxis)
    axes.set(xlabel="chance of being treated", ylabel="share of rows", xlim=(0, 1))
    figure.legend(loc="outside upper center", ncols=2)


def draw_balance(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    worst = table[["raw", "weighted"]].abs().max(axis=1).nlargest(MOST_COVARIATES).index
    rows, places = table.loc[worst], np.arange(len(worst))
    figure.set_size_inches(7.5, 1.5 + 0.28 * len(rows))
    axes = figure.subplots()
    axes.axvspan(-IMBALANCE, IMBALANCE, color="#f0f0f0", zorder=0)
    axes.axvline(0, color="black", lw=1)
    axes.scatter(rows["raw"], places, color=COLOURS[1], marker="x", label="as they are")
    if not np.allclose(rows["raw"], rows["weighted"]):
        axes.scatter(rows["weighted"], places, color=COLOURS[0], label="after weighting")
    axes.set_yticks(places, [short(name) for name in rows["covariate"]])
    some = f" (the worst {len(rows)})" * (len(rows) < len(table))
    axes.set(xlabel=f"treated minus control, in standard deviations{some}")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(loc="outside upper center", ncols=2)


def draw_sensitivity(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    value, axes, strongest = contrast["value"], figure.subplots(), table.head(3)
    needed = contrast["sensitivity"]["robustness_value"]
    across, up = (
        np.linspace(0, min(0.99, max(2.5 * needed, 0.01, *1.2 * strongest[name])), 200)
        for name in ("of_treatment", "of_outcome")
    )
    sign = 1 if value >= 0 else -1
    left = value - sign * largest_bias(contrast["bias_scale"], up[:, None], across)
    axes.clabel(axes.contour(across, up, left, 7, colors=GREY, linewidths=0.7), fontsize=8)
    if left.min() < 0 < left.max():
        axes.contour(across, up, left, [0], colors=COLOURS[1], linewidths=2.5)
    for name, x, y in strongest[["covariate", "of_treatment", "of_outcome"]].to_numpy():
        axes.scatter(x, y, color=COLOURS[0], zorder=3, clip_on=False)
        axes.annotate(short(name), (x, y), xytext=(5, 5), textcoords="offset points")
    percent_ticks(axes.xaxis)
    percent_ticks(axes.yaxis)
    axes.grid(visible=False)
    axes.set_xlabel("share of the treatment's remaining variation that it explains")
    axes.set_ylabel("share of the outcome's")

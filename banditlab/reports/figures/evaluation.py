"""The figures of an evaluation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from banditlab.reports.figures.marks import (
    COLOURS,
    GREY,
    REACH,
    draw_intervals,
    percent_ticks,
    plain_ticks,
    short,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TONES = {"better": COLOURS[2], "worse": COLOURS[1], "cannot_tell": GREY}


def _draw_lifts(axes: Axes, table: pd.DataFrame) -> None:
    draw_intervals(axes, table, "lift", [TONES[verdict] for verdict in table["verdict"]])
    axes.axvline(0, color="black", lw=1)
    axes.set_xlabel("lift over the logging policy")


def draw_answer(
    figure: Figure, lifts: pd.DataFrame, values: pd.DataFrame, target: str, logged: float
) -> None:
    figure.set_size_inches(9.5, 1.3 + 0.32 * max(len(lifts), len(values)))
    left, right = figure.subplots(1, 2)
    _draw_lifts(left, lifts)
    left.set_title("Is it better?")
    draw_intervals(right, values, "value", [COLOURS[0], *[COLOURS[5]] * (len(values) - 1)])
    right.axvline(logged, color="black", lw=1)
    right.set(title=f"Value of {short(target)}", xlabel="reward a row (the line: as logged)")


def draw_values(figure: Figure, table: pd.DataFrame, logged: float, unit: str) -> None:
    figure.set_size_inches(7.5, 1.2 + 0.4 * len(table))
    axes = figure.subplots()
    draw_intervals(axes, table, "value", [COLOURS[0]] * len(table))
    axes.axvline(logged, color="black", lw=1)
    axes.set_xlabel(f"reward a {unit} (the line: as logged)")


def draw_segments(figure: Figure, table: pd.DataFrame) -> None:
    figure.set_size_inches(7.5, 1 + 0.32 * len(table))
    _draw_lifts(figure.subplots(), table)


def draw_diagnostics(
    figure: Figure, bins: pd.DataFrame, actions: pd.DataFrame, of: int, calibration: pd.DataFrame
) -> None:
    """`actions` are some `of` the log's."""
    figure.set_size_inches(11, 3.7)
    weights, overlap, fit = figure.subplots(1, 3)

    shares = {"of rows": bins["rows"] / bins["rows"].sum(), "of weight": bins["share_of_weight"]}
    _draw_pairs(weights, pd.DataFrame(shares).set_axis(list(map(_span, bins["low"], bins["high"]))))
    weights.set(title="Weights", ylabel="weight")

    _draw_pairs(overlap, actions.set_axis(["in the log", "of the target"], axis=1))
    some = f" (the {len(actions)} that differ most)" * (len(actions) < of)
    overlap.set(title="Overlap", ylabel=f"action{some}")

    predicted, reach = calibration["predicted"], REACH * calibration["std_error"]
    fit.errorbar(predicted, calibration["observed"], reach, fmt="o", ms=4, color=COLOURS[0])
    fit.axline((predicted.mean(),) * 2, slope=1, color=GREY, lw=1)
    fit.locator_params(nbins=4)
    fit.set(title="Reward model", xlabel="predicted reward", ylabel="observed reward")


def _span(low: float, high: float) -> str:
    return "0" if low == 0 else f"under {high:g}" if low < 0.1 else f"{low:,.12g} to {high:,.12g}"


def _draw_pairs(axes: Axes, shares: pd.DataFrame) -> None:
    places = np.arange(len(shares))
    for offset, colour, (name, share) in zip(
        (-0.2, 0.2), (GREY, COLOURS[0]), shares.items(), strict=True
    ):
        axes.barh(places + offset, share, 0.4, color=colour, label=f"share {name}")
    axes.set_yticks(places, [short(name) for name in shares.index])
    axes.invert_yaxis()
    percent_ticks(axes.xaxis)
    axes.locator_params("x", nbins=4)
    axes.grid(axis="y", visible=False)
    axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.45, -0.08),
        ncols=2,
        fontsize=9,
        columnspacing=1,
        handlelength=1,
    )


def draw_sequence(figure: Figure, table: pd.DataFrame) -> None:
    figure.set_size_inches(9.5, 3.6)
    x = "time" if "time" in table else "rows"
    panels = figure.subplots(1, 2)
    for axes, name in zip(panels, ("value", "lift"), strict=True):
        ends = table[f"{name}_low"], table[f"{name}_high"]
        axes.fill_between(table[x], *ends, color=COLOURS[0], alpha=0.2, lw=0)
        axes.plot(table[x], table[name], color=COLOURS[0])
        axes.set(title=name.capitalize(), xlabel=x)
        axes.margins(x=0)
        if table[x].dtype.kind != "M":
            axes.locator_params("x", nbins=5)
            plain_ticks(axes.xaxis)
    panels[1].axhline(0, color="black", lw=1)


def draw_distribution(figure: Figure, curves: pd.DataFrame) -> None:
    axes = figure.subplots()
    rewards = [curves.index[0], *curves.index]
    for name, colour in (("as_logged", GREY), ("under_target", COLOURS[0])):
        axes.step(
            rewards, [0, *curves[name]], where="post", color=colour, label=name.replace("_", " ")
        )
    axes.set(xlabel="reward", ylabel="share of decisions at or below it")
    axes.legend(loc="lower right")

"""The standard picture of each natural experiment. `contrast` is as in `effects`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from banditlab.reports.figures.effects import MOST_ROWS
from banditlab.reports.figures.marks import COLOURS, GREY, REACH, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _points(axes: Axes, x: Any, table: pd.DataFrame, colour: str, label: str = "") -> None:
    reach = REACH * table["std_error"]
    axes.errorbar(x, table["outcome"], reach, fmt="o", ms=4, lw=1, color=colour, label=label)


def _details(contrast: dict[str, Any], key: str) -> Any:
    return next(estimate for estimate in contrast["estimates"].values() if key in estimate)


def draw_first_stage(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    axes, x = figure.subplots(), table["treatment"]
    _points(axes, x, table, COLOURS[0])
    centre = [np.average(table[name], weights=table["rows"]) for name in ("treatment", "outcome")]
    ends = np.array([x.min(), x.max()])
    for name, colour, dash in ((contrast["estimator"], COLOURS[0], "-"), ("naive", GREY, "--")):
        if name in contrast["estimates"]:
            line = centre[1] + contrast["estimates"][name]["value"] * (ends - centre[0])
            axes.plot(ends, line, dash, color=colour, label=f"slope by {short(name)}")
    axes.set(xlabel="mean treatment, in groups that the instruments make", ylabel="mean outcome")
    axes.legend()


def draw_threshold(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    axes, found = figure.subplots(), _details(contrast, "lines")
    _points(axes, table["running"], table, GREY)
    for sign, (level, slope) in zip((-1, 1), found["lines"], strict=True):
        gaps = np.array([0, sign * found["bandwidth"]])
        axes.plot(found["cutoff"] + gaps, level + slope * gaps, color=COLOURS[0], lw=2.5, zorder=3)
    axes.axvline(found["cutoff"], color="black", lw=1)
    axes.set(xlabel="running variable (the lines span the bandwidth)", ylabel="mean outcome")


def draw_tie_breaker(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    axes = figure.subplots()
    axes.axvspan(*_details(contrast, "window")["window"], color="#f0f0f0", zorder=0)
    for group, colour, label in ((0, GREY, "control"), (1, COLOURS[0], "treated")):
        rows = table[table["group"] == group]
        _points(axes, rows["running"], rows, colour, label)
    axes.set(xlabel="running variable (shaded: randomised)", ylabel="mean outcome")
    axes.legend()


def _bars(axes: Axes, x: Any, table: pd.DataFrame, colours: Any) -> None:
    axes.vlines(x, table["value_low"], table["value_high"], colours, lw=2)
    axes.scatter(x, table["value"], c=colours, zorder=3)


def draw_event_study(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    axes = figure.subplots()
    _bars(axes, table["event"], table, np.where(table["event"] < 0, GREY, COLOURS[0]).tolist())
    axes.axhline(0, color="black", lw=1)
    axes.axvline(-0.5, color=GREY, lw=1, ls="--")
    axes.locator_params("x", integer=True)
    axes.set(xlabel="periods since the start", ylabel="effect")


def draw_series(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    figure.set_size_inches(8, 7.5)
    panels, periods, observed = figure.subplots(3, sharex=True), table["period"], table["observed"]
    panels[0].plot(periods, observed, color="black", label="observed")
    panels[0].plot(periods, table["counterfactual"], "--", color=COLOURS[0], label="if untreated")
    band: Any = {"color": COLOURS[0], "alpha": 0.2, "lw": 0}
    ends = (observed - table[name] for name in ("effect_high", "effect_low"))
    panels[0].fill_between(periods, *ends, **band)
    panels[0].set_ylabel("outcome")
    panels[0].legend()
    for axes, name in zip(panels[1:], ("effect", "cumulative"), strict=True):
        axes.plot(periods, table[name], color=COLOURS[0])
        axes.fill_between(periods, table[f"{name}_low"], table[f"{name}_high"], **band)
        axes.axhline(0, color="black", lw=1)
        axes.set_ylabel("effect in each period" if name == "effect" else "cumulative effect")
    for axes in panels:
        axes.axvline(periods[table["after"]].iloc[0], color=GREY, lw=1, ls="--")


def draw_split_door(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    axes, places = figure.subplots(), np.arange(len(table))
    _bars(axes, places, table, COLOURS[0])
    axes.axhline(_details(contrast, "raw_rate")["raw_rate"], color=GREY, ls="--", label="raw rate")
    axes.axhline(0, color="black", lw=1)
    labels = zip(table["independence"], table["windows"], strict=True)
    axes.set_xticks(places, [f"p ≥ {least:g}\n{count:,} windows" for least, count in labels])
    axes.set_ylabel("clicks caused by a visit")
    figure.legend(loc="outside upper center")


def draw_shares(figure: Figure, table: pd.DataFrame, contrast: dict[str, Any]) -> None:
    rows = table[table["measure"].str.startswith("share of ")].nlargest(MOST_ROWS, "before")
    figure.set_size_inches(7.5, 1.3 + 0.4 * len(rows))
    axes, places = figure.subplots(), np.arange(len(rows))
    for offset, name, colour in ((-0.2, "before", GREY), (0.2, "after", COLOURS[0])):
        axes.barh(places + offset, 100 * rows[name], 0.4, color=colour, label=name)
    axes.set_yticks(places, [short(name.removeprefix("share of ")) for name in rows["measure"]])
    axes.invert_yaxis()
    axes.set_xlabel("share of choices, %")
    figure.legend(loc="outside upper center", ncols=2)

"""The figures of simulations, replays, studies and rankings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from banditlab.reports.figures.marks import (
    COLOURS,
    GREY,
    add_legend,
    draw_curves,
    draw_measure,
    log_if_spread,
    percent_ticks,
    plain_ticks,
    short,
    styles,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_regret(figure: Figure, curves: pd.DataFrame) -> None:
    axes = draw_curves(figure, curves, "regret")
    axes.set(ylabel="cumulative regret", ylim=(0, None))
    log_if_spread(axes, curves.groupby("policy")["regret"].last())


def draw_reward(figure: Figure, curves: pd.DataFrame, logged: float) -> None:
    # The mean of the first few rounds is mostly noise, and would set the scale.
    curves = curves[curves["round"] >= curves["round"].max() // 50]
    axes = draw_curves(figure, curves, "mean_reward")
    axes.axhline(logged, color=GREY, lw=1, zorder=1)
    axes.set(xlabel="round kept", ylabel="mean reward so far")


def draw_accuracy(figure: Figure, curves: pd.DataFrame, level: float) -> None:
    figure.set_size_inches(11, 3.6)
    looks = styles(curves["estimator"])
    panels = figure.subplots(1, 3)
    for axes, title in zip(panels, ("Bias", "RMSE", "Coverage"), strict=True):
        draw_measure(axes, curves, "rows", title.lower(), "estimator", looks)
        axes.set_title(title)
    panels[0].axhline(0, color=GREY, lw=1, zorder=1)
    panels[1].set_ylim(bottom=0)
    panels[2].axhline(level, color=GREY, lw=1, zorder=1)
    panels[2].set_ylim(top=1.005)
    percent_ticks(panels[2].yaxis)
    add_legend(figure, looks)


def draw_ranking(figure: Figure, summary: pd.DataFrame, curves: pd.DataFrame) -> None:
    figure.set_size_inches(7.5, 1 + 0.32 * len(summary))
    axes = figure.subplots()
    places = summary.index.get_indexer(pd.Index(curves["estimator"]))
    spread = (curves["problem"] % 11 - 5) / 20
    axes.scatter(curves["relative_rmse"], places + spread, 6, COLOURS[5], alpha=0.6, lw=0)
    axes.scatter(summary["relative_rmse"], range(len(summary)), 40, COLOURS[1], zorder=3)
    axes.axvline(1, color=GREY, lw=1)
    axes.set_xscale("log", base=2)
    axes.set_xticks([], minor=True)
    plain_ticks(axes.xaxis)
    axes.set_yticks(range(len(summary)), [short(name) for name in summary.index])
    axes.set(ylim=(len(summary) - 0.5, -0.5), xlabel="RMSE over the best classic estimator's")

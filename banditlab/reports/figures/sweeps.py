"""A sweep's figures: a panel for each combination of the settings that are not on an axis."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from banditlab.experiments.results import Sweep
from banditlab.reports.figures.marks import (
    GREY,
    add_legend,
    draw_bands,
    draw_measure,
    log_if_spread,
    percent_ticks,
    short,
    styles,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 16
MOST_ACROSS = 4
MOST_IN_PAIRS = 4  # policies; more are each drawn against the leader alone


def _thinned(table: pd.DataFrame, facets: list[str], most: int) -> pd.DataFrame:
    """The rows of at most `most` panels, whose values are spread evenly over each setting's."""
    codes = {name: pd.factorize(table[name], use_na_sentinel=False)[0] for name in facets}
    kept = {name: int(code.max()) + 1 for name, code in codes.items()}
    if _count(table, facets) <= most:
        return table
    while math.prod(kept.values()) > most:
        kept[max(kept, key=kept.__getitem__)] -= 1
    rows = [np.isin(c, np.linspace(0, c.max(), kept[name]).round()) for name, c in codes.items()]
    chosen = np.logical_and.reduce(rows)
    return table[chosen] if chosen.any() else table[:1]


def _count(table: pd.DataFrame, facets: list[str]) -> int:
    return len(table[facets].drop_duplicates()) if facets else 1


def _panels(
    figure: Figure,
    table: pd.DataFrame,
    facets: list[str],
    of: int,
    height: float = 2.7,
    **shared: Any,
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    parts = list(table.groupby(facets, sort=False, dropna=False)) if facets else [((), table)]
    if len(parts) < of:
        figure.suptitle(f"{len(parts)} of {of:,} panels", fontsize=10)
    last = table[facets[-1]].nunique(dropna=False) if facets else 1
    across = last if 1 < last <= MOST_ACROSS else min(MOST_ACROSS, math.ceil(len(parts) ** 0.5))
    down = math.ceil(len(parts) / across)
    figure.set_size_inches(max(7.5, 3.2 * across + 1.8), height * down + (1.2 if down == 1 else 0))
    grid = figure.subplots(down, across, squeeze=False, **shared)
    for axes in grid.flat[len(parts) :]:
        axes.remove()
    for axes, (values, part) in zip(grid.flat, parts, strict=False):
        titles = (f"{_brief(name)} = {_text(v)}" for name, v in zip(facets, values, strict=True))
        axes.set_title("\n".join(titles))
        yield axes, part


def _brief(key: str) -> str:
    return short(key.removeprefix("policies.").removeprefix("estimators."))


def _text(value: Any) -> str:
    return (
        "null" if pd.isna(value) else short(f"{value:.10g}" if isinstance(value, float) else value)
    )


def _alike(table: pd.DataFrame, facets: list[str], y: str) -> bool:
    """Whether one scale suits every panel."""
    keys = [table[name] for name in facets]
    heights = table[y].abs().groupby(keys, dropna=False).max() if facets else table[y].abs()
    return bool(heights.max() <= 4 * heights.min())


def draw_across(figure: Figure, sweep: Sweep, measure: str) -> None:
    """A measure against the numeric setting with the most values."""
    summary, looks = sweep.summary, styles(sweep.summary[sweep.series])

    def merit(name: str) -> tuple[bool, int]:
        return pd.api.types.is_numeric_dtype(summary[name]), summary[name].nunique()

    x = max(sweep.settings, key=merit, default=sweep.series)
    facets = [name for name in sweep.settings if name != x]
    table = _thinned(summary, facets, MOST_PANELS)
    is_shared = measure != "regret" or _alike(table, facets, measure)
    for axes, part in _panels(figure, table, facets, _count(summary, facets), sharey=is_shared):
        draw_measure(axes, part, x, measure, sweep.series, looks)
        axes.set_xlabel(_brief(x))
        if measure in ("bias", "lift", "regret", "rmse"):
            axes.axhline(0, color=GREY, lw=1, zorder=1)
        if measure == "regret":
            log_if_spread(axes, (table if is_shared else part)[measure])
        if measure == "coverage":
            percent_ticks(axes.yaxis)
            axes.set_ylim(max(np.nan_to_num(table[measure].min()) - 0.1, -0.02), 1.02)
    figure.supylabel(measure.replace("_", " "), fontsize=10)
    add_legend(figure, looks)


def draw_over_time(figure: Figure, sweep: Sweep) -> None:
    measure, looks = sweep.measures[0], styles(sweep.summary[sweep.series])
    facets = [name for name in sweep.settings if name in sweep.plan.swept]
    cells = pd.DataFrame([cell.values for cell in sweep.finished], range(len(sweep.finished)))
    chosen = [sweep.finished[row] for row in _thinned(cells, facets, MOST_PANELS).index]
    curves = sweep.table("curves", chosen).drop_duplicates([*facets, sweep.series, "round"])
    is_shared = _alike(curves, facets, measure)
    for axes, part in _panels(figure, curves, facets, _count(cells, facets), sharey=is_shared):
        draw_bands(axes, part, measure, looks)
        axes.locator_params("x", nbins=3)
        if measure == "regret":
            finals = (curves if is_shared else part).groupby([*facets, sweep.series], dropna=False)
            log_if_spread(axes, finals[measure].last())
    label = "cumulative regret" if measure == "regret" else measure.replace("_", " ")
    figure.supylabel(label, fontsize=10)
    add_legend(figure, looks, marker="")


def draw_sensitivity(figure: Figure, sweep: Sweep, measure: str) -> None:
    table, looks = sweep.sensitivity, styles(sweep.summary[sweep.series])
    table = table[table["measure"] == measure]
    table = table.rename(columns={"min": "mean_low", "max": "mean_high"})
    for axes, part in _panels(figure, table, ["setting"], 0, sharey=True):
        draw_measure(axes, part, "value", "mean", sweep.series, looks)
        axes.set(title="", xlabel=_brief(part["setting"].iloc[0]))
    figure.supylabel(f"{measure.replace('_', ' ')}: mean and range of cells", fontsize=10)
    add_legend(figure, looks)


def draw_pairs(figure: Figure, sweep: Sweep, pairs: pd.DataFrame, problems: list[str]) -> None:
    """Each difference with its interval, in the colour of the first of the pair."""
    assert sweep.contest
    series, measure, looks = (
        sweep.series,
        sweep.contest.measure,
        styles(sweep.summary[sweep.series]),
    )
    if len(looks) > MOST_IN_PAIRS:
        means = sweep.best.groupby(series)[measure].mean()
        leader = means.sort_values(ascending=sweep.contest.lower_is_better).index[0]
        pairs = _against(pairs, series, leader)
    names = list(dict.fromkeys(zip(pairs[series], pairs["against"], strict=True)))
    table, height = _thinned(pairs, problems, MOST_PANELS), 1.3 + 0.22 * len(names)
    for axes, part in _panels(
        figure, table, problems, _count(pairs, problems), height, sharey=True
    ):
        for row in part.to_dict("records"):
            look, place = looks[row[series]], names.index((row[series], row["against"]))
            ends = row["difference_low"], row["difference_high"]
            axes.plot(ends, [place, place], color=look["color"])
            axes.plot(row["difference"], place, markersize=5, **look)
        axes.axvline(0, color=GREY, lw=1, zorder=1)
        axes.locator_params("x", nbins=4)
        labels = [f"{short(one)} \N{MINUS SIGN} {short(other)}" for one, other in names]
        axes.set_yticks(range(len(names)), labels)
        axes.set_ylim(len(names) - 0.5, -0.5)
    figure.supxlabel(f"difference in {measure.replace('_', ' ')}", fontsize=10)


def _against(pairs: pd.DataFrame, series: str, leader: str) -> pd.DataFrame:
    """The pairs that have `leader`, each turned so that it comes second."""
    first = pairs[pairs[series] == leader]
    turned = first.assign(
        **{series: first["against"]},
        against=leader,
        difference=-first["difference"],
        difference_low=-first["difference_high"],
        difference_high=-first["difference_low"],
    )
    return pd.concat([pairs[pairs["against"] == leader], turned]).sort_index()

"""One table and one figure for a whole sweep."""

import math
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from banditlab.core.errors import counted
from banditlab.reports.document import Report, Section, shown
from banditlab.reports.drawing import GREY, add_legend, draw_measure, log_if_spread, short, styles

MOST_PANELS = 24


@dataclass(frozen=True)
class Columns:
    """How to read a command's summary table."""

    labels: list[str]  # the first gives a figure's lines
    measures: list[str]  # the first is drawn


def report_sweep(
    summary: pd.DataFrame, swept: list[str], columns: Columns, failures: list[str]
) -> Report:
    """`summary` stacks the cells' summaries, with a column for each of the `swept` settings."""
    labels = list(dict.fromkeys([*swept, *columns.labels]))
    settings = [name for name in labels if name not in (columns.labels[0], "verdict")]
    cells = len(summary[swept].astype(str).drop_duplicates()) if swept else 1
    text = "Bars are 95% intervals. summary.csv has every cell."
    return Report(
        title=f"A sweep of {counted(cells, 'cell')}"
        + (f" over {', '.join(swept)}" if swept else ""),
        lines=[],
        table=shown(summary, labels, columns.measures),
        result={"swept": swept, "failures": failures, "summary": summary.to_dict("records")},
        tables={"summary": summary},
        warnings=failures,
        sections=[
            Section(
                f"{columns.measures[0].capitalize()} across the sweep",
                text,
                figure=("sweep", lambda figure: draw_sweep(figure, summary, settings, columns)),
            )
        ],
    )


def draw_sweep(
    figure: Figure, summary: pd.DataFrame, settings: list[str], columns: Columns
) -> None:
    series, measure = columns.labels[0], columns.measures[0]

    def merit(name: str) -> tuple[bool, bool, int]:
        values = summary[name].nunique()
        return values > 1, pd.api.types.is_numeric_dtype(summary[name]), values

    x = max(settings, key=merit, default=series)
    facets = [name for name in settings if name != x and summary[name].nunique() > 1]
    panels = list(summary.groupby(facets, sort=False, dropna=False)) if facets else [((), summary)]
    if len(panels) > MOST_PANELS:
        figure.suptitle(f"The first {MOST_PANELS} of {len(panels):,} panels")
        panels = panels[:MOST_PANELS]
    last = summary[facets[-1]].nunique() if facets else 1
    across = last if last <= 4 else 4
    down = math.ceil(len(panels) / across)
    figure.set_size_inches(max(7.5, 3.4 * across + 1.6), max(4.2, 3 * down))
    grid = figure.subplots(down, across, sharey=True, squeeze=False)
    looks = styles(summary[series])
    for axes, (values, table) in zip(grid.flat, panels, strict=False):
        draw_measure(axes, table, x, measure, series, looks)
        axes.axhline(0, color=GREY, lw=1, zorder=1)
        axes.set_title(
            "\n".join(f"{name} = {short(v)}" for name, v in zip(facets, values, strict=True))
        )
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(measure)
        if measure == "regret":
            log_if_spread(axes, summary[measure])
    add_legend(figure, looks)

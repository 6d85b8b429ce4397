"""The figures of an effect that was found by comparing like with like."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from banditlab.effects import Contrast, Effect
from banditlab.effects.diagnostics import IMBALANCE, largest_bias
from banditlab.reports.drawing import COLOURS, GREY, short
from banditlab.reports.evaluation_figures import draw_intervals

MOST_ROWS = 40
MOST_COVARIATES = 25


def draw_rows(figure: Figure, table: pd.DataFrame, colours: list[str], label: str) -> Axes:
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


def draw_estimates(figure: Figure, result: Effect) -> None:
    table, lead, several = result.summary, result.first.lead, len(result.contrasts) > 1
    shades = {"naive": GREY, lead: COLOURS[0]}
    colours = [shades.get(estimator, COLOURS[5]) for _, estimator in table.index]
    names = [f"{action}: {name}" if several else name for action, name in table.index]
    label = "effect" if result.design == "choice" else f"effect on {short(result.roles['outcome'])}"
    draw_rows(figure, table.set_axis(names), colours, label)


def draw_segments(figure: Figure, table: pd.DataFrame, contrast: Contrast) -> None:
    colours = [COLOURS[0]] * len(table)
    axes = draw_rows(figure, table.set_index("segment"), colours, "effect (dashed: overall)")
    axes.axvline(contrast.answer.value, color=GREY, lw=1, ls="--")


def draw_overlap(figure: Figure, table: pd.DataFrame, contrast: Contrast) -> None:
    axes, width = figure.subplots(), table["high"] - table["low"]
    for sign, side, name, colour in (
        (1, "treated", short(contrast.name), COLOURS[0]),
        (-1, "control", "control", GREY),
    ):
        shares = sign * table[side] / table[side].sum()
        axes.bar(table["low"], shares, width, align="edge", color=colour, label=f"got {name}")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * abs(share):z.3g}%"))
    axes.set(xlabel="chance of being treated", ylabel="share of rows", xlim=(0, 1))
    figure.legend(loc="outside upper center", ncols=2)


def draw_balance(figure: Figure, table: pd.DataFrame, contrast: Contrast) -> None:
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


def draw_sensitivity(figure: Figure, table: pd.DataFrame, contrast: Contrast) -> None:
    answer, axes, strongest = contrast.answer, figure.subplots(), table.head(3)
    needed = (contrast.sensitivity or {})["robustness_value"]
    across, up = (
        np.linspace(0, min(0.99, max(2.5 * needed, 0.01, *1.2 * strongest[name])), 200)
        for name in ("of_treatment", "of_outcome")
    )
    sign = 1 if answer.value >= 0 else -1
    left = answer.value - sign * largest_bias(answer.bias_scale, up[:, None], across)
    axes.clabel(axes.contour(across, up, left, 7, colors=GREY, linewidths=0.7), fontsize=8)
    if left.min() < 0 < left.max():
        axes.contour(across, up, left, [0], colors=COLOURS[1], linewidths=2.5)
    for name, x, y in strongest[["covariate", "of_treatment", "of_outcome"]].to_numpy():
        axes.scatter(x, y, color=COLOURS[0], zorder=3, clip_on=False)
        axes.annotate(short(name), (x, y), xytext=(5, 5), textcoords="offset points")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid(visible=False)
    axes.set_xlabel("share of the treatment's remaining variation that it explains")
    axes.set_ylabel("share of the outcome's")

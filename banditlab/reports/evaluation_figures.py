"""The figures of an evaluation."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from banditlab.estimators import Evaluation
from banditlab.estimators.diagnostics import Diagnostics
from banditlab.reports.drawing import COLOURS, GREY, REACH, short

TONES = {"better": COLOURS[2], "worse": COLOURS[1], "cannot_tell": GREY}
MOST_ACTIONS_SHOWN = 12
MOST_TARGETS_SHOWN = 40


def draw_intervals(axes: Axes, table: pd.DataFrame, measure: str, colours: list[str]) -> None:
    """One labelled row for each of the table's, from the top down."""
    places = np.arange(len(table))
    axes.hlines(places, table[f"{measure}_low"], table[f"{measure}_high"], colours, lw=2.5)
    axes.scatter(table[measure], places, c=colours, zorder=3)
    axes.set_yticks(places, [short(name) for name in table.index])
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)


def _draw_lifts(axes: Axes, table: pd.DataFrame) -> None:
    draw_intervals(axes, table, "lift", [TONES[verdict] for verdict in table["verdict"]])
    axes.axvline(0, color="black", lw=1)
    axes.set_xlabel("lift over the logging policy")


def draw_answer(figure: Figure, result: Evaluation) -> None:
    leader, lifts = result.leader, result.summary.nlargest(MOST_TARGETS_SHOWN, "lift")
    figure.set_size_inches(9.5, 1.3 + 0.32 * max(len(lifts), len(leader.estimates)))
    left, right = figure.subplots(1, 2)
    _draw_lifts(left, lifts)
    left.set_title("Is it better?")

    value, reach = leader.estimates["value"], REACH * leader.estimates["std_error"]
    table = pd.DataFrame({"value": value, "value_low": value - reach, "value_high": value + reach})
    table.update(leader.estimates)  # any intervals that were asked for
    table.loc["headline", ["value_low", "value_high"]] = leader.interval
    draw_intervals(right, table, "value", [COLOURS[0], *[COLOURS[5]] * (len(table) - 1)])
    right.axvline(result.logged_value, color="black", lw=1)
    right.set(title=f"Value of {short(leader.name)}", xlabel="reward a row (the line: as logged)")


def draw_segments(figure: Figure, table: pd.DataFrame) -> None:
    figure.set_size_inches(7.5, 1 + 0.32 * len(table))
    _draw_lifts(figure.subplots(), table)


def draw_diagnostics(figure: Figure, found: Diagnostics) -> None:
    figure.set_size_inches(11, 3.7)
    weights, overlap, fit = figure.subplots(1, 3)

    bins = found.weights[found.weights["rows"] > 0]
    shares = {"of rows": bins["rows"] / bins["rows"].sum(), "of weight": bins["share_of_weight"]}
    _draw_pairs(weights, pd.DataFrame(shares).set_axis(list(map(_span, bins["low"], bins["high"]))))
    weights.set(title="Weights", ylabel="weight")

    # The actions on which the two policies differ most are the ones that decide the answer.
    gaps = (found.overlap["target_share"] - found.overlap["logged_share"]).abs()
    actions = found.overlap[gaps.rank(method="first", ascending=False) <= MOST_ACTIONS_SHOWN]
    _draw_pairs(overlap, actions.set_axis(["in the log", "of the target"], axis=1))
    some = f" (the {len(actions)} that differ most)" * (len(actions) < len(gaps))
    overlap.set(title="Overlap", ylabel=f"action{some}")

    table = found.calibration
    fit.errorbar(
        table["predicted"],
        table["observed"],
        REACH * table["std_error"],
        fmt="o",
        ms=4,
        color=COLOURS[0],
    )
    fit.axline((table["predicted"].mean(),) * 2, slope=1, color=GREY, lw=1)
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
    axes.xaxis.set_major_formatter(PercentFormatter(1))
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

"""The figures of a learned policy and of who gains from it."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import fill
from typing import TYPE_CHECKING, Any

import pandas as pd

from banditlab.reports.figures.marks import (
    COLOURS,
    GREY,
    draw_intervals,
    percent_ticks,
    short,
    styles,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _leaves(node: dict[str, Any], depth: int = 0) -> Iterator[tuple[int, str]]:
    if "action" in node:
        yield depth, node["action"]
    else:
        yield from (*_leaves(node["yes"], depth + 1), *_leaves(node["no"], depth + 1))


def draw_tree(figure: Figure, root: dict[str, Any]) -> None:
    """From left to right, which leaves room for long names however many leaves there are."""
    depths, ends = zip(*_leaves(root), strict=True)
    depth, looks, lines = max(depths), styles(ends), iter(range(len(ends)))
    figure.set_size_inches(3.1 * (depth + 1), 0.5 + 0.7 * len(ends))
    axes = figure.subplots()

    def place(node: dict[str, Any], column: int) -> tuple[float, float]:
        if "action" in node:
            x, y = depth, float(next(lines))
            text = f"{short(node['action'])}\n{node['rows']:,} rows"
            colour = looks[node["action"]]["color"]
        else:
            children = [place(node[answer], column + 1) for answer in ("yes", "no")]
            x, y = column, (children[0][1] + children[1][1]) / 2
            for (to_x, to_y), answer in zip(children, ("yes", "no"), strict=True):
                axes.plot([x, x, to_x], [y, to_y, to_y], color=GREY, lw=1)
                axes.text(x + 0.42, to_y - 0.04, answer, color=GREY, va="bottom", size=9)
            text, colour = fill(f"{node['question']}?", 26, max_lines=3, placeholder="…"), GREY
        box = {"boxstyle": "round,pad=0.4", "fc": "white", "ec": colour}
        axes.text(x, y, text, ha="center", va="center", bbox=box | {"lw": 1 + (colour != GREY)})
        return x, y

    place(root, 0)
    axes.set(xlim=(-0.5, depth + 0.5), ylim=(len(ends) - 0.5, -0.5))
    axes.set_axis_off()


def draw_for_whom(figure: Figure, groups: pd.DataFrame, curve: pd.DataFrame, contrast: str) -> None:
    figure.set_size_inches(10, max(3.7, 1 + 0.3 * len(groups)))
    left, right = figure.subplots(1, 2)
    draw_intervals(left, groups, "effect", [COLOURS[0]] * len(groups))
    places = range(len(groups))
    left.scatter(groups["predicted"], places, c=COLOURS[1], marker="x", zorder=4, label="predicted")
    left.axvline(0, color="black", lw=1)
    left.set(title="Effect by group", xlabel=f"effect of {short(contrast)}")
    left.legend()

    shares = curve.index.to_numpy()
    right.fill_between(shares, curve["gain_low"], curve["gain_high"], color=COLOURS[0], alpha=0.2)
    right.plot(shares, curve["gain"], color=COLOURS[0], label="most promising first")
    right.plot(shares, curve["at_random"], color=GREY, linestyle="--", label="at random")
    percent_ticks(right.xaxis)
    right.set(title="Targeting (Qini) curve", xlabel="share treated", ylabel="gain a row")
    right.legend()

"""The report of a sweep."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from banditlab.experiments.comparisons import FEWEST_TO_SPLIT, Contest
from banditlab.experiments.results import Sweep, few
from banditlab.reports.document import Report, Section, shown, with_interval
from banditlab.reports.figures import sweeps as figures

MOST_STACKED_ROWS = 1_000_000  # in a CSV file of all the cells' curves or replications
MOST_BEST_LINES = 6


def report_sweep(sweep: Sweep) -> Report:
    summary = sweep.summary
    labels = [
        name for name in dict.fromkeys([*sweep.plan.swept, *sweep.plan.labels]) if name in summary
    ]
    analyses = {name: getattr(sweep, name) for name in ("best", "comparisons", "sensitivity")}
    table = shown(summary, labels, sweep.measures)
    return Report(
        title=sweep.title,
        lines=list(_lines(sweep)),
        table=table,
        result={
            "swept": sweep.plan.swept,
            "cells": len(sweep.plan.cells),
            "finished": len(sweep.finished),
            "failures": sweep.failures,
            "warnings": sweep.warnings,
            "best": sweep.best.to_dict("records"),
            "summary": summary.to_dict("records"),
        },
        tables={"summary": summary, "cells": sweep.cells}
        | {name: table for name, table in analyses.items() if len(table)},
        warnings=few(sweep.warnings),
        notes=[
            *sweep.notes,
            *(
                f"The {name} table has {rows:,} rows, too many for a CSV file: use bl.load."
                for name, rows in sweep.table_rows.items()
                if rows > MOST_STACKED_ROWS and name != "summary"
            ),
        ],
        sections=[*_sections(sweep), Section("Every cell", "As in summary.csv.", table)],
        table_on_page=False,
    )


def _problems(sweep: Sweep) -> list[str]:
    """The columns that say which problem a row of `best` or `comparisons` is about."""
    names = list(sweep.best.columns[: list(sweep.best.columns).index(sweep.series)])
    return [name for name in names if sweep.best[name].nunique(dropna=False) > 1]


def _chosen(sweep: Sweep) -> pd.DataFrame:
    return sweep.best[sweep.best["settings_tried"] > 1] if len(sweep.best) else sweep.best


def _lines(sweep: Sweep) -> Iterator[str]:
    if not (contest := sweep.contest):
        yield (
            "Each interval holds for its own cell. The best-looking of many cells is likely to "
            "look better than it is."
        )
        return
    yield "Means over replications, ± one standard error."
    if sweep.best.empty:
        yield f"Choosing a best setting needs at least {FEWEST_TO_SPLIT} replications."
    elif 0 < len(_chosen(sweep)) <= MOST_BEST_LINES:
        measure = contest.measure
        for row in _chosen(sweep).to_dict("records"):
            where = "".join(f", {name}={row[name]}" for name in _problems(sweep))
            score = with_interval(row[measure], (row[f"{measure}_low"], row[f"{measure}_high"]))
            yield (
                f"Best for {row[sweep.series]}{where}: {row['setting']}, with "
                f"{measure.replace('_', ' ')} {score} on {row['scored_on']} held-out replications."
            )


def _sections(sweep: Sweep) -> Iterator[Section]:
    for measure in sweep.measures:
        if measure == "mean_reward" and "regret" in sweep.measures:
            continue  # the same picture upside down
        yield Section(
            f"{_heading(measure)} across the sweep",
            "Bars are each cell's own interval, or else 1.96 standard errors.",
            figure=(measure, partial(figures.draw_across, sweep=sweep, measure=measure)),
        )
    if {"round", "policy", *sweep.measures[:1]} <= sweep.table_columns.get("curves", {}).keys():
        yield Section(
            f"{_heading(sweep.measures[0])} over time",
            "Bands are 1.96 standard errors of the mean.",
            figure=("curves", partial(figures.draw_over_time, sweep=sweep)),
        )
    if len(sweep.settings) > 1 and sweep.measures:
        # Biases of opposite sign would cancel in a mean.
        measure = "rmse" if "rmse" in sweep.measures else sweep.measures[0]
        yield Section(
            "Sensitivity to each setting",
            "Points are means over the finished cells at all values of the other settings. "
            "Bars run from the lowest of those cells to the highest; they are not intervals.",
            figure=("sensitivity", partial(figures.draw_sensitivity, sweep=sweep, measure=measure)),
        )
    if sweep.contest and len(sweep.best):
        yield from _contest_sections(sweep, sweep.contest)


def _heading(measure: str) -> str:
    return "RMSE" if measure == "rmse" else measure.replace("_", " ").capitalize()


def _contest_sections(sweep: Sweep, contest: Contest) -> Iterator[Section]:
    problems, series, pairs = _problems(sweep), sweep.series, sweep.comparisons
    has_choice = len(_chosen(sweep)) > 0
    if has_choice:
        yield Section(
            "The best settings",
            "The first half of the replications chose each setting. The figure, with its 95% "
            "interval, comes from the second half, so the luck that won the choice is not in it.",
            shown(sweep.best, [*problems, series, "setting"], [contest.measure]),
        )
    if pairs.empty:
        return
    between = pairs[pairs[series] != pairs["against"]]
    sides = [series, "setting", "against", "against_setting"] if has_choice else [series, "against"]
    readable = pairs.assign(verdict=pairs["verdict"].str.replace("_", " "))
    draw = partial(figures.draw_pairs, sweep=sweep, pairs=between, problems=problems)
    yield Section(
        "Paired comparisons",
        f"Differences in {contest.measure.replace('_', ' ')} on the same draws"
        + (", in the second half of the replications. " if has_choice else ". ")
        + "Within one problem, the 95% intervals between different names are widened so that they "
        "all hold together, and so are those between settings.",
        shown(readable, [*problems, *sides, "verdict"], ["difference"]),
        ("comparisons", draw) if len(between) else None,
    )

"""The report of a ranking of estimators."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from banditlab.core.errors import counted, listed
from banditlab.experiments.ranking import YARDSTICKS, Ranking
from banditlab.reports.document import Report, Section, shown
from banditlab.reports.drawing import COLOURS, GREY, plain_ticks, short


def report_ranking(ranking: Ranking) -> Report:
    summary, problems = ranking.summary.reset_index(), ranking.curves["problem"].nunique()
    table = shown(summary, ["estimator"], ["relative_rmse"])
    table["worst"] = [f"{worst:.2f}" for worst in summary["worst"]]
    table["coverage"] = ["n/a" if pd.isna(c) else f"{c:.1%}" for c in summary["coverage"]]
    return Report(
        title=f"Over {counted(problems, 'random problem')}, {summary['estimator'][0]} errs least",
        lines=[
            f"RMSE over that of each problem's best of {listed(YARDSTICKS)}, "
            f"from {counted(ranking.replications, 'log')} a problem."
        ],
        table=table,
        result={
            "problems": problems,
            "replications": ranking.replications,
            "level": ranking.level,
            "ranking": summary.to_dict("records"),
            "curves": ranking.curves.to_dict("records"),
        },
        tables={"summary": ranking.curves, "ranking": summary},
        sections=[
            Section(
                "Error on each problem",
                "Each small dot is a problem, and the large one is their geometric mean. At 1, an "
                "estimator matches the classic one that turned out best, which no user can know.",
                figure=("ranking", lambda figure: _draw(figure, ranking)),
            )
        ],
    )


def _draw(figure: Figure, ranking: Ranking) -> None:
    summary, curves = ranking.summary, ranking.curves
    figure.set_size_inches(7.5, 1 + 0.32 * len(summary))
    axes = figure.subplots()
    places = summary.index.get_indexer(pd.Index(curves["estimator"]))
    spread = (curves["problem"] % 11 - 5) / 20
    axes.scatter(curves["relative_rmse"], places + spread, 6, COLOURS[5], alpha=0.6, lw=0)
    axes.scatter(summary["relative_rmse"], range(len(summary)), 40, COLOURS[1], zorder=3)
    axes.axvline(1, color=GREY, lw=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_minor_locator(NullLocator())
    plain_ticks(axes.xaxis)
    axes.set_yticks(range(len(summary)), [short(name) for name in summary.index])
    axes.set(ylim=(len(summary) - 0.5, -0.5), xlabel="RMSE over the best classic estimator's")

"""The report of a ranking of estimators."""

from functools import partial

import pandas as pd

from banditlab.core.errors import counted, listed
from banditlab.experiments.ranking import YARDSTICKS, Ranking
from banditlab.reports.document import Report, Section, shown
from banditlab.reports.figures import runs as figures


def report_ranking(ranking: Ranking) -> Report:
    summary, problems = ranking.summary.reset_index(), ranking.curves["problem"].nunique()
    table = shown(summary, ["estimator"], ["relative_rmse"])
    table["worst"] = [f"{worst:.2f}" for worst in summary["worst"]]
    table["coverage"] = ["n/a" if pd.isna(c) else f"{c:.1%}" for c in summary["coverage"]]
    errors = ranking.curves[["estimator", "problem", "relative_rmse"]]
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
                figure=(
                    "ranking",
                    partial(figures.draw_ranking, summary=ranking.summary, curves=errors),
                ),
            )
        ],
    )

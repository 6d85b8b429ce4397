"""The report of a replay."""

from functools import partial

from banditlab.core.errors import counted
from banditlab.reports.document import Report, Section, number, shown
from banditlab.reports.figures import runs as figures
from banditlab.simulation import Replay


def report_replay(run: Replay) -> Report:
    summary, runs = run.summary.reset_index(), run.replications["replication"].nunique()
    table = shown(summary, ["policy"], ["mean_reward"])
    table["rounds a run"] = [f"{rounds:,.0f}" for rounds in summary["rounds"]]
    table["rows kept"] = [f"{rows:,}" for rows in summary["rows_kept"]]
    return Report(
        title=f"Replay of {counted(run.rows, 'row')} in {counted(runs, 'independent run')}",
        lines=[
            "Means over runs, ± one standard error.",
            f"The log's own mean is {number(run.logged_value)}.",
        ],
        table=table,
        result={
            "rows": run.rows,
            "logged_value": run.logged_value,
            "threshold": run.threshold,
            "warnings": list(run.warnings),
            "policies": run.summary.to_dict("index"),
        },
        tables={"summary": summary, "curves": run.curves, "replications": run.replications},
        warnings=list(run.warnings),
        notes=list(run.notes),
        sections=[
            Section(
                "Reward while learning",
                "The mean reward of the rounds kept so far. Bands are 1.96 standard errors over "
                "runs, and the grey line is the log's own mean.",
                figure=(
                    "reward",
                    partial(figures.draw_reward, curves=run.curves, logged=run.logged_value),
                ),
            )
        ],
    )

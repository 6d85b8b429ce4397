"""The report of a replay."""

from matplotlib.figure import Figure

from banditlab.core.errors import counted
from banditlab.reports.document import Report, Section, number, shown
from banditlab.reports.drawing import GREY, draw_curves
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
                figure=("reward", lambda figure: draw_reward(figure, run)),
            )
        ],
    )


def draw_reward(figure: Figure, run: Replay) -> None:
    # The mean of the first few rounds is mostly noise, and would set the scale.
    curves = run.curves[run.curves["round"] >= run.curves["round"].max() // 50]
    axes = draw_curves(figure, curves, "mean_reward")
    axes.axhline(run.logged_value, color=GREY, lw=1, zorder=1)
    axes.set(xlabel="round kept", ylabel="mean reward so far")

"""The report of a simulation."""

import pandas as pd
from matplotlib.figure import Figure

from banditlab.core.errors import counted
from banditlab.reports.document import Report, Section, shown
from banditlab.reports.drawing import draw_curves, log_if_spread
from banditlab.simulation import Simulation


def report_simulation(run: Simulation) -> Report:
    plan, summary = run.plan, run.summary.reset_index()
    size = f"{counted(plan.rounds, 'round')}, {counted(plan.replications, 'replication')}"
    return Report(
        title=f"Regret after {size}",
        lines=["Means over replications, ± one standard error."],
        table=shown(summary, ["policy"], ["regret", "mean_reward"]),
        result={
            "rounds": plan.rounds,
            "replications": plan.replications,
            "policies": run.summary.to_dict("index"),
        },
        tables={"summary": summary, "curves": run.curves, "replications": run.replications},
        sections=[
            Section(
                "Regret over time",
                "Regret is the expected reward given up against always playing the best action. "
                "A curve flattens as its policy learns. Bands are 95% intervals for the mean.",
                figure=("regret", lambda figure: draw_regret(figure, run.curves)),
            )
        ],
    )


def draw_regret(figure: Figure, curves: pd.DataFrame) -> None:
    axes = draw_curves(figure, curves, "regret")
    axes.set(ylabel="cumulative regret", ylim=(0, None))
    log_if_spread(axes, curves.groupby("policy")["regret"].last())

"""The report of a simulation."""

from functools import partial

from banditlab.core.errors import counted
from banditlab.reports.document import Report, Section, shown
from banditlab.reports.figures import runs as figures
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
                "A curve flattens as its policy learns. Bands are 1.96 standard errors.",
                figure=("regret", partial(figures.draw_regret, curves=run.curves)),
            )
        ],
    )

"""The report of a simulation."""

from matplotlib.figure import Figure

from banditlab.core.errors import counted
from banditlab.reports.document import Report, Section, shown
from banditlab.reports.drawing import REACH, add_legend, plain_ticks, styles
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
                figure=("regret", lambda figure: draw_regret(figure, run)),
            )
        ],
    )


def draw_regret(figure: Figure, run: Simulation) -> None:
    axes, looks = figure.subplots(), styles(run.plan.names)
    for name, look in looks.items():
        curve = run.curves[run.curves["policy"] == name]
        rounds, regret = curve["round"], curve["regret"]
        reach = REACH * curve["regret_std_error"]
        axes.plot(rounds, regret, color=look["color"], linestyle=look["linestyle"])
        axes.fill_between(
            rounds, regret - reach, regret + reach, color=look["color"], alpha=0.2, lw=0
        )
    axes.set(xlabel="round", ylabel="cumulative regret", xlim=(0, run.plan.rounds), ylim=(0, None))
    axes.locator_params("x", nbins=5)
    plain_ticks(axes.xaxis)
    plain_ticks(axes.yaxis)
    add_legend(figure, looks, marker="")

"""The report on a target of slates or of continuous actions."""

from matplotlib.figure import Figure

from banditlab.core.errors import counted, listed
from banditlab.estimators import Appraisal
from banditlab.reports.document import Report, Section, number, shown
from banditlab.reports.drawing import COLOURS
from banditlab.reports.evaluation_extras import tuning_notes
from banditlab.reports.evaluation_figures import draw_intervals

ASSUMPTIONS = {
    "standard_ips": "nothing about rewards",
    "reward_interaction_ips": "no effect from items below",
    "cascade_dr": "no effect from items below",
    "pseudo_inverse": "the items' effects add up",
    "independent_ips": "no effect from other items",
    "kernel_ips": "a smooth reward; no edge nearby",
    "kernel_snips": "a smooth reward",
    "kernel_dr": "a smooth error in the model",
}


def report_appraisal(result: Appraisal) -> Report:
    summary = result.estimates.reset_index()
    table = shown(summary, ["estimator"], ["value", "lift"])
    table["assumes"] = [ASSUMPTIONS.get(name, "") for name in result.estimates.index]
    keys = ("rows", "logged_value", "level", "tuned", "context", "notes", "warnings")
    return Report(
        title=f"Target's reward a {result.unit}, against {number(result.logged_value)} as logged",
        lines=[
            f"From {counted(result.rows, result.unit)}, with {100 * result.level:g}% intervals."
        ],
        table=table,
        result={key: getattr(result, key) for key in keys}
        | {"estimates": result.estimates.to_dict("index")},
        tables={"summary": summary},
        sections=[
            Section(
                "The estimators side by side",
                "An interval holds only if its estimator's assumption does. If a narrow one lies "
                "outside a wider one that assumes less, do not trust the narrow one.",
                figure=("estimates", lambda figure: _draw(figure, result)),
            )
        ],
        warnings=result.warnings,
        notes=[
            *result.notes,
            *tuning_notes(result.tuned),
            f"Context: {listed(result.context) or 'none (name columns with context=[...])'}.",
        ],
    )


def _draw(figure: Figure, result: Appraisal) -> None:
    figure.set_size_inches(7.5, 1.2 + 0.4 * len(result.estimates))
    axes = figure.subplots()
    draw_intervals(axes, result.estimates, "value", [COLOURS[0]] * len(result.estimates))
    axes.axvline(result.logged_value, color="black", lw=1)
    axes.set_xlabel(f"reward a {result.unit} (the line: as logged)")

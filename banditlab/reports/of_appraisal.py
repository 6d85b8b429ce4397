"""The report on a target of slates or of continuous actions."""

from functools import partial

from banditlab.core.errors import counted, listed
from banditlab.estimators import Appraisal
from banditlab.reports.document import Report, Section, number, shown
from banditlab.reports.evaluation_extras import tuning_notes
from banditlab.reports.figures import evaluation as figures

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
    draw = partial(
        figures.draw_values, table=result.estimates, logged=result.logged_value, unit=result.unit
    )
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
                figure=("estimates", draw),
            )
        ],
        warnings=result.warnings,
        notes=[
            *result.notes,
            *tuning_notes(result.tuned),
            f"Context: {listed(result.context) or 'none (name columns with context=[...])'}.",
        ],
    )

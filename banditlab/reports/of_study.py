"""The report of a study."""

import pandas as pd
from matplotlib.figure import Figure

from banditlab.core.errors import counted
from banditlab.experiments import Study
from banditlab.reports.document import Report, Section, shown, with_error
from banditlab.reports.drawing import GREY, add_legend, draw_measure, styles

MEASURES = ["bias", "rmse", "coverage"]


def report_study(study: Study) -> Report:
    curves, logs = study.curves, study.estimates["replication"].nunique()
    truth = with_error(study.true_value, study.true_value_std_error)
    undefined = curves[curves["undefined"] > 0]
    return Report(
        title=f"Estimators against a true value of {truth}",
        lines=[f"{counted(logs, 'log')} of each size, ± one Monte Carlo standard error."],
        table=shown(curves, ["estimator", "rows"], MEASURES),
        result={
            "true_value": study.true_value,
            "true_value_std_error": study.true_value_std_error,
            "replications": logs,
            "level": study.level,
            "curves": curves.to_dict("records"),
        },
        tables={"summary": curves, "estimates": study.estimates},
        warnings=[
            f"{row['estimator']} gave no value on {row['undefined']} logs of {row['rows']:,} rows. "
            "Its bias and RMSE leave those out, and its coverage counts them as misses."
            for row in undefined.to_dict("records")
        ],
        sections=[
            Section(
                "Bias, error and coverage",
                "Bias is an estimator's mean error, and RMSE its typical error. Coverage is how "
                f"often its {study.level:.0%} interval holds the true value: empirical likelihood "
                "for the headline, the normal or bootstrap one for the others, and none for the "
                "direct method. Bars are 95% Monte Carlo intervals.",
                figure=("bias", lambda figure: draw_accuracy(figure, curves, study.level)),
            )
        ],
    )


def draw_accuracy(figure: Figure, curves: pd.DataFrame, level: float) -> None:
    figure.set_size_inches(11, 3.6)
    looks = styles(curves["estimator"])
    panels = figure.subplots(1, 3)
    for axes, measure, title in zip(panels, MEASURES, ("Bias", "RMSE", "Coverage"), strict=True):
        draw_measure(axes, curves, "rows", measure, "estimator", looks)
        axes.set_title(title)
    panels[0].axhline(0, color=GREY, lw=1, zorder=1)
    panels[1].set_ylim(bottom=0)
    panels[2].axhline(level, color=GREY, lw=1, zorder=1)
    panels[2].set_ylim(top=1.005)
    add_legend(figure, looks)

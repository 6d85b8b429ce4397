"""The report of a study."""

from functools import partial

from banditlab.core.errors import counted
from banditlab.experiments.studies import Study
from banditlab.reports.document import Report, Section, shown, with_error
from banditlab.reports.figures import runs as figures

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
                "direct method. Bars are 1.96 Monte Carlo standard errors.",
                figure=("bias", partial(figures.draw_accuracy, curves=curves, level=study.level)),
            )
        ],
    )

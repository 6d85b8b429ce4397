"""From any result to its report and its folder."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from banditlab.core.errors import InputError
from banditlab.core.paths import user_path
from banditlab.effects import Effect
from banditlab.estimators import Appraisal, Evaluation
from banditlab.experiments.ranking import Ranking
from banditlab.experiments.studies import Study
from banditlab.learning import Heterogeneity, Learning
from banditlab.reports.document import Report
from banditlab.reports.figures.files import FORMATS, checked_formats
from banditlab.reports.files import write_run
from banditlab.reports.folder import publishing
from banditlab.reports.of_appraisal import report_appraisal
from banditlab.reports.of_effect import report_effect
from banditlab.reports.of_evaluation import report_evaluation
from banditlab.reports.of_learning import report_heterogeneity, report_learning, write_policy
from banditlab.reports.of_ranking import report_ranking
from banditlab.reports.of_replay import report_replay
from banditlab.reports.of_simulation import report_simulation
from banditlab.reports.of_study import report_study
from banditlab.simulation import Replay, Simulation

REPORTERS: dict[type, Callable[[Any], Report]] = {
    Simulation: report_simulation,
    Replay: report_replay,
    Study: report_study,
    Evaluation: report_evaluation,
    Learning: report_learning,
    Heterogeneity: report_heterogeneity,
    Effect: report_effect,
    Appraisal: report_appraisal,
    Ranking: report_ranking,
}


def save(result: object, out: str | PathLike[str], figures: Sequence[str] = FORMATS[:1]) -> Path:
    """Write a result's tables, figures and page as the command line does. Returns the page."""
    if type(result) not in REPORTERS:
        raise InputError(f"save takes one of banditlab's results, not a {type(result).__name__}.")
    folder, figures = user_path(out), checked_formats(figures)
    with publishing(folder) as draft:
        write_run(REPORTERS[type(result)](result), draft, figures)
        if isinstance(result, Learning):
            write_policy(result, draft)
    return folder / "report.html"

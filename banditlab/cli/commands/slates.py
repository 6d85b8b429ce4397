"""banditlab slates"""

from functools import partial

from banditlab.cli.building import build_each, build_reward_model
from banditlab.cli.command import (
    Columns,
    Command,
    Config,
    Group,
    Outcome,
    Setting,
    part_for,
    settings_of,
)
from banditlab.cli.reading import LOG_SETTINGS, read
from banditlab.cli.running import run
from banditlab.core.parallel import Progress
from banditlab.estimators import Estimator, SlateOptions, evaluate_slates
from banditlab.reports.of_appraisal import report_appraisal


def _run(config: Config, progress: Progress) -> Outcome:
    options = part_for(SlateOptions, config)
    options["reward_model"] = build_reward_model(config["reward_model"])
    estimators = build_each(config.get("estimators"), "estimators", Estimator) or None
    result = evaluate_slates(read(config), config["target"], estimators=estimators, **options)
    return Outcome(report_appraisal(result))


main = partial(
    run,
    Command(
        "slates",
        groups={"estimators": Group("estimators", [])},
        settings=LOG_SETTINGS | settings_of(SlateOptions) | {"target": Setting(None, str)},
        run=_run,
        columns=Columns(["estimator"], ["value", "lift"]),
    ),
)

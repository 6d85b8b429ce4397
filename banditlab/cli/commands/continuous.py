"""banditlab continuous"""

import re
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
from banditlab.cli.reading import LOG_SETTINGS
from banditlab.cli.running import run
from banditlab.core.errors import InputError
from banditlab.core.parallel import Progress
from banditlab.estimators import AppraisalOptions, Estimator, evaluate_continuous
from banditlab.estimators.structured.continuous_logs import KERNEL_ESTIMATORS, READ_KEYS
from banditlab.reports.of_appraisal import report_appraisal

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _run(config: Config, progress: Progress) -> Outcome:
    if not config["log"]:
        raise InputError("Name the log with log=FILE.")
    options = part_for(AppraisalOptions, config) | {key: config[key] for key in READ_KEYS}
    options["reward_model"] = build_reward_model(config["reward_model"])
    target = str(config["target"])
    result = evaluate_continuous(
        config["log"],
        float(target) if NUMBER.fullmatch(target) else target,
        estimators=build_each(config.get("estimators"), "estimators", Estimator),
        **options,
    )
    return Outcome(report_appraisal(result))


main = partial(
    run,
    Command(
        "continuous",
        groups={"estimators": Group("estimators", list(KERNEL_ESTIMATORS))},
        settings={key: LOG_SETTINGS[key] for key in ("log", *READ_KEYS)}
        | settings_of(AppraisalOptions)
        | {"target": Setting("target_action", str)},
        run=_run,
        columns=Columns(["estimator"], ["value", "lift"]),
    ),
)

"""banditlab study"""

from functools import partial

from banditlab.cli.building import build, build_each, build_reward_model
from banditlab.cli.command import Command, Config, Group, Outcome, Setting, part_for, settings_of
from banditlab.cli.running import run
from banditlab.core.parallel import Jobs, Progress
from banditlab.environments import Environment
from banditlab.estimators import Estimator
from banditlab.experiments import StudyOptions, study
from banditlab.policies import Policy
from banditlab.reports.of_study import MEASURES, report_study
from banditlab.reports.of_sweep import Columns


def _run(config: Config, progress: Progress) -> Outcome:
    result = study(
        build(config["environments"], "environments", Environment),
        build(config["logger"], "logger", Policy),
        build(config["target"], "target", Policy),
        estimators=build_each(config.get("estimators"), "estimators", Estimator),
        n_jobs=config["n_jobs"],
        progress=progress,
        **part_for(StudyOptions, config)
        | {"reward_model": build_reward_model(config["reward_model"])},
    )
    return Outcome(report_study(result))


main = partial(
    run,
    Command(
        "study",
        groups={
            "environments": Group("environments", "logistic"),
            "logger": Group("policies", "epsilon_greedy"),
            "target": Group("policies", "linucb"),
            "estimators": Group("estimators", ["headline", "ips", "snips", "dm", "dr"]),
        },
        settings=settings_of(StudyOptions) | {"n_jobs": Setting(None, Jobs)},
        run=_run,
        columns=Columns(["estimator", "rows"], MEASURES),
    ),
)

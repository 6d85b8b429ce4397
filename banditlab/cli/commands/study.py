"""banditlab study"""

from functools import partial
from typing import Any

from banditlab.cli.building import build, build_each, build_reward_model, find_class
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
from banditlab.cli.running import run
from banditlab.core.errors import InputError
from banditlab.core.parallel import Jobs, Progress
from banditlab.environments import Environment, Logistic, Scenario
from banditlab.estimators import Estimator
from banditlab.experiments.ranking import rank_estimators
from banditlab.experiments.studies import StudyOptions, study
from banditlab.policies import EpsilonGreedy, LinUCB, Policy
from banditlab.reports.of_ranking import report_ranking
from banditlab.reports.of_study import MEASURES, report_study

STANDARD = ["headline", "ips", "snips", "dm", "dr"]


def _run(config: Config, progress: Progress) -> Outcome:
    kind = find_class(config["environments"], "environments")
    world: Any = build(
        config["environments"],
        "environments",
        Scenario if issubclass(kind, Scenario) else Environment,
    )
    logger, target = (build(config[key], key, Policy) for key in ("logger", "target"))
    loggers = build_each(config.get("loggers"), "loggers", Policy)
    estimators = build_each(config.get("estimators"), "estimators", Estimator)
    keywords: Config = part_for(StudyOptions, config) | {
        "reward_model": build_reward_model(config["reward_model"]),
        # Left at the default, they are whichever suit the world.
        "estimators": None if [e.name for e in estimators] == STANDARD else estimators,
        "n_jobs": config["n_jobs"],
        "progress": progress,
    }
    names_policies = bool(loggers) or (logger, target) != (EpsilonGreedy(), LinUCB())
    if config["problems"] is not None:
        if names_policies or world != Logistic():
            raise InputError("problems= draws its own worlds, loggers and targets: name none.")
        return Outcome(report_ranking(rank_estimators(config["problems"], **keywords)))
    if loggers and logger != EpsilonGreedy():
        raise InputError("With several loggers, set one's settings as loggers.NAME.KEY=.")
    has_its_own = isinstance(world, Scenario) and not names_policies
    policies = () if has_its_own else (loggers or logger, target)
    return Outcome(report_study(study(world, *policies, **keywords)))


def _respell(key: str, text: str) -> tuple[str, str]:
    return ("loggers" if key == "logger" and text.startswith("[") else key), text


main = partial(
    run,
    Command(
        "study",
        groups={
            "environments": Group("environments", "logistic"),
            "logger": Group("policies", "epsilon_greedy"),
            "loggers": Group("policies", []),
            "target": Group("policies", "linucb"),
            "estimators": Group("estimators", STANDARD),
        },
        settings=settings_of(StudyOptions)
        | {"n_jobs": Setting(None, Jobs), "problems": Setting(None, int | None)},
        run=_run,
        columns=Columns(["estimator", "rows"], MEASURES),
        respell=_respell,
    ),
)

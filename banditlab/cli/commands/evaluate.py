"""banditlab evaluate"""

from functools import partial
from typing import Any

from banditlab.cli.building import build, build_each, build_reward_model, labelled, refuse_unknown
from banditlab.cli.command import (
    Columns,
    Command,
    Config,
    Group,
    Outcome,
    Setting,
    Texts,
    part_for,
    settings_of,
)
from banditlab.cli.composing import choice
from banditlab.cli.reading import LOG_SETTINGS, read
from banditlab.cli.running import run
from banditlab.core.parallel import Progress
from banditlab.core.settings import checked
from banditlab.estimators import (
    Estimator,
    EvaluateOptions,
    TargetColumn,
    TargetFile,
    TargetModel,
    evaluate,
)
from banditlab.logs import Spelling
from banditlab.policies import Policy
from banditlab.reports.of_evaluation import report_evaluation

OUTSIDE_TARGETS = ["column", "file", "model", "probabilities", *settings_of(Spelling)]
TABLES = (".csv", ".tsv", ".parquet", ".jsonl")


def _targets(config: Config) -> list[Any] | None:
    node = dict(config.get("target") or {})
    outside = {key: node.pop(key) for key in OUTSIDE_TARGETS if key in node}
    targets: list[Any] = build_each(config.get("targets"), "targets", Policy)
    if "_target_" in node:
        targets.append(labelled(build(node, "target", Policy), choice("target")))
    else:
        refuse_unknown(node, "target", OUTSIDE_TARGETS)
    probabilities = checked("target.probabilities", outside.get("probabilities", False), bool)
    model = partial(TargetModel, probabilities=probabilities)
    spelling: Config = {key: outside.get(key, config[key]) for key in settings_of(Spelling)}
    spelling["separator"] = outside.get("separator")  # it is found afresh for each file
    file = partial(TargetFile, **spelling)
    for key, make in (("column", TargetColumn), ("file", file), ("model", model)):
        targets += map(make, checked(f"target.{key}", outside.get(key) or (), Texts))
    return targets or None


def _run(config: Config, progress: Progress) -> Outcome:
    options = part_for(EvaluateOptions, config)
    options["reward_model"] = build_reward_model(config["reward_model"])
    EvaluateOptions(**options)  # a bad value is refused before a long log is read
    targets = _targets(config)
    estimators = build_each(config.get("estimators"), "estimators", Estimator)
    result = evaluate(read(config), targets, estimators=estimators, progress=progress, **options)
    return Outcome(report_evaluation(result))


def _respell(key: str, text: str) -> tuple[str, str]:
    if key == "target" and text.strip("'\"").removesuffix(".gz").lower().endswith(TABLES):
        return "target.file", text
    return ("targets" if key == "target" and text.startswith("[") else key), text


main = partial(
    run,
    Command(
        "evaluate",
        groups={
            "target": Group("policies", None),
            "targets": Group("policies", []),
            "estimators": Group("estimators", ["ips", "snips", "dm", "dr"]),
        },
        settings=LOG_SETTINGS
        | settings_of(EvaluateOptions)
        | {"trained_until": Setting(None, str)},
        run=_run,
        columns=Columns(["target", "verdict"], ["lift", "value"]),
        respell=_respell,
    ),
)

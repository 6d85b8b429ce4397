"""banditlab effect"""

from functools import partial
from typing import Any

from banditlab.cli.building import build_each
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
from banditlab.cli.running import run
from banditlab.core.errors import InputError
from banditlab.core.parallel import Progress
from banditlab.core.settings import checked
from banditlab.effects import EffectEstimator, EffectOptions, effect
from banditlab.effects.nuisance import MODELS
from banditlab.estimators.reward_models import named_model
from banditlab.reports.of_effect import report_effect


def _model(key: str, node: Config) -> Any:
    settings = dict(node)
    if (name := str(settings.pop("name"))) in MODELS and not settings:
        return name
    try:
        return named_model(name, **settings)
    except InputError as error:
        if str(error).startswith("reward_model."):
            raise InputError(str(error).replace("reward_model", key)) from None
        raise InputError(
            f"{key} must be flexible or linear, which have no settings, or boosting, forest, "
            f"logistic or the full name of a scikit-learn class; not {name!r}."
        ) from None


def _run(config: Config, progress: Progress) -> Outcome:
    if not config["data"]:
        raise InputError("Name the table with data=FILE.")
    options = part_for(EffectOptions, config)
    for key in ("outcome_model", "treatment_model"):
        options[key] = _model(key, config[key])
    if isinstance(folds := options["folds"], str) and folds.isdecimal():
        options["folds"] = int(folds)
    paths = checked("data", config["data"], Texts)
    result = effect(
        paths[0] if len(paths) == 1 else list(paths),
        estimators=build_each(config.get("estimators"), "estimators", EffectEstimator),
        progress=progress,
        **options,
    )
    return Outcome(report_effect(result))


def _respell(key: str, text: str) -> tuple[str, str]:
    return ("randomised" if key == "randomized" else key), text


main = partial(
    run,
    Command(
        "effect",
        groups={"estimators": Group("estimators", [])},
        settings={"data": Setting(None, Texts)}
        | settings_of(EffectOptions)
        | {"past_experiments": Setting(None, str), "start": Setting(None, str)}
        | {"cutoff": Setting(None, Any)},
        run=_run,
        columns=Columns(["estimator", "action"], ["value"]),
        respell=_respell,
    ),
)

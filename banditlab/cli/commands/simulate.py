"""banditlab simulate"""

from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from banditlab.cli.building import build, build_each, find_class
from banditlab.cli.command import Columns, Command, Config, Group, Outcome, Setting, keywords_of
from banditlab.cli.running import run
from banditlab.core.errors import InputError
from banditlab.core.parallel import Progress
from banditlab.core.settings import checked
from banditlab.environments import Environment, Scenario
from banditlab.logs import read_log, write_log
from banditlab.policies import Policy
from banditlab.reports.of_simulation import report_simulation
from banditlab.simulation import Simulation, simulate

LogFormat = bool | Literal["parquet", "csv"]
KEYWORDS = keywords_of(simulate)


def _run(config: Config, progress: Progress) -> Outcome:
    log = checked("log", config["log"], LogFormat)
    if issubclass(find_class(config["environments"], "environments"), Scenario):
        raise InputError("This environment has no policies to play. It is for `banditlab study`.")
    world = build(config["environments"], "environments", Environment)
    result = simulate(
        world,
        build_each(config.get("policies"), "policies", Policy),
        **{key: config[key] for key in KEYWORDS} | {"warm_start": _warm_start(config, world)},
        progress=progress,
    )
    suffix = "csv" if log == "csv" else "parquet"
    return Outcome(report_simulation(result), partial(_write_logs, result, suffix) if log else None)


def _warm_start(config: Config, world: Environment) -> Any:
    if not isinstance(given := config["warm_start"], str):
        return given
    try:
        return float(given)
    except ValueError:
        log = read_log(given)
    # A table that does not mark its context has the world's features among its other columns.
    names = world.feature_names() or ["x[0-9]*"]
    return log if log.context.shape[1] else read_log(given, context=list(names))


def _write_logs(result: Simulation, suffix: str, folder: Path) -> None:
    (folder / "logs").mkdir()
    for name in result.plan.names:
        write_log(result.log(name), folder / "logs" / f"{quote(name, safe='')}.{suffix}")


main = partial(
    run,
    Command(
        "simulate",
        groups={
            "environments": Group("environments", "linear"),
            "policies": Group("policies", ["linucb", "thompson", "epsilon_greedy"]),
        },
        settings={key: Setting(default, int) for key, default in KEYWORDS.items()}
        | {"log": Setting(False, LogFormat), "warm_start": Setting(0, int | str)},
        run=_run,
        columns=Columns(["policy"], ["regret", "mean_reward"]),
    ),
)

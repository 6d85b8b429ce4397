"""banditlab learn"""

from functools import partial
from typing import Any

from banditlab.cli.building import build_reward_model
from banditlab.cli.command import (
    Columns,
    Command,
    Config,
    Outcome,
    Setting,
    Texts,
    part_for,
    settings_of,
)
from banditlab.cli.reading import LOG_SETTINGS, read
from banditlab.cli.running import run
from banditlab.core.errors import InputError
from banditlab.core.parallel import Progress
from banditlab.core.settings import checked
from banditlab.learning import LearnOptions, learn
from banditlab.learning.choosing import named_learner
from banditlab.reports.of_learning import report_learning, write_policy


def _costs(given: Any) -> dict[str, float] | None:
    costs = {}
    for item in checked("action_costs", given or (), Texts):
        action, _, cost = item.rpartition(":")
        try:
            costs[action.strip().strip("'\"")] = float(cost)
        except ValueError:
            raise InputError(f"Write action_costs as [ACTION:COST,...], not {item!r}.") from None
    return costs or None


def _run(config: Config, progress: Progress) -> Outcome:
    keywords: Config = part_for(LearnOptions, config) | {
        "reward_model": build_reward_model(config["reward_model"]),
        "action_costs": _costs(config["action_costs"]),
    }
    options = LearnOptions(**keywords)  # a bad value is refused before a long log is read
    settings = dict(config["learner"])
    learners = {
        name: named_learner(name, options.seed, options.n_jobs, **settings)
        for name in checked("learner", settings.pop("name"), Texts)
    }
    result = learn(read(config), learners, progress=progress, **keywords)
    return Outcome(report_learning(result), partial(write_policy, result))


def _respell(key: str, text: str) -> tuple[str, str]:
    is_dict = key == "action_costs" and text.startswith("{") and text.endswith("}")
    return key, f"[{text[1:-1]}]" if is_dict else text


main = partial(
    run,
    Command(
        "learn",
        groups={},
        settings=LOG_SETTINGS
        | settings_of(LearnOptions)
        | {"learner": Setting("tree", Texts), "action_costs": Setting(None, Texts)},
        run=_run,
        columns=Columns(["target", "verdict"], ["lift", "value"]),
        respell=_respell,
    ),
)

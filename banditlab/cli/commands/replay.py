"""banditlab replay"""

from functools import partial

from banditlab.cli.building import build_each
from banditlab.cli.command import Columns, Command, Config, Group, Outcome, Setting, keywords_of
from banditlab.cli.reading import LOG_SETTINGS, read
from banditlab.cli.running import run
from banditlab.core.parallel import Progress
from banditlab.policies import Policy
from banditlab.reports.of_replay import report_replay
from banditlab.simulation import replay

KEYWORDS = keywords_of(replay)


def _run(config: Config, progress: Progress) -> Outcome:
    policies = build_each(config.get("policies"), "policies", Policy)
    keywords = {key: config[key] for key in KEYWORDS}
    return Outcome(report_replay(replay(read(config), policies, **keywords, progress=progress)))


main = partial(
    run,
    Command(
        "replay",
        groups={"policies": Group("policies", ["linucb", "thompson", "uniform"])},
        settings=LOG_SETTINGS | {key: Setting(default, float) for key, default in KEYWORDS.items()},
        run=_run,
        columns=Columns(["policy"], ["mean_reward"]),
    ),
)

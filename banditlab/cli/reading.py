"""The settings of the commands that read a log."""

from banditlab.cli.command import Config, Setting, Texts, part_for, settings_of
from banditlab.core.errors import InputError
from banditlab.core.settings import checked
from banditlab.logs import Log, ReadOptions, read_log

LOG_SETTINGS = settings_of(ReadOptions) | {
    "log": Setting(None, Texts),
    "action_features": Setting(None, str),
}


def read(config: Config) -> Log:
    if not config["log"]:
        raise InputError("Name the log with log=FILE.")
    paths, options = checked("log", config["log"], Texts), part_for(ReadOptions, config)
    if isinstance(count := options["actions"], str) and count.isdecimal():
        options["actions"] = int(count)
    return read_log(paths[0] if len(paths) == 1 else list(paths), **options)

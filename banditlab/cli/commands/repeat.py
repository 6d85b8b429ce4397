"""banditlab repeat"""

from importlib import import_module
from pathlib import Path

from banditlab.cli.main import COMMANDS
from banditlab.cli.request import SWEEP_FLAGS, folder_and_settings
from banditlab.cli.running import new_folder
from banditlab.core.errors import InputError, listed
from banditlab.experiments.provenance import file_digest, versions
from banditlab.experiments.results import Sweep, load

RENAMED = {"target_from": "target"}  # as release 0.1.0 stored it, for `slates` and `continuous`


def main(arguments: list[str]) -> None:
    folder, changes = folder_and_settings("repeat", arguments)
    first = load(folder)
    if isinstance(first, Sweep):  # without the cells of other sweeps in its folder
        first = load(folder, max(first.store.plans()))
    record = first.record
    if record.get("command") not in COMMANDS:
        raise InputError(f"{folder} was not made by a command, so there is none to repeat.")
    if lost := [name for name in record["inputs"] if not Path(name).is_file()]:
        raise InputError(f"The run used {listed(lost)}. Repeat it from the folder that has them.")
    for name, digest in record["inputs"].items():
        if file_digest(Path(name)) != digest:
            print(f"Warning: {name} has changed since the first run.")
    for name, then in record["versions"].items():
        if (now := versions().get(name)) != then:
            print(f"Warning: {name} was {then} in the first run, and is {now} now.")
    first_settings = {RENAMED.get(key, key): text for key, text in record["settings"].items()}
    settings = first_settings | {"out": str(new_folder(record["command"]))} | changes
    flags = SWEEP_FLAGS[:1] if record["is_sweep"] else ()
    command = import_module(f"banditlab.cli.commands.{record['command']}")
    command.main([*flags, *(f"{key}={text}" for key, text in settings.items())])
    second = load(settings["out"])
    same = first.summary.equals(second.summary)
    print(f"The summary {'is identical to' if same else 'differs from'} the one in {folder}.")

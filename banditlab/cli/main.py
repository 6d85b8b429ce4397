"""The entry point. It imports nothing heavy, so that help and typing mistakes are quick."""

import atexit
import gc
import re
import sys
from importlib import import_module
from importlib.resources import files
from types import ModuleType

from banditlab.core.errors import InputError, suggestion

# Each has a module in `commands` with a `main(arguments)`, and a page in `help`.
COMMANDS = {
    "simulate": "play policies against an environment, and compare their regret",
    "study": "measure the bias, error and coverage of estimators against a known truth",
    "evaluate": "say from a log whether another policy would have done better",
    "slates": "estimate the value of a policy that fills slates or rankings",
    "continuous": "estimate the value of a policy that picks a number, such as a price",
    "learn": "learn a better policy from a log, and judge it on held-out rows",
    "effect": "say what an action did, from an A/B test or from data with no propensities",
    "replay": "run learning policies on a log, as if they had been online",
    "new": "write the starting files for a policy, environment or estimator of your own",
    "check": "test that a policy keeps the rules of the interface",
    "report": "rebuild the tables and figures of a run or a sweep, finished or not",
    "repeat": "run the command that made a folder again, and compare the results",
}
HELP_FLAGS = {"-h", "--help"}
INTERRUPTED = 130


def main() -> None:
    # Compiling makes a million lasting objects. Sweeping them again and again, and once more at
    # exit, would be a quarter of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        dispatch(sys.argv[1:])
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}.")
    except MemoryError:
        sys.exit("Error: this needs more memory than the machine has. Use smaller sizes.")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def dispatch(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name == "help":
        name, rest = (rest or ["--help"])[0], ["--help"]
    if name in HELP_FLAGS:
        lines = [f"  {command:12}{summary}" for command, summary in COMMANDS.items()]
        print(_help("banditlab").replace("{commands}", "\n".join(lines)))
    elif name == "--version":
        from importlib.metadata import version

        print(f"banditlab {version('banditlab')}")
    elif name not in COMMANDS:
        raise InputError(f"{name!r} is not a command. {suggestion(name, COMMANDS)}")
    elif HELP_FLAGS.intersection(rest):
        from banditlab.cli.presets import with_choices

        print(with_choices(_help(name), name))
    else:
        _imported(f"banditlab.cli.commands.{name}").main(rest)


def _imported(module: str) -> ModuleType:
    """What an import makes will last, so the garbage collector need never look at it."""
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[module]


def _help(page: str) -> str:
    """With each `{_name}` replaced by that page, which several commands share."""
    text = (files(__package__) / "help" / f"{page}.txt").read_text(encoding="utf-8").rstrip()
    return re.sub(r"\{(_\w+)\}", lambda shared: _help(shared[1]), text)

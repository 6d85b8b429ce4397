"""banditlab report"""

from banditlab.cli.painters import MOST_PAINTERS, painters
from banditlab.cli.request import figure_formats, folder_and_settings
from banditlab.cli.terminal import print_report
from banditlab.core.errors import InputError, suggestion
from banditlab.core.paths import user_path
from banditlab.experiments.results import Run, load
from banditlab.reports.rebuilding import publish_run, publish_sweep

SETTINGS = ("out", "sweep", "figures")


def main(arguments: list[str]) -> None:
    folder, typed = folder_and_settings("report", arguments)
    for key in typed.keys() - SETTINGS:
        raise InputError(f"{key} is not a setting of report. {suggestion(key, SETTINGS)}")
    if not typed.get("sweep", "1").isdecimal():
        raise InputError(f"sweep must be a whole number, not {typed['sweep']!r}.")
    formats = figure_formats(typed.get("figures"), every=True)
    out = user_path(typed.get("out") or folder)
    found = load(folder, int(typed["sweep"]) if "sweep" in typed else None)
    if isinstance(found, Run):
        print_report(publish_run(found, folder, out, formats), out)
    elif found.finished:
        with painters(MOST_PAINTERS if formats else 0) as mapper:
            print_report(publish_sweep(found, out, formats, mapper), out)
    else:
        print(f"{found.title}: none has finished yet.", *found.failures[:1], sep="\n")

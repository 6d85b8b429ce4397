"""The figures as Markdown: a table an area, then the gaps, worst first."""

import itertools
from dataclasses import dataclass

from .jobs import SIZES

OURS = ("python", "command")
SHOWN_GAPS = 15
TOO_QUICK_TO_TELL = 0.02  # seconds
TOO_LITTLE_TO_TELL = 20  # megabytes


@dataclass
class Timed:
    """One job's records, by side and size."""

    area: str
    name: str
    records: dict

    def series(self, side, figure, form):
        found = [self.records.get((side, size)) for size in SIZES]
        return " / ".join(format(r[figure], form) if r else "-" for r in found)

    def leads(self):
        """For each size, the fastest peer's time over ours, and that peer."""
        leads = {}
        for (side, size), record in self.records.items():
            if side not in OURS and ("python", size) in self.records:
                lead = record["seconds"] / self.records["python", size]["seconds"], side
                leads[size] = min(lead, leads.get(size, lead))
        return leads

    def growth(self, figure, least):
        """What ten times the rows multiplies a figure by."""
        usual, tenfold = (self.records.get(("python", size)) for size in SIZES[1:])
        return tenfold[figure] / max(usual[figure], least) if usual and tenfold else None

    def cells(self):
        leads = self.leads()
        return (
            self.name,
            self.series("python", "rows", ","),
            self.series("python", "seconds", ".2g"),
            self.series("python", "megabytes", ",.0f"),
            self.series("command", "seconds", ".1f"),
            self.series("command", "megabytes", ",.0f"),
            ", ".join(dict.fromkeys(peer for _, peer in leads.values())),
            " / ".join(f"{leads[s][0]:,.1f}" if s in leads else "-" for s in SIZES if leads),
        )


def table(header, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)
    )


def by_job(records):
    jobs = {}
    for record in records:
        key = record["area"], record["job"]
        jobs.setdefault(key, Timed(*key, {})).records[record["side"], record["size"]] = record
    return sorted(jobs.values(), key=lambda job: job.area)


def gaps(jobs):
    leads = sorted(
        min((lead, job.name, peer, size) for size, (lead, peer) in job.leads().items())
        for job in jobs
        if job.leads()
    )
    yield "## Smallest leads"
    rows = [(name, size, peer, f"{lead:.1f}") for lead, name, peer, size in leads]
    yield table(("job", "size", "peer", "its time over ours"), rows[:SHOWN_GAPS])
    for title, figure, least in (
        ("time", "seconds", TOO_QUICK_TO_TELL),
        ("time outside the system", "user_seconds", TOO_QUICK_TO_TELL),
        ("memory", "added_megabytes", TOO_LITTLE_TO_TELL),
    ):
        grown = sorted((g, job.name) for job in jobs if (g := job.growth(figure, least)))
        yield f"## Fastest growth of {title}"
        rows = [(name, f"{growth:.1f}") for growth, name in reversed(grown)]
        yield table(("job", "times as much, for ten times the rows"), rows[:SHOWN_GAPS])


def report(records):
    jobs = by_job(records)
    header = ("job", "rows", "Python, s", "MB", "command, s", "MB", "fastest peer", "our lead")
    parts = []
    for area, members in itertools.groupby(jobs, key=lambda job: job.area):
        parts += [f"## {area.capitalize()}", table(header, [job.cells() for job in members])]
    return "\n\n".join([*parts, *gaps(jobs)])

"""The parts of an evaluation's report that come on request: sequences and distributions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from banditlab.estimators import TargetResult
from banditlab.estimators.results import verdict_of
from banditlab.reports.document import Section, number, shown, with_interval
from banditlab.reports.figures import evaluation as figures

TABLES = ("quantiles", "distribution", "sequence")


def tuning_notes(tuned: dict[str, dict[str, float]]) -> Iterator[str]:
    if chosen := [
        f"{name}.{key}={value:.3g}" for name in tuned for key, value in tuned[name].items()
    ]:
        yield f"Chosen from the log: {', '.join(chosen)}."


def extra_json(target: TargetResult) -> dict[str, Any]:
    found: dict[str, Any] = {"tuned": target.tuned}
    if target.quantiles is not None:
        found["quantiles"] = target.quantiles.reset_index().to_dict("records")
    if target.sequence is not None:
        now = target.sequence.iloc[-1]
        lift = now["lift_low"], now["lift_high"]
        found["sequence"] = {
            "interval": (now["value_low"], now["value_high"]),
            "lift_interval": lift,
            "verdict": "cannot_tell" if target.blocked_by else verdict_of(lift),
        }
    return found


def extra_lines(target: TargetResult) -> Iterator[str]:
    if now := extra_json(target).get("sequence"):
        low, high = now["lift_interval"]
        ends = ", ".join(number(end, (high - low) / 4, "+") for end in (low, high))
        verdict = now["verdict"].replace("_", " ")
        yield f"If you look again and again, go by this instead: {verdict}, lift in [{ends}]."
    if target.quantiles is not None:
        for share, row in target.quantiles.iterrows():
            quantile, cvar = (
                with_interval(row[name], (row[f"{name}_low"], row[f"{name}_high"]))
                for name in ("quantile", "cvar")
            )
            yield f"Quantile {share}: {quantile}; mean below it (CVaR): {cvar}."


def extra_sections(target: TargetResult, of: str) -> Iterator[Section]:
    if target.sequence is not None:
        yield Section(
            f"Over time{of}",
            "These bands hold at every moment at once, so you may look as often as you like and "
            "stop when the lift's band leaves zero. That makes them wider than the interval above, "
            "which is for one look. The line is the IPS estimate from the rows so far.",
            figure=("sequence", partial(figures.draw_sequence, table=target.sequence)),
        )
    if target.quantiles is not None and target.distribution is not None:
        table = shown(target.quantiles.reset_index(), ["share"], ["quantile", "cvar"])
        for name in ("quantile", "cvar"):
            table[f"{name} as logged"] = list(map(number, target.quantiles[f"logged_{name}"]))
        yield Section(
            f"The spread of rewards{of}",
            "A quantile is the reward that a given share of decisions do not exceed. CVaR is the "
            "mean reward of that worst share.",
            table,
            ("distribution", partial(figures.draw_distribution, curves=target.distribution)),
        )

"""The report of an evaluation, for a reader who need not be a statistician."""

import math
from collections.abc import Iterator
from functools import partial
from statistics import NormalDist
from typing import Any

import pandas as pd

from banditlab.core.errors import counted, listed
from banditlab.estimators import Evaluation, TargetResult
from banditlab.estimators.diagnostics import Diagnostics
from banditlab.reports import evaluation_extras as extras
from banditlab.reports.document import (
    Report,
    Section,
    number,
    shown,
    shown_estimates,
    with_interval,
)
from banditlab.reports.figures import evaluation as figures

VERDICTS = {"better": "Better", "worse": "Worse", "cannot_tell": "Cannot tell"}
ESTIMATORS = {
    "headline": "Weights and reward model together, allowing for rare rows. Use this one.",
    "ips": "Weights alone. Right on average, but noisy.",
    "snips": "Weights alone, rescaled to average one.",
    "dm": "The reward model alone. Its error is mostly bias, so none is stated.",
    "dr": "The reward model, corrected by the weights.",
    "sndr": "As dr, with the weights rescaled to average one.",
    "optimal_baseline_ips": "Weights alone, on the reward less a constant.",
    "mrdr": "As dr, with the model fitted hardest on heavy rows.",
    "adaptive_dr": "As dr, for a logger that was still learning.",
    "plain_average": "No propensities. Biased unless the logger was uniform.",
}
MOST_ACTIONS_DRAWN = 12
MOST_TARGETS_DRAWN = 40
SHRUNK = ("clipped_", "switch_", "shrinkage_", "subgaussian_")
SHRUNK_MEANING = (
    "Large weights are cut down. A setting that you fix brings a bias that is not shown."
)


def report_evaluation(result: Evaluation) -> Report:
    summary = result.summary.reset_index()
    estimates = _stacked({name: t.estimates for name, t in result.targets.items()})
    tables = {"summary": summary.assign(logged_value=result.logged_value), "estimates": estimates}
    if result.segment_column:
        tables["segments"] = _stacked({name: t.segments for name, t in result.targets.items()})
    for stem in extras.TABLES:
        if getattr(result, stem) is not None:
            stacked = _stacked({name: getattr(t, stem) for name, t in result.targets.items()})
            tables[stem] = stacked.drop(columns="level_1", errors="ignore")
    several = len(result.targets) > 1
    return Report(
        title=_verdict(result),
        lines=list(_lines(result)),
        table=_shown_lifts(summary, "target") if several else _shown_estimates(result.leader),
        result=_as_json(result),
        tables=tables,
        sections=list(_sections(result)),
        warnings=result.warnings,
        notes=list(_notes(result)),
        tone=result.verdict,
        table_on_page=several,
    )


def _stacked(tables: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(pd.concat(tables, names=["target"])).reset_index()


def _verdict(result: Evaluation) -> str:
    leader, count = result.leader, len(result.targets)
    name = "the target" if leader.name == "target" else leader.name
    subject = name if count == 1 else f"{name}, the most promising of {count} candidates,"
    if leader.blocked_by:
        return f"Cannot tell: this log cannot be trusted to judge {name}. See the warning."
    lift = with_interval(leader.lift, leader.lift_interval, "+")
    interval = f"{100 * result.level:g}% interval"
    return f"{VERDICTS[leader.verdict]}: {subject} has a lift of {lift} ({interval})."


def _lines(result: Evaluation) -> Iterator[str]:
    leader, logged = result.leader, result.logged_value
    logged_text = number(logged, (leader.interval[1] - leader.interval[0]) / 4)
    change = (
        f" ({leader.lift / logged:+z.1%})" if logged > 0 and leader.verdict != "cannot_tell" else ""
    )
    yield (
        f"Reward a row: {logged_text} as logged, {with_interval(leader.value, leader.interval)} "
        f"under the target{change}."
    )
    if bounds := leader.confounded_interval:
        low, high = (number(end, (bounds[1] - bounds[0]) / 4) for end in bounds)
        yield f"With a hidden confounder within confounder_odds, the value is in [{low}, {high}]."
    yield f"Rows: {result.rows_read:,} read, {result.rows:,} used."
    if leader.verdict == "cannot_tell" and not leader.blocked_by:
        yield _outlook(leader)
    if len(result.targets) > 1:
        yield "Each interval is widened so that they all hold together."
    yield from extras.extra_lines(leader)
    if (segments := leader.segments) is not None:
        for row in _shown_lifts(segments.reset_index(), "segment").to_dict("records"):
            yield f"{result.segment_column} {row['segment']}: {row['verdict']}, {row['lift']}"


def _outlook(target: TargetResult) -> str:
    if not 0 < target.detectable_lift < math.inf:
        return "This log could not reveal a lift of any size."
    reach = f"This log could reveal a lift of about ±{target.detectable_lift:.2g}."
    if target.rows_needed is not None:
        return (
            f"{reach} A lift of {target.sought_lift:.2g} needs about {target.rows_needed:,} rows."
        )
    if target.diagnostics.unsupported > 0:
        return f"{reach} More rows will not settle it: the logger must try the target's actions."
    return f"{reach} Give worthwhile_lift= to see how many rows a smaller one needs."


def _notes(result: Evaluation) -> Iterator[str]:
    yield from result.notes
    yield from extras.tuning_notes(result.leader.tuned)
    if result.reward_is_cost:
        yield "Rewards are minus the costs, so better means cheaper."
    yield f"Context: {listed(result.context) or 'none (name columns with context=[...])'}."
    if result.left_out:
        yield f"Not used as context: {listed(result.left_out)}."


def _shown_lifts(table: pd.DataFrame, label: str) -> pd.DataFrame:
    table = table.assign(verdict=table["verdict"].str.replace("_", " "))
    if label == "segment":
        return shown(table, [label, "rows", "verdict"], ["lift"])
    return shown(table, [label, "verdict"], ["value", "lift"])


def _shown_estimates(target: TargetResult) -> pd.DataFrame:
    table = target.estimates.reset_index()
    if "value_low" not in table:  # only the headline has an interval, unless others were asked for
        table.loc[0, ["value_low", "value_high"]] = target.interval
    return shown_estimates(table, ["estimator"])


def _sections(result: Evaluation) -> Iterator[Section]:
    leader, found = result.leader, result.leader.diagnostics
    of = f" ({leader.name})" if len(result.targets) > 1 else ""
    meanings = [
        ESTIMATORS.get(name, SHRUNK_MEANING * name.startswith(SHRUNK))
        for name in leader.estimates.index
    ]
    yield Section(
        "The answer, and the estimators side by side",
        "The lift is how much more reward the target would have earned a row than the logging "
        "policy did. The verdict is better or worse only if the whole interval lies on one side of "
        "zero. The estimators reach the value in different ways: if they disagree by much more "
        "than their bars, trust the answer less.",
        _shown_estimates(leader).assign(**{"what it uses": meanings}),
        ("estimates", _answer_figure(result)),
    )
    yield from extras.extra_sections(leader, of)
    if leader.segments is not None:
        yield Section(
            f"The lift by {result.segment_column}{of}",
            "The intervals are widened so that they all hold together.",
            _shown_lifts(leader.segments.reset_index(), "segment"),
            ("segments", partial(figures.draw_segments, table=leader.segments)),
        )
    explained = (
        "The rewards do not vary, so there is nothing for it to predict."
        if math.isnan(found.explained)
        else f"It predicts {max(found.explained, 0):.1%} of the variation in rewards."
    )
    yield Section(
        f"Can this log answer the question?{of}",
        "Weights: each row counts by how much likelier its action is under the target than it was "
        f"when logged. They should average 1, and average {found.mean_weight:.3g}; the largest is "
        f"{found.largest_weight:,.4g}. The log is worth about "
        f"{counted(round(found.effective_rows), 'row')} collected under the target itself.\n\n"
        "Overlap: an action that the target plays often and the log seldom shows is judged on "
        "little evidence.\n\n"
        f"Reward model: points near the line mean that it predicts well. {explained} A poor model "
        "makes the interval wider, not wrong.",
        figure=("diagnostics", _diagnostics_figure(found)),
    )


def _answer_figure(result: Evaluation) -> partial[None]:
    leader, reach = result.leader, NormalDist().inv_cdf((1 + result.level) / 2)
    value, error = leader.estimates["value"], reach * leader.estimates["std_error"]
    values = pd.DataFrame({"value": value, "value_low": value - error, "value_high": value + error})
    values.update(leader.estimates)  # any intervals that were asked for
    values.loc["headline", ["value_low", "value_high"]] = leader.interval
    return partial(
        figures.draw_answer,
        lifts=result.summary.nlargest(MOST_TARGETS_DRAWN, "lift"),
        values=values,
        target=leader.name,
        logged=result.logged_value,
    )


def _diagnostics_figure(found: Diagnostics) -> partial[None]:
    # The actions on which the two policies differ most are the ones that decide the answer.
    gaps = (found.overlap["target_share"] - found.overlap["logged_share"]).abs()
    return partial(
        figures.draw_diagnostics,
        bins=found.weights[found.weights["rows"] > 0],
        actions=found.overlap[gaps.rank(method="first", ascending=False) <= MOST_ACTIONS_DRAWN],
        of=len(gaps),
        calibration=found.calibration,
    )


def _as_json(result: Evaluation) -> dict[str, Any]:
    plain = ("value", "interval", "lift", "lift_interval", "verdict", "blocked_by")
    outlook = ("detectable_lift", "sought_lift", "rows_needed", "confounded_interval")
    checks = ("mean_weight", "effective_rows", "largest_weight", "unsupported", "explained")
    targets = {
        name: {key: getattr(target, key) for key in (*plain, *outlook)}
        | {"estimates": target.estimates.to_dict("index")}
        | extras.extra_json(target)
        | {"diagnostics": {key: getattr(target.diagnostics, key) for key in checks}}
        | ({} if target.segments is None else {"segments": target.segments.to_dict("index")})
        for name, target in result.targets.items()
    }
    keys = (
        "rows",
        "rows_read",
        "logged_value",
        "level",
        "warnings",
        "notes",
        "context",
        "left_out",
    )
    return {key: getattr(result, key) for key in (*keys, "estimated_propensities")} | {
        "leader": result.leader.name,
        "targets": targets,
    }

"""The report of an effect: the answer, what it means, and what it rests on."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import pandas as pd

from banditlab.core.errors import listed
from banditlab.effects import Contrast, Effect, Estimate
from banditlab.reports.document import Report, Section, shown, shown_estimates, with_interval
from banditlab.reports.effect_exhibits import EXHIBITS
from banditlab.reports.figures import effects as figures
from banditlab.reports.figures.marks import short

OUTCOMES = {True: "passed", False: "FAILED", None: "note"}
MOST_LISTED = 12
MOST_DRAWN = 6  # actions whose diagnostics are drawn; the CSV files have all


def report_effect(result: Effect) -> Report:
    summary, several = result.summary.reset_index(), len(result.contrasts) > 1
    tables = {"summary": summary}
    if result.arms is not None:
        tables["arms"] = result.arms.reset_index()
    each = {name: {**c.tables, "checks": _checks(c)} for name, c in result.contrasts.items()}
    for stem in dict.fromkeys(stem for own in each.values() for stem in own):
        parts = {name: own[stem] for name, own in each.items() if stem in own}
        tables[stem] = pd.concat(parts, names=["action"]).reset_index(level=0, drop=not several)
    table = shown_estimates(summary, ["action", "estimator"] if several else ["estimator"])
    return Report(
        title=_title(result),
        lines=list(_lines(result)),
        table=table,
        result=_as_json(result),
        tables=tables,
        sections=list(_sections(result, table)),
        warnings=result.warnings,
        notes=list(_notes(result)),
        table_on_page=False,
    )


def _stated(estimate: Estimate) -> str:
    return with_interval(estimate.value, estimate.interval, "+")


def _title(result: Effect) -> str:
    answers = [f"{name} {_stated(contrast.answer)}" for name, contrast in result.contrasts.items()]
    how = f"{100 * result.level:g}% interval, {result.first.lead}"
    failed = any(c.passed is False for each in result.contrasts.values() for c in each.checks)
    doubt = " A check failed: see the warning." if failed else ""
    if len(answers) > 1:
        outcome = result.roles["outcome"]
        return (
            f"Effects on {outcome} against {result.control}: {listed(answers, 4)} ({how}).{doubt}"
        )
    subject = result.first.subject
    return f"{subject[0].upper()}{subject[1:]}: {_stated(result.first.answer)} ({how}).{doubt}"


def _lines(result: Effect) -> Iterator[str]:
    several = len(result.contrasts) > 1
    for name, contrast in result.contrasts.items():
        for line in _about(contrast):
            yield f"{name}: {line}" if several else line
    yield f"Assumes: {' '.join(result.assumptions)}"
    yield f"Rows: {result.rows_read:,} read, {result.rows:,} used."
    if several:
        yield "Each interval is widened so that they all hold together."


def _about(contrast: Contrast) -> Iterator[str]:
    yield f"Estimand: {contrast.answer.estimand}."
    for name, estimate in contrast.by_estimator.items():
        if (saved := estimate.details.get("variance_saved")) is not None:
            yield f"Variance saved by {name}, against the plain difference: {saved:z.1%}."
    if found := contrast.posterior:
        yield (
            f"Given {found['past_experiments']:,} past experiments, of which about "
            f"{found['prior_chance_of_no_effect']:.0%} did nothing: the chance that this effect is "
            f"real is {_chance(found['chance_real'])}, and that it is positive "
            f"{_chance(found['chance_positive'])}. Shrunk against the winner's curse it is "
            f"{with_interval(found['value'], found['interval'], '+')}."
        )
    yield from (check.finding for check in contrast.checks if check.passed is None)
    if (segments := contrast.tables.get("segments")) is not None:
        for segment, value in shown(segments, ["segment"], ["value"]).to_numpy():
            yield f"  {segment}: {value}"
    if (changes := contrast.tables.get("counterfactual")) is not None:
        for measure, value in shown(changes, ["measure"], ["value"]).to_numpy()[-MOST_LISTED:]:
            yield f"  change in {measure}: {value}"
    if passed := [check.name.replace("_", " ") for check in contrast.checks if check.passed]:
        yield f"Checks passed: {', '.join(passed)}."


def _chance(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


def _notes(result: Effect) -> Iterator[str]:
    yield from result.notes
    yield f"Covariates: {listed(result.covariates) or 'none'}."
    if result.instruments:
        yield f"Instruments: {listed(result.instruments)}."
    if result.left_out:
        yield f"Not used as covariates: {listed(result.left_out)}."


def _checks(contrast: Contrast) -> pd.DataFrame:
    rows = [(c.name.replace("_", " "), OUTCOMES[c.passed], c.finding) for c in contrast.checks]
    return pd.DataFrame(rows, columns=["check", "outcome", "finding"])


def _sections(result: Effect, table: pd.DataFrame) -> Iterator[Section]:
    estimands = [e.estimand for c in result.contrasts.values() for e in c.by_estimator.values()]
    label = "effect" if result.design == "choice" else f"effect on {short(result.roles['outcome'])}"
    summary, lead = result.summary.reset_index(), result.first.lead
    yield Section(
        "The estimators side by side",
        f"The answer is that of {lead}. A naive row compares the treated with the "
        "untreated as they are, whatever else differs between them.",
        table.assign(**{"what it estimates": estimands}),
        ("estimates", partial(figures.draw_estimates, table=summary, lead=lead, label=label)),
    )
    for at, (name, contrast) in enumerate(result.contrasts.items()):
        of, suffix = (f" ({name})" if len(result.contrasts) > 1 else ""), f"_{at + 1}" * (at > 0)
        about = _contrast_json(contrast) | {
            "name": name,
            "control": result.control,
            "bias_scale": contrast.answer.bias_scale,
        }
        for stem, rows in contrast.tables.items() if at < MOST_DRAWN else ():
            if stem not in EXHIBITS:  # it is only a CSV file
                continue
            heading, text, draw, show = EXHIBITS[stem]
            figure = draw and (stem + suffix, partial(draw, table=rows, contrast=about))
            yield Section(heading + of, text, show(rows) if show else None, figure)
        if contrast.checks:
            text = "A check that passes does not prove its assumption; one that fails refutes it."
            yield Section(f"The checks{of}", text, _checks(contrast))


def _estimate_json(estimate: Estimate) -> dict[str, Any]:
    keys = ("value", "std_error", "interval", "estimand")
    return {key: getattr(estimate, key) for key in keys} | estimate.details


def _contrast_json(contrast: Contrast) -> dict[str, Any]:
    segments = contrast.tables.get("segments")
    return {
        "estimator": contrast.lead,
        **_estimate_json(contrast.answer),
        "estimates": {name: _estimate_json(e) for name, e in contrast.by_estimator.items()},
        "checks": {check.name: asdict(check) for check in contrast.checks},
        "sensitivity": contrast.sensitivity,
        "posterior": contrast.posterior,
        "segments": None if segments is None else segments.to_dict("records"),
    }


def _as_json(result: Effect) -> dict[str, Any]:
    keys = ("rows", "rows_read", "warnings", "notes", "level", "design", "assumptions", "roles")
    more = ("control", "covariates", "instruments", "left_out")
    return (
        _contrast_json(result.first)
        | {key: getattr(result, key) for key in (*keys, *more)}
        | {"arms": None if result.arms is None else result.arms.to_dict("index")}
        | {"contrasts": {name: _contrast_json(c) for name, c in result.contrasts.items()}}
    )

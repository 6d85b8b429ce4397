"""The reports of a learned policy and of conditional effects."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from banditlab.core.errors import counted, listed
from banditlab.learning import Heterogeneity, Learning
from banditlab.reports.document import Report, Section, number, shown, with_interval
from banditlab.reports.figures import learning as figures
from banditlab.reports.of_evaluation import report_evaluation
from banditlab.serving import LinearPolicy, TreePolicy
from banditlab.serving.stored import KINDS, save_policy
from banditlab.serving.trees import Leaf, Node

MOST_DRAWN_LEAVES = 32


def report_learning(result: Learning) -> Report:
    """The report of the policy's evaluation, with the policy before it and its effects after."""
    judged, policy, found = (
        report_evaluation(result.evaluation),
        result.policy,
        result.heterogeneity,
    )
    name = _policy_file(result)
    tables = judged.tables | {"shares": result.shares.reset_index()}
    learned: dict[str, Any] = {
        "learner": result.learner,
        "policy_file": name,
        "training_rows": result.training_rows,
        "action_shares": result.shares.to_dict(),
        "notes": [*result.notes, *judged.result["notes"]],
    }
    lines = [*judged.lines, f"The policy is saved as {name}, beside the report."]
    if isinstance(policy, TreePolicy):
        tables["rules"] = policy.rules
        learned["rules"] = policy.rules.to_dict("records")
        if result.has_eligibility:
            lines.append(f"If a rule's action is not eligible, it tries {listed(policy.fallback)}.")
    elif isinstance(policy, LinearPolicy):
        tables["coefficients"] = policy.coefficients.reset_index(allow_duplicates=True)
    if result.learners is not None:
        tables["learners"] = result.learners.reset_index()
    effects = None if found is None else report_heterogeneity(found)
    if effects:
        lines.append(effects.title)
        tables |= {stem: table for stem, table in effects.tables.items() if stem != "summary"}
        learned["for_whom"] = effects.result
    return replace(
        judged,
        lines=lines,
        table=_shown_policy(result),
        table_on_page=False,
        result=judged.result | learned,
        tables=tables,
        sections=[
            *_policy_sections(result),
            *judged.sections,
            *(effects.sections if effects else []),
        ],
        notes=[*result.notes, *judged.notes],
    )


def _policy_file(result: Learning) -> str:
    return "policy.json" if type(result.policy) in KINDS else "policy.joblib"


def write_policy(result: Learning, folder: Path) -> None:
    if type(result.policy) in KINDS:
        save_policy(result.policy, folder / _policy_file(result))
    else:
        import joblib

        joblib.dump(result.policy, folder / _policy_file(result))


def _shown_policy(result: Learning) -> pd.DataFrame:
    if isinstance(result.policy, TreePolicy):
        rules = shown(result.policy.rules, ["when", "action", "rows"], [])
        return rules.rename(columns={"rows": "training rows"})
    shares = result.shares.sort_values(ascending=False)
    return pd.DataFrame(
        {"action": shares.index, "share of decisions": [f"{s:.1%}" for s in shares]}
    )


def _in_words(node: Node) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return {"action": str(node.action), "rows": node.rows}
    question = node.question.words(True)
    return {"question": question, "yes": _in_words(node.yes), "no": _in_words(node.no)}


def _policy_sections(result: Learning) -> Iterator[Section]:
    policy, figure = result.policy, None
    if isinstance(policy, TreePolicy) and 1 < len(policy.rules) <= MOST_DRAWN_LEAVES:
        figure = "tree", partial(figures.draw_tree, root=_in_words(policy.root))
    yield Section(
        "The policy",
        f"It was learned from {counted(result.training_rows, 'row')}, none of which is in the "
        "verdict. The verdict is on the policy as a whole: any one part of it may be chance.",
        _shown_policy(result),
        figure,
    )
    if isinstance(policy, LinearPolicy):
        table = policy.coefficients.map(number).reset_index(allow_duplicates=True)
        yield Section("Its scores", "An action's score is the sum of its terms.", table)
    if result.learners is not None:
        yield Section(
            f"Why {result.learner}",
            "Each learner's reward a row, by cross-validation on the training rows.",
            shown(result.learners.reset_index(), ["learner"], ["value"]),
        )


def report_heterogeneity(found: Heterogeneity) -> Report:
    average = with_interval(found.average.value, found.average.interval, "+")
    spread = "it differs by context" if found.varies else "no difference by context is clear"
    estimates = {name: getattr(found, name) for name in ("average", "calibration", "qini_area")}
    frames = {
        "groups": found.groups,
        "linear_summary": found.linear_summary,
        "qini": found.qini,
        "losses": found.losses,
    }
    tables = {stem: table.reset_index() for stem, table in frames.items()}
    groups = shown(tables["groups"], ["group", "rows"], ["effect"])
    plain = ("contrast", "rows", "level", "learner", "varies")
    return Report(
        title=f"The effect of {found.contrast} is {average} on average; {spread}.",
        lines=[f"From {counted(found.rows, 'held-out row')}, with the {found.learner} learner."],
        table=groups,
        table_on_page=False,
        result={key: getattr(found, key) for key in plain}
        | {name: estimate._asdict() for name, estimate in estimates.items()},
        tables=tables | {"summary": tables["groups"]},
        sections=[
            Section(
                f"For whom: {found.contrast}",
                "Held-out rows are grouped, by default by their predicted effect, and each group's "
                "effect is then measured. The intervals hold together. The curve shows the gain "
                f"from treating only the most promising rows.\n\n{_tests(found)}",
                groups,
                (
                    "for_whom",
                    partial(
                        figures.draw_for_whom,
                        groups=found.groups,
                        curve=found.qini,
                        contrast=found.contrast,
                    ),
                ),
            ),
            Section(
                "The best linear summary of that effect",
                "How the effect changes with one unit of a number, or with a text against its "
                "column's commonest, the rest being equal. Each interval stands alone, so among "
                "many, a few miss zero by chance.",
                shown(tables["linear_summary"], ["term"], ["effect"]),
            ),
            Section(
                f"Why the {found.learner} learner of effects",
                "Each learner's squared error in the effect, less that of a constant, by "
                "cross-validation on the training rows. Below zero is better than a constant.",
                shown(tables["losses"], ["learner"], ["loss"]),
            ),
        ],
    )


def _tests(found: Heterogeneity) -> str:
    if math.isnan(found.calibration.value):
        return "The learner predicts the same effect for every row."
    slope, area = (with_interval(e.value, e.interval) for e in (found.calibration, found.qini_area))
    return (
        f"Calibration: measured effects rise with predicted ones at a slope of {slope}, where 1 is "
        f"right and 0 is noise. The area between the curve and random targeting is {area}."
    )

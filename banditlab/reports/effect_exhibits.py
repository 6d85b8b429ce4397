"""How each of an effect's tables is explained, drawn and shown."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from banditlab.reports.document import number, shown
from banditlab.reports.figures import designs
from banditlab.reports.figures import effects as figures


class Display(NamedTuple):
    heading: str
    text: str
    draw: Callable[..., None] | None = None
    show: Callable[[pd.DataFrame], pd.DataFrame] | None = None


EXHIBITS = {
    "overlap": Display(
        "Overlap",
        "How likely each row was to be treated, given its covariates. Where one side has no rows, "
        "there is nothing to compare the other with.",
        figures.draw_overlap,
    ),
    "balance": Display(
        "Balance",
        "How far apart the treated and the controls are in each covariate. After weighting, or "
        "after randomising, the points should lie near zero.",
        figures.draw_balance,
    ),
    "sensitivity": Display(
        "How strong a hidden confounder would have to be",
        "Each curve joins the confounders that would bring the estimate to the value shown, at "
        "worst. The points are the measured covariates, for scale: a hidden one beyond the thick "
        "curve could explain the whole effect.",
        figures.draw_sensitivity,
    ),
    "segments": Display(
        "The effect by segment",
        "The intervals are widened so that they all hold together.",
        figures.draw_segments,
        lambda table: shown(table, ["segment", "rows"], ["value"]).assign(problem=table["problem"]),
    ),
    "first_stage": Display(
        "What the instruments did",
        "Each point is a group of rows that the instruments pushed alike. The effect is the slope "
        "through them. Points off the line are instruments that disagree.",
        designs.draw_first_stage,
    ),
    "threshold": Display(
        "The jump at the cut-off",
        "Mean outcomes in bands of the running variable, and the line fitted on each side.",
        designs.draw_threshold,
    ),
    "tie_breaker": Display(
        "The randomised window",
        "The effect is the gap between the two sets of points where both occur.",
        designs.draw_tie_breaker,
    ),
    "event_study": Display(
        "The effect over time",
        "Before the start, each point is one period's change against the controls', and should be "
        "near zero. From the start on, it is the change since the last untreated period.",
        designs.draw_event_study,
    ),
    "starts": Display("The effect by start", "", show=lambda t: shown(t, ["start"], ["value"])),
    "series": Display(
        "What happened, and what would have",
        "The observed series against its counterfactual, the gap, and the gap added up.",
        designs.draw_series,
    ),
    "weights": Display("The synthetic control's weights", "", show=lambda t: t.round(3)),
    "split_door": Display(
        "The estimate as the test of independence tightens",
        "On the left are all windows, with shared demand and without. The estimate should settle "
        "toward the right. Its share of the raw rate is the share of clicks that are causal.",
        designs.draw_split_door,
    ),
    "counterfactual": Display(
        "Before and after the change",
        "Revenue and consumer surplus are for one occasion, in the units of the price.",
        designs.draw_shares,
        lambda t: (
            shown(t, ["measure"], ["value"])
            .rename(columns={"value": "change"})
            .assign(before=t["before"].map(number), after=t["after"].map(number))
        ),
    ),
    "coefficients": Display("The model", "", show=lambda t: shown(t, ["term"], ["value"])),
}

"""How well a log covers a target, and how well the reward model fits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed, Weigher
from banditlab.simulation.logged import spaced_rows

FIT_SAMPLE = 50_000
FIT_BINS = 10
WEIGHT_EDGES = np.array([0, 1e-300, *2.0 ** np.arange(-3, 41), np.inf])


@dataclass(frozen=True)
class Diagnostics:
    mean_weight: float
    effective_rows: float  # (sum of weights)^2 / sum of squared weights
    largest_weight: float
    unsupported: float  # the target's share of actions that the logger could not take
    explained: float  # the share of the reward's variance that the model predicts, out of fold
    weights: pd.DataFrame  # low, high, rows, share_of_weight
    overlap: pd.DataFrame  # one row an action: logged_share, target_share
    calibration: pd.DataFrame  # rows in order of prediction: predicted, observed, std_error


def diagnose(weigher: Weigher, weighed: Weighed) -> Diagnostics:
    terms = weighed.terms

    def moments(t: Terms) -> tuple[np.ndarray, ...]:
        squared_weight = t.weighted(t.weight**2)
        return t.weight, t.whole_weight, squared_weight, t.reward, t.reward**2, t.residual**2

    weight, whole, squared_weight, reward, squared_reward, error = terms.means(moments)
    variance = squared_reward - reward**2
    overlap = {
        "logged_share": weigher.action_counts / len(terms),
        "target_share": weighed.target_shares,
    }
    return Diagnostics(
        mean_weight=weight,
        effective_rows=terms.events * weight**2 / squared_weight if weight else 0.0,
        largest_weight=terms.extremes(lambda t: t.weight)[1],
        unsupported=max(whole - weight, 0.0),
        explained=1 - error / variance if variance > 1e-12 * squared_reward else np.nan,
        weights=_weight_histogram(terms),
        overlap=pd.DataFrame(overlap, weigher.log.actions.rename("action")),
        calibration=_calibration(terms.take(spaced_rows(len(terms), FIT_SAMPLE))),
    )


def _weight_histogram(terms: Terms) -> pd.DataFrame:
    size = len(WEIGHT_EDGES) - 1
    rows, mass = np.zeros(size, int), np.zeros(size)
    for chunk in terms.chunks():
        bins = (np.frexp(chunk.weight)[1] + 4).clip(1, size - 1) * (chunk.weight > 0)
        rows += np.bincount(bins, minlength=size)
        mass += np.bincount(bins, chunk.weight, size)
    used = np.flatnonzero(rows)
    shown = np.arange(used[0], used[-1] + 1)
    columns = {
        "low": WEIGHT_EDGES[shown],
        "high": WEIGHT_EDGES[shown + 1],
        "rows": rows[shown],
        "share_of_weight": mass[shown] / (mass.sum() or 1),
    }
    return pd.DataFrame(columns, shown)


def _calibration(terms: Terms) -> pd.DataFrame:
    groups = np.array_split(terms.predicted.argsort(), np.clip(len(terms) // 30, 1, FIT_BINS))
    rows = [
        (terms.predicted[g].mean(), terms.reward[g].mean(), terms.reward[g].std() / len(g) ** 0.5)
        for g in groups
    ]
    return pd.DataFrame(rows, columns=["predicted", "observed", "std_error"])

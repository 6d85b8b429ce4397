"""For whom one of a log's actions beats another."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.learning.base import MOST_CELLS, as_clusters, encoded_width
from banditlab.learning.forests import RegressionForest
from banditlab.learning.heterogeneity import FEWEST_UNITS, Heterogeneity, Ridge, judge, on_scores
from banditlab.learning.scoring import Scoring
from banditlab.learning.summaries import Scores
from banditlab.logs.rows import take_rows
from banditlab.serving.fixed import typed_columns
from banditlab.simulation.logged import spaced_rows

MOST_TRAINING_ROWS = 30_000
MOST_JUDGED_ROWS = 200_000
FEWEST_PLAYS = 30  # of each action, on each side of the split


def compare_actions(
    training: Scoring,
    held_out: Scoring,
    usage: Floats,
    asked: Any,
    level: float,
    seed: int,
    n_jobs: int | None,
) -> tuple[Heterogeneity | None, str]:
    """The effect of one action against another, or else the reason that it cannot be shown."""
    log = training.log
    # By default the two that the policy plays most on the training rows; then the best on average.
    order = np.lexsort((-training.predicted.mean(axis=0), -usage, ~training.taken.any(axis=0)))
    pair = order[:2] if asked is True else log.match_actions(asked)
    contrast = " against ".join(str(log.actions[int(action)]) for action in pair)
    if log.row_weight is not None:
        return None, "Effects by group are left out, as they do not allow for row weights."
    tables, differences = [], []
    clusters: list[Ints] = []
    for scoring, most in ((training, MOST_TRAINING_ROWS), (held_out, MOST_JUDGED_ROWS)):
        rows = np.flatnonzero((scoring.eligible & scoring.supported)[:, pair].all(axis=1))
        rows = rows[spaced_rows(len(rows), min(most, MOST_CELLS // encoded_width(log.context)))]
        users = (
            as_clusters(take_rows(scoring.log.user_id, rows), len(rows), 0) if len(rows) else rows
        )
        plays = scoring.taken[:, pair][rows].sum(axis=0).min()
        if plays < FEWEST_PLAYS or users.max() + 1 < FEWEST_UNITS:
            return None, f"There are too few rows or users to say for whom {contrast} helps."
        tables.append(take_rows(scoring.log.context, rows))
        differences.append(scoring.values()[:, pair][rows] @ [1.0, -1.0])
        clusters.append(users + (clusters[0].max() + 1 if clusters else 0))
    table = typed_columns(pd.concat(tables, ignore_index=True)).copy()
    scores = Scores(np.concatenate(differences), np.concatenate(clusters), level)
    models = {
        "linear": Ridge(),
        "forest": RegressionForest(48, _leaf(len(tables[0])), n_jobs=n_jobs, seed=seed),
    }
    fits = {name: on_scores(model, table, scores.values) for name, model in models.items()}
    found = judge(fits, table, scores, np.arange(len(table)) >= len(tables[0]), seed)
    return replace(found, contrast=contrast), ""


def _leaf(rows: int) -> int:
    """Scores are far noisier than rewards, and need larger leaves."""
    return max(5, round(rows**0.5 / 2))

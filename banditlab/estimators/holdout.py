"""Keep the rows that a target was fitted on out of its evaluation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.core.arrays import Bools, Ints
from banditlab.core.errors import InputError, counted
from banditlab.estimators.candidates import Candidate
from banditlab.estimators.chances import Chances, Dense
from banditlab.estimators.folds import assign_folds
from banditlab.logs import Log
from banditlab.logs.rows import rows_where
from banditlab.logs.spelling import Times
from banditlab.policies import Policy
from banditlab.simulation.logged import LogFeatures, spaced_rows
from banditlab.simulation.player import Player

PARTS = 100  # a share of the users or rows is a whole number of these
MOST_REPEATS, MOST_EVENTS = 4, 1_000_000  # weighted rows are thinned only beyond both


@dataclass(frozen=True)
class Split:
    train: Ints  # in the order in which they happened
    scored: Ints
    description: str


def split_log(log: Log, share: float, trained_until: object, seed: int) -> Split:
    """By time if the log has one, else by user, else at random."""
    time = log.time
    if trained_until is not None or time is not None:
        if trained_until is not None:
            cut = log.moment(trained_until)
            if (
                cut.dtype.kind == "M"
                and cut == cut.astype("M8[D]")
                and ":" not in str(trained_until)
            ):
                cut += np.timedelta64(1, "D") - np.timedelta64(1, "us")  # a day, to its end
        assert time is not None  # `moment` has refused a log without one
        log.other.refuse(
            lambda rows: time[rows] != time[rows],
            "The time is blank",
            "Splitting by time needs it: fill it in, or split otherwise with time=false.",
        )
        if trained_until is None:
            cut = _nearest_cut(time[spaced_rows(len(log), 1_000_000)], share)
        shown = np.datetime_as_string(cut, "s") if time.dtype.kind == "M" else f"{cut:.15g}"
        how = f"up to time {shown}"

        def is_early(rows: slice) -> Bools:
            return np.asarray(time[rows] <= cut)

    else:
        parts = assign_folds(log, PARTS, seed)
        units = len(log) if log.user_id is None else len(log.user_id.categories)
        if units < 2 and log.user_id is not None:
            raise InputError(
                "All rows come from one user, so they cannot be split by user to fit the target. "
                "Split by time with time=, or by row with user_id=false."
            )
        how = "chosen at random" if log.user_id is None else "of users chosen at random"
        how = "that come first" if log.adaptive and log.user_id is None else how

        def is_early(rows: slice) -> Bools:
            if log.adaptive and log.user_id is None:  # later actions depend on earlier rewards
                return np.arange(rows.start, rows.stop) < share * len(log)
            return parts[rows] < share * min(PARTS, units)

    train, scored = rows_where(len(log), is_early), rows_where(len(log), lambda r: ~is_early(r))
    if not len(scored):
        raise InputError(
            f"All {counted(len(log), 'row')} are training rows ({how}), so none is left to score. "
            "Use later rows, or a smaller trained_until= or train_share=."
        )
    if time is not None:
        train = train[np.argsort(time[train], kind="stable")]
    return Split(train, scored, f"{counted(len(train), 'row')} {how}")


def _nearest_cut(times: Times, share: float) -> Any:
    """The time up to which most nearly `share` of the rows fall. Equal times stay together."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        raise InputError(
            "All rows have the same time, so they cannot be split by it to fit the target. "
            "Split otherwise with time=false."
        )
    return distinct[np.abs(counts.cumsum()[:-1] - share * len(times)).argmin()]


def _as_events(log: Log, rows: Ints) -> Ints:
    """The rows, each repeated in proportion to its weight, as a learner takes no weights."""
    if log.row_weight is None:
        return rows
    ends = log.row_weight[rows].cumsum()
    most = max(MOST_EVENTS, MOST_REPEATS * len(rows))
    ends *= min(1 / log.row_weight[rows].min(), most / ends[-1])
    return rows.repeat(np.diff(ends.round().astype(int), prepend=0))


def trained(policy: Policy, log: Log, split: Split, actions: int) -> Candidate:
    """The policy, taught on the training rows and then frozen, on the scored rows."""
    if not len(split.train):
        raise InputError(f"No row is left to train {policy.name} on. Use a later trained_until=.")
    features = LogFeatures(log)
    if policy.uses_context and not features.problem.features + features.problem.action_features:
        raise InputError(
            f"Fitting the target {policy.name} needs context. Name the columns that were known "
            "before each decision with context=[...]."
        )
    player = Player(policy, features.problem)
    features.teach(player, _as_events(log, split.train))

    def chances(rows: slice) -> Chances:
        matrix = player.survey(features.offers(split.scored[rows]))
        if actions > matrix.shape[1]:  # another target brought actions of its own
            matrix = np.pad(matrix, [(0, 0), (0, actions - matrix.shape[1])])
        return Dense(len(matrix), actions, matrix)

    return Candidate(chances, features.problem.cells)

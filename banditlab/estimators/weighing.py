"""One pass over a log that turns a candidate into the terms that estimators take."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from banditlab.core.arrays import Bools, Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted
from banditlab.core.parallel import Progress
from banditlab.estimators.candidates import Candidate
from banditlab.estimators.chances import Certain, Chances
from banditlab.estimators.folds import Training
from banditlab.estimators.heavy import HeavyWeights
from banditlab.estimators.reward_models import (
    GivenPredictions,
    NoModel,
    RewardModel,
    make_reward_model,
)
from banditlab.estimators.terms import Terms
from banditlab.logs import Log
from banditlab.logs.rows import pick

CERTAIN = 1 - 1e-12  # a propensity this large leaves nothing for any other action
SURELY_SEEN = 10  # an action that is due this many times and never comes has no support


@dataclass(frozen=True)
class Weighed:
    terms: Terms
    target_shares: Floats  # of each action
    never_logged: Ints  # the actions that the target uses and the log never shows
    weigher: "Weigher"
    candidate: Candidate

    @property
    def log(self) -> Log:
        return self.weigher.log

    def expected_squares(self) -> Floats | None:
        """Each row's squared weight, averaged over the logger's actions, if those are known."""
        if (matrix := self.log.logging_probabilities) is None:
            return None
        expected = allocate(len(self.log))
        for rows in chunks(len(expected), self.candidate.width):
            chances = self.candidate.chances(rows)
            target, logging = chances.paired(matrix[rows])
            # An action that would not come once in the whole log counts as if it came once.
            weights = target / logging.clip(1 / len(expected))
            expected[rows] = (
                chances.expect(weights) if weights.ndim == 2 else chances.total(weights)
            )
        return expected

    def refitted(self, training: Training) -> Terms:
        """The terms under the same kind of reward model, trained another way."""
        weigher = self.weigher
        model = make_reward_model(weigher.recipe, weigher.log, weigher.seed, training)
        return replace(weigher, model=model).weigh(self.candidate).terms


@dataclass(frozen=True)
class Weigher:
    """What all candidates on one log share."""

    log: Log
    model: RewardModel
    recipe: Any = "ridge"  # what the model was made from, for estimators that fit their own
    seed: int = 0
    _predictions: list[Floats] = field(default_factory=list, init=False)  # kept from the first pass

    @property
    def propensity(self) -> Floats:
        assert self.log.propensity is not None
        return self.log.propensity

    @cached_property
    def action_counts(self) -> Ints:
        counts = np.zeros(len(self.log.actions), int)
        for rows in chunks(len(self.log)):
            counts += np.bincount(self.log.action.codes[rows], minlength=len(counts))
        return counts

    @cached_property
    def _unseen(self) -> Bools:
        """The actions that the log never shows. Most logs soon show all."""
        unseen = np.ones(len(self.log.actions), bool)
        for rows in chunks(len(self.log), 256):
            unseen[self.log.action.codes[rows]] = False
            if not unseen.any():
                break
        return unseen

    @cached_property
    def _times_offered(self) -> Ints | int:
        if (eligible := self.log.eligible) is None:
            return len(self.log)
        return np.bincount(eligible.indices, minlength=len(self.log.actions))

    @cached_property
    def propensity_range(self) -> tuple[float, float]:
        ends = [(self.propensity[r].min(), self.propensity[r].max()) for r in chunks(len(self.log))]
        least, most = zip(*ends, strict=True)
        return self.log.propensity_floor or float(min(least)), float(max(most))

    def weigh(self, candidate: Candidate, progress: Progress | None = None) -> Weighed:
        weighed, unseen = self._weigh(candidate, None, progress), self._unseen
        if self.log.logging_probabilities is not None or not len(weighed.never_logged):
            return weighed
        # An action that never came may have no support, or may only be rare. If it is only rare,
        # the weights average one without it.
        due = unseen & (self._times_offered * self.propensity_range[0] >= SURELY_SEEN)
        lost, doubtful = (weighed.target_shares[some].sum() for some in (due, unseen & ~due))
        (mean_weight,) = weighed.terms.means(lambda t: (t.whole_weight,))
        if doubtful and mean_weight < 1 - lost - doubtful / 2:
            return self._weigh(candidate, unseen, progress)
        return self._weigh(candidate, due, progress) if lost else weighed

    def _weigh(
        self, candidate: Candidate, absent: Bools | None, progress: Progress | None
    ) -> Weighed:
        log, size, actions = self.log, len(self.log), len(self.log.actions)
        floor, top = self.propensity_range
        has_gaps = log.logging_probabilities is not None or absent is not None or top >= CERTAIN
        by_entry = has_gaps or log.eligible is not None or not self.model.is_linear
        width = candidate.width if by_entry else candidate.cells
        has_model, is_first = not isinstance(self.model, NoModel), not self._predictions
        weight, predicted = allocate(size), allocate(size) if is_first else self._predictions[0]
        direct = allocate(size) if has_model else predicted  # both are then zero
        unsupported: Floats | None = None
        shares, heavy, largest = np.zeros(actions), HeavyWeights(), 0.0
        barred: list[tuple[int, int, int]] = []
        for rows in chunks(size, max(width, self.model.width)):
            chances, expect = candidate.chances(rows), self.model.on(rows)
            logged = log.action.codes[rows].astype(np.intp)
            table = self.model.table[rows] if isinstance(self.model, GivenPredictions) else None
            chosen, likeliest, is_proper, looked_up = chances.against(logged, shares, table)
            if not is_proper:
                candidate.check()
            np.divide(chosen, self.propensity[rows], out=weight[rows])
            if looked_up is not None and math.isfinite(looked_up.sum()):
                direct[rows], predicted[rows] = looked_up
            elif has_model:
                direct[rows] = expect(chances)
                if is_first:
                    predicted[rows] = expect(Certain(len(logged), actions, logged))
                self._refuse_blanks(direct, predicted, rows)
            barred += self._ineligible(chances, rows)
            if log.logging_probabilities is None:
                largest = max(largest, likeliest / floor)
            else:
                heavy.add(chances, log.logging_probabilities[rows])
            may_lack = has_gaps if log.logging_probabilities is None else heavy.any_infinite
            if may_lack and (gaps := self._gaps(chances, rows, absent)).any():
                unsupported = allocate((2, size)) if unsupported is None else unsupported
                mass = chances.total(gaps)
                unsupported[:, rows] = mass, mass * expect(chances.given(gaps))
            if progress:
                progress(rows.stop / size)
        self._refuse_ineligible(barred)
        self._predictions[:] = [predicted]
        terms = Terms(
            weight,
            self.propensity,
            log.reward,
            predicted,
            direct,
            unsupported=None if unsupported is None else unsupported[0],
            unsupported_direct=None if unsupported is None else unsupported[1],
            row_weight=log.row_weight,
            users=None if log.user_id is None else log.user_id.codes,
            largest_weight=largest or heavy.plausible,
            reward_range=log.reward_range,
        )
        never_logged = np.flatnonzero(self._unseen & (shares > 0))
        return Weighed(terms, shares / size, never_logged, self, candidate)

    def _gaps(self, chances: Chances, rows: slice, absent: Bools | None) -> Bools:
        """Which of the target's entries the logger could not have chosen."""
        owners, actions, _ = chances.entries
        if (matrix := self.log.logging_probabilities) is not None:
            return np.asarray(pick(matrix[rows], owners, actions) <= 0)
        others = actions != self.log.action.codes[rows][owners]
        gaps = others & (self.propensity[rows] >= CERTAIN)[owners]
        return np.asarray(gaps if absent is None else gaps | absent[actions])

    def _refuse_blanks(self, direct: Floats, predicted: Floats, rows: slice) -> None:
        if not math.isfinite(direct[rows].sum() + predicted[rows].sum()):
            row = rows.start + int(np.isfinite(direct[rows] + predicted[rows]).argmin())
            raise InputError(f"reward_model is blank, NaN or infinite at {self.log.where(row)}.")

    def _ineligible(self, chances: Chances, rows: slice) -> list[tuple[int, int, int]]:
        """How many of the rows give probability to an action not on offer, and the first such."""
        if self.log.eligible is None:
            return []
        owners, actions, _ = chances.entries
        barred = ~pick(self.log.eligible[rows], owners, actions)
        if not barred.any():
            return []
        first = barred.argmax()
        return [(len(np.unique(owners[barred])), rows.start + owners[first], actions[first])]

    def _refuse_ineligible(self, barred: list[tuple[int, int, int]]) -> None:
        if barred:
            log, count, (_, row, action) = self.log, sum(part[0] for part in barred), barred[0]
            raise InputError(
                f"The target picks an action that is not eligible in {count:,} of "
                f"{counted(len(log), 'row')}, first at {log.where(int(row))} "
                f"({log.actions[int(action)]}). Restrict the target to each row's eligible actions."
            )

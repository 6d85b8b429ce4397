"""Estimators that fit a model of their own: of the reward, or of the weights."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError
from banditlab.core.parallel import stream
from banditlab.estimators.chances import Chances
from banditlab.estimators.classic import DR, SNIPS
from banditlab.estimators.copies import fit_copy
from banditlab.estimators.folds import Training, assign_folds
from banditlab.estimators.reward_models import GivenPredictions
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weighed
from banditlab.simulation.logged import LogFeatures, spaced_rows

CLASSIFIER_FOLDS = 3
MOST_CLASSIFIER_CELLS = 2_000_000
MOST_MARKED_ACTIONS = 100  # only the commonest are told apart
LARGEST_ODDS = 1e6


@dataclass(frozen=True)
class MRDR(DR):
    """More robust DR: the reward model is fitted hardest on the rows that make DR noisy."""

    def terms_of(self, weighed: Weighed) -> Terms:
        if isinstance(weighed.weigher.model, GivenPredictions):
            raise InputError(
                f"{self.name} fits its own reward model, so it cannot take given predictions. "
                "Use dr, or name a model such as reward_model=ridge."
            )
        terms = weighed.terms
        return weighed.refitted(Training(importance=terms.weight**2 * (1 - terms.propensity)))


@dataclass(frozen=True)
class ClassifierIPS(SNIPS):
    """SNIPS whose weights are a classifier's odds that a choice is the target's, not the log's.

    It reads no propensities. The default classifier is gradient boosting.
    """

    classifier: Any = field(default=None, hash=False)

    def terms_of(self, weighed: Weighed) -> Terms:
        log, seed, chance = weighed.log, weighed.weigher.seed, weighed.terms.chance
        features, folds = LogFeatures(log), assign_folds(log, CLASSIFIER_FOLDS, seed)
        marked = np.argsort(-weighed.weigher.action_counts, kind="stable")[:MOST_MARKED_ACTIONS]
        ranks = np.full(len(log.actions), len(marked))
        ranks[marked] = np.arange(len(marked))
        # Boosting takes the action as one column of categories; other classifiers need indicators.
        codings = np.arange(len(marked) + 1)[:, None]
        codings = codings if self.classifier is None else codings == np.arange(len(marked))
        width = features.problem.features + codings.shape[1] + 1
        drawn, drawn_chance, rng = allocate(len(log), int), allocate(len(log)), stream(seed)
        for part in chunks(len(log), weighed.candidate.width):
            uniforms = rng.random(part.stop - part.start)
            drawn[part], drawn_chance[part] = _draw(weighed.candidate.chances(part), uniforms)

        def inputs(rows: Ints, contexts: Floats, actions: Any, chances: Floats) -> Floats:
            return np.column_stack([codings[ranks[actions[rows]]], contexts, chances[rows]])

        sample = spaced_rows(len(log), MOST_CLASSIFIER_CELLS // width)
        contexts, models = features.contexts(sample), {}
        both = np.r_[
            inputs(sample, contexts, log.action.codes, chance),
            inputs(sample, contexts, drawn, drawn_chance),
        ]
        is_drawn = np.repeat([False, True], len(sample))
        # A choice that the target never makes has weight zero, with no need to learn that.
        counts = is_drawn | np.tile(chance[sample] > 0, 2)
        for held_out in range(CLASSIFIER_FOLDS):
            seen = counts & np.tile(folds[sample] != held_out, 2)
            if not is_drawn[seen].all():
                models[held_out] = fit_copy(self._model(), both[seen], 1.0 * is_drawn[seen], seed)
        weight = allocate(len(log))
        for part in chunks(len(log), width):
            rows = np.arange(part.start, part.stop)
            logged = inputs(rows, features.contexts(part), log.action.codes, chance)
            for held_out, predict in models.items():
                if (wanted := (folds[part] == held_out) & (chance[part] > 0)).any():
                    share = np.clip(predict(logged[wanted]), 0, 1)
                    weight[rows[wanted]] = share / (1 - share).clip(1 / LARGEST_ODDS)
        return replace(weighed.terms, weight=weight)

    def _model(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        if self.classifier is not None:
            return self.classifier
        return HistGradientBoostingClassifier(
            categorical_features=[0],
            max_iter=16,
            learning_rate=0.3,
            max_leaf_nodes=8,
            min_samples_leaf=40,
            early_stopping=False,
        )


def _draw(chances: Chances, uniforms: Floats) -> tuple[Ints, Floats]:
    """An action for each row, and its probability."""
    owners, actions, probabilities = chances.entries
    edges = np.searchsorted(owners, np.arange(chances.rows + 1))
    totals = np.r_[0, probabilities.cumsum()]
    wanted = totals[edges[:-1]] + uniforms * np.diff(totals[edges])
    places = (np.searchsorted(totals, wanted, side="right") - 1).clip(edges[:-1], edges[1:] - 1)
    return actions[places], probabilities[places]

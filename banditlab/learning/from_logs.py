"""From a log to a policy, and a verdict on it from rows that it never saw."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from banditlab.core.errors import InputError, counted, listed
from banditlab.core.parallel import Jobs, Progress, part_of
from banditlab.core.settings import Level, Natural, Positive, Range, Settings
from banditlab.estimators import Evaluation, evaluate
from banditlab.estimators.candidates import Stated
from banditlab.estimators.holdout import split_log
from banditlab.estimators.propensities import with_estimated_propensities
from banditlab.estimators.provenance import training_marks
from banditlab.estimators.results import Verdict
from banditlab.estimators.saved_policies import choices
from banditlab.estimators.tables import rows_of
from banditlab.learning.base import MOST_CELLS, encoded_width
from banditlab.learning.choosing import as_learners, choose
from banditlab.learning.contrasts import compare_actions
from banditlab.learning.heterogeneity import Heterogeneity
from banditlab.learning.policy_tree import PolicyTree
from banditlab.learning.scoring import Scoring, net_of_costs
from banditlab.logs import Log
from banditlab.serving.fixed import FixedPolicy
from banditlab.simulation.logged import spaced_rows

FEWEST_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class LearnOptions(Settings):
    """The keywords of `learn`."""

    action_costs: Any = None  # by action; the others cost nothing
    for_whom: bool | tuple[str | int, ...] = True  # or the two actions to compare
    train_share: Annotated[float, Range(0.01, 0.99)] = 0.5
    reward_model: Any = "ridge"
    estimate_propensity: bool = False
    segments: str | None = None
    level: Level = 0.95
    worthwhile_lift: Positive | None = None
    n_jobs: Jobs = None
    seed: Natural = 0


@dataclass(frozen=True, repr=False)
class Learning:
    """What `learn` returns. Its policy is the one that was judged, and is not refitted."""

    policy: FixedPolicy
    learner: str
    evaluation: Evaluation
    training_rows: int
    shares: "pd.Series[float]"  # of each action, on the held-out rows
    has_eligibility: bool
    learners: pd.DataFrame | None  # cross-validated values, if there was a choice
    heterogeneity: Heterogeneity | None
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return self.evaluation.verdict

    @property
    def warnings(self) -> list[str]:
        return list(self.evaluation.warnings)

    def __repr__(self) -> str:
        return f"{self.policy}\n{self.evaluation!r}"


def learn(
    log: Log, learner: Any = "tree", *, progress: Progress | None = None, **keywords: Any
) -> Learning:
    """Learn a policy on one part of `log`, and evaluate it on the rest.

    `learner` is "tree", "linear", "softmax", a policy learner or a scikit-learn model; of a list,
    cross-validation on the training rows picks one. `keywords` are those of `LearnOptions`.
    """
    options = LearnOptions.from_keywords(keywords)
    learners, seed = as_learners(learner, options.seed, options.n_jobs), options.seed
    as_read = log
    log, notes = _prepared(log, options)
    split = split_log(log, options.train_share, None, seed)
    if len(split.train) < FEWEST_ROWS:
        raise InputError(
            f"Learning needs at least {FEWEST_ROWS} training rows, and has {len(split.train):,}."
        )
    notes.insert(0, f"Learned from the {split.description}, and judged on the others.")
    are_trees = all(isinstance(each, PolicyTree) for each in learners.values())
    width = log.context.shape[1] if are_trees else encoded_width(log.context)
    most = MOST_CELLS // max(len(log.actions), width)
    train = np.sort(split.train)[spaced_rows(len(split.train), most)]
    if len(train) < len(split.train):
        notes.append(f"Of those, an even sample of {len(train):,} was used, to bound the memory.")

    def part(rows: Any, *, estimating: bool) -> tuple[Log, Any]:
        some = log.take(rows)
        if options.estimate_propensity and estimating:
            some = with_estimated_propensities(some, seed)
        return some, rows_of(options.reward_model, log, rows)

    scoring = Scoring(*part(train, estimating=True), seed)
    name, table = choose(learners, lesson := scoring.lesson(), seed, part_of(progress, 0, 2))
    policy = learners[name].policy_for(lesson)
    if not getattr(learners[name], "is_exact_", True):
        notes.append("There were too many trees to try them all, so a better one may exist.")

    held_out, reward_model = part(split.scored, estimating=False)  # evaluate estimates its own
    ids, played = choices(policy, held_out)
    passed = ("estimate_propensity", "segments", "level", "worthwhile_lift", "seed")
    evaluation = evaluate(
        held_out,
        {name: Stated(ids, played)},
        fitted_elsewhere=True,
        reward_model=reward_model,
        progress=part_of(progress, 1, 2),
        **{key: getattr(options, key) for key in passed},
    )
    plays = played.sum(axis=0) if played.ndim == 2 else np.bincount(played, minlength=len(ids))
    heterogeneity = None
    # What blocks a verdict, such as wrong propensities, spoils the effects too.
    if options.for_whom is not False and not evaluation.leader.blocked_by:
        sample = split.scored[spaced_rows(len(split.scored), most)]
        judging = Scoring(*part(sample, estimating=True), seed)
        usage = policy.probabilities(lesson.table, lesson.eligible).sum(axis=0)
        heterogeneity, note = compare_actions(
            scoring, judging, usage, options.for_whom, options.level, seed, options.n_jobs
        )
        notes += [note] if note else []
    return Learning(
        policy=replace(policy, training_marks=training_marks(as_read, train)),
        learner=name,
        evaluation=evaluation,
        training_rows=len(train),
        shares=pd.Series(plays / len(played), pd.Index(ids, name="action"), name="share"),
        has_eligibility=log.eligible is not None,
        learners=table,
        heterogeneity=heterogeneity,
        notes=notes,
    )


def _prepared(log: Log, options: LearnOptions) -> tuple[Log, list[str]]:
    if not isinstance(log, Log):
        raise InputError(f"log must be a Log, not a {type(log).__name__}. Use read_log(...) first.")
    if not log.context.shape[1]:
        others = f" The unused ones are {listed(log.left_out)}." if log.left_out else ""
        raise InputError(
            "Learning a policy needs context. Name the columns that were known before each "
            f"decision with context=[...].{others}"
        )
    if len(log.actions) < 2:
        raise InputError(f"The log has only {counted(len(log.actions), 'action')} to choose from.")
    if not isinstance(pair := options.for_whom, bool):
        numbers = log.match_actions(pair)
        if len(pair) != 2 or numbers.min() < 0 or numbers[0] == numbers[1]:
            raise InputError(
                f"for_whom must be false, or two of the actions {listed(log.actions)}."
            )
    notes = []
    if log.action_features is not None or log.candidate_features is not None:
        notes.append("Action features serve the reward model; the policy reads the context alone.")
    if (costs := options.action_costs) is None:
        return log, notes
    if not isinstance(costs, Mapping):
        raise InputError(f"action_costs must be a dict by action, not a {type(costs).__name__}.")
    prices = listed(f"{action}: {cost}" for action, cost in costs.items())
    return net_of_costs(log, costs), [
        f"Every reward is net of its action's cost ({prices}).",
        *notes,
    ]

"""From what the user passed to the rows that are scored and each candidate's terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from banditlab.core.arrays import Bools
from banditlab.core.errors import InputError, counted
from banditlab.core.parallel import Progress, part_of
from banditlab.core.settings import Level, Natural, Range, Settings
from banditlab.estimators.candidates import Candidate, state, uniform
from banditlab.estimators.holdout import split_log, trained
from banditlab.estimators.propensities import with_estimated_propensities
from banditlab.estimators.reward_models import NoModel, make_reward_model
from banditlab.estimators.tables import rows_of
from banditlab.estimators.targets import named_targets
from banditlab.estimators.weighing import CERTAIN, Weighed, Weigher
from banditlab.logs import Log
from banditlab.policies import Policy, Uniform

LARGEST = 1e70  # intervals take fourth powers


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(Settings):
    """The keywords of `evaluate`."""

    reward_model: Any = "ridge"
    segments: str | None = None
    level: Level = 0.95
    worthwhile_lift: Annotated[float, Range(0, above=True)] | None = None
    intervals: Literal["normal", "bootstrap"] | None = None  # for each estimator
    quantiles: tuple[Annotated[float, Range(0.001, 0.999)], ...] = ()  # of the target's reward
    sequence: bool = False  # intervals that hold at every moment of the log
    estimate_propensity: bool = False
    confounder_odds: Annotated[float, Range(1)] | None = None
    trained_until: Any = None
    fitted_elsewhere: bool = False
    train_share: Annotated[float, Range(0.01, 0.99)] = 0.5
    strip_decimals: bool = False
    seed: Natural = 0


@dataclass(frozen=True)
class Prepared:
    weigher: Weigher
    candidates: dict[str, Candidate]
    notes: list[str]
    whole: Log  # with the training rows

    @property
    def log(self) -> Log:
        """The rows that are scored."""
        return self.weigher.log

    def weighed(self, progress: Progress | None = None) -> Iterator[tuple[str, Weighed]]:
        for index, (name, candidate) in enumerate(self.candidates.items()):
            weighed = self.weigher.weigh(candidate, part_of(progress, index, len(self.candidates)))
            if self.weigher.propensity_range[0] >= CERTAIN:
                _refuse_no_exploration(weighed)
            yield name, weighed


def prepare(log: Log, target: Any, options: EvaluateOptions, *, use_model: bool) -> Prepared:
    if not isinstance(log, Log):
        raise InputError(f"log must be a Log, not a {type(log).__name__}. Use read_log(...) first.")
    targets = {
        name: Uniform() if isinstance(given, str) and given == "uniform" else given
        for name, given in named_targets(target).items()
    }
    stated = {
        name: state(given, log, strip_decimals=options.strip_decimals)
        for name, given in targets.items()
        if not isinstance(given, Policy)
    }
    if options.estimate_propensity:
        log = with_estimated_propensities(log, options.seed)
    if log.propensity is None:
        raise InputError(
            "The log has no propensities. Name their column with propensity=, or, if none were "
            "logged, estimate them with estimate_propensity=true context=[...]."
        )
    _refuse_overflow(log)
    scored, reward_model, notes = log, options.reward_model, []
    for given in stated.values():
        scored = given.widen(scored)

    learners = {
        name: p for name, p in targets.items() if name not in stated and p != Uniform(label=p.label)
    }
    candidates = {}
    if learners or options.trained_until is not None:
        split = split_log(log, options.train_share, options.trained_until, options.seed)
        actions = len(scored.actions)
        candidates = {name: trained(p, log, split, actions) for name, p in learners.items()}
        scored, reward_model = scored.take(split.scored), rows_of(reward_model, log, split.scored)
        stated = {name: given.take(split.scored) for name, given in stated.items()}
        notes.append(f"The {split.description} count as training rows, and were not scored.")
    for name in targets.keys() - candidates.keys():
        is_stated = name in stated
        candidates[name] = (
            stated[name].candidate(scored) if is_stated else uniform(scored, len(log.actions))
        )

    model = make_reward_model(reward_model, scored, options.seed) if use_model else NoModel()
    weigher = Weigher(scored, model, reward_model, options.seed)
    return Prepared(weigher, {name: candidates[name] for name in targets}, notes, log)


def _refuse_overflow(log: Log) -> None:
    reward, propensity = log.reward, log.propensity
    assert propensity is not None

    def is_beyond(rows: slice) -> Bools:
        if max(reward[rows].max(), -reward[rows].min(), 1) <= LARGEST * propensity[rows].min():
            return np.zeros(0, bool)
        return np.abs(reward[rows]).clip(1) > LARGEST * propensity[rows]

    log.other.refuse(
        is_beyond,
        f"The reward, or 1, over the propensity is beyond {LARGEST:g}",
        "If that stands for a missing value, leave the cell empty.",
        lambda row: f"{reward[row]:g} / {propensity[row]:g}",
    )


def _refuse_no_exploration(weighed: Weighed) -> None:
    terms = weighed.terms
    differing = sum(int(np.count_nonzero(chunk.weight < CERTAIN)) for chunk in terms.chunks())
    raise InputError(
        f"Every propensity is 1, so the log has no exploration, and the target differs on "
        f"{differing:,} of {counted(len(terms), 'row')}.\nIf 1 is a filler for a policy that did "
        "randomise, use estimate_propensity=true context=[...]; otherwise run an A/B test, or log "
        "a few percent of random actions. If a threshold, an earlier test or a launch date "
        "decided the action, see `banditlab effect --help`."
    )

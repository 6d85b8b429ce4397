"""From a log with one row a slot to the value of a policy that fills whole slates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, suggestion
from banditlab.estimators import cautions
from banditlab.estimators.candidates import Stated, state
from banditlab.estimators.catalogue import Estimators, as_estimators
from banditlab.estimators.headline import Inference
from banditlab.estimators.reward_models import NoModel, make_reward_model
from banditlab.estimators.structured.appraisal import (
    FEW_EFFECTIVE_ROWS,
    Appraisal,
    AppraisalOptions,
    appraise,
)
from banditlab.estimators.structured.slates import SlateTerms
from banditlab.estimators.terms import Terms
from banditlab.estimators.weighing import Weigher
from banditlab.logs import Log
from banditlab.policies import Policy

MOST_SLOTS = 100
MOST_CELLS = 50_000_000  # slates x slots
AGREEMENT = 0.01  # relative, between a propensity and its marginal


@dataclass(frozen=True, kw_only=True)
class SlateOptions(AppraisalOptions):
    """The keywords of `evaluate_slates`."""

    slate: str = "slate_id"  # the column that says which rows were shown together
    factorised: bool = False  # both policies fill the slots independently
    strip_decimals: bool = False


def evaluate_slates(
    log: Log, target: Any = None, *, estimators: Estimators | None = None, **keywords: Any
) -> Appraisal:
    """Estimate the total reward of a slate under `target`.

    The log has one row a slot. Its propensities, and the target's probabilities, are those of the
    slot's item given the items above. `keywords` are those of `SlateOptions`.
    """
    options = SlateOptions.from_keywords(keywords)
    chosen = None if estimators is None else as_estimators(estimators, "slates")
    use_model = chosen is None or any(estimator.uses_model for estimator in chosen)
    terms, slots = slate_terms(log, target, options, use_model=use_model)
    warnings = [*log.warnings, *filter(None, [cautions.unsound_weights(Inference(slots))])]
    if slots.unsupported is not None and (share := slots.unsupported.mean()) > 0:
        warnings.append(
            f"{share:.1%} of the target's choices are items that the logger could not show. "
            "No estimate here allows for them."
        )
    squares = terms.weight @ terms.weight
    if (effective := terms.weight.sum() ** 2 / squares if squares else 0) < FEW_EFFECTIVE_ROWS:
        warnings.append(
            f"Weighed whole, the log is worth about {effective:.0f} slates. Intervals that rest "
            "on such weights (standard, reward-interaction, cascade) are likely too narrow."
        )
    facts = {"context": list(log.context.columns), "notes": list(log.notes), "warnings": warnings}
    return appraise(terms, chosen or _usable(terms), options, unit="slate", **facts)


def _usable(terms: SlateTerms) -> tuple[Any, ...]:
    has_marginals = terms.marginal_weight is not None
    usable = {
        "standard_ips": True,
        "reward_interaction_ips": True,
        "cascade_dr": terms.slot_direct is not None,
        "pseudo_inverse": has_marginals and terms.logger_is_factorised,
        "independent_ips": has_marginals,
    }
    return as_estimators([name for name, fits in usable.items() if fits], "slates")


def slate_terms(
    log: Log, target: Any, options: SlateOptions, *, use_model: bool
) -> tuple[SlateTerms, Terms]:
    """The terms of the slates, and of the slots as if each stood alone."""
    if not isinstance(log, Log):
        raise InputError(f"log must be a Log, not a {type(log).__name__}. Use read_log(...) first.")
    if log.propensity is None or log.position is None:
        missing = "position" if log.position is None else "propensity"
        raise InputError(f"Slates need each row's {missing}. Name its column with {missing}=.")
    if isinstance(target, Policy) or (isinstance(target, str) and target == "uniform"):
        raise InputError(
            "A slate's target must be given as columns, a file or an array: its choice for each "
            "slot depends on the items above."
        )
    grid, stated = _grid(log, options.slate), None
    if target is None and log.other.find("target_propensity"):
        chance, nothing = _probabilities(log, "target_propensity"), np.zeros(len(log))
        largest = chance.max() / log.propensity.min()
        columns = chance / log.propensity, log.propensity, log.reward, nothing, nothing
        slots = Terms(*columns, largest_weight=largest)
    else:
        stated = state(target, log, strip_decimals=options.strip_decimals)
        log = stated.widen(log)
        slots = Weigher(log, NoModel()).weigh(stated.candidate(log)).terms

    def by_slot(values: Floats, empty: float) -> Floats:
        """A slot's cells lie together, so that sums across the few slots are quick."""
        cells = values.take(grid.T).T
        if grid.size > len(log):
            cells[grid < 0] = empty
        return cells

    marginal, is_factorised = _marginal_weights(log, slots, options.factorised)
    weights, rewards = by_slot(slots.weight, 1), by_slot(log.reward, 0)
    if marginal is not None:
        marginal = weights if marginal is slots.weight else by_slot(marginal, 1)
    owners = None if log.user_id is None else log.user_id.codes
    users = _of_slate(log, grid, owners, "user")
    row_weight = _of_slate(log, grid, log.row_weight, "row weight")
    predicted = direct = None
    if use_model and stated is not None:
        predicted, direct = _rewards_to_come(log, stated, grid, options)
    terms = SlateTerms(
        weights.prod(axis=1),
        by_slot(slots.propensity, 1).prod(axis=1),
        rewards.sum(axis=1),
        predicted=np.zeros(len(grid)),
        direct=np.zeros(len(grid)),
        row_weight=row_weight,
        users=users,
        slot_reward=rewards,
        slot_weight=weights,
        marginal_weight=marginal,
        logger_is_factorised=is_factorised,
        slot_predicted=predicted,
        slot_direct=direct,
    )
    return terms, slots


def _grid(log: Log, column: str) -> Ints:
    """The log's row for each slate and slot, or -1 below the end of a short slate."""
    assert log.position is not None
    if log.other.find(column) is None:
        raise InputError(
            f"There is no column {column!r} to say which rows form a slate. Name it with slate=. "
            + suggestion(column, log.other.names)
        )
    slate, count = log.other.codes(column)
    places = pd.to_numeric(list(log.position.categories), "coerce")
    shape = count, len(places)
    if np.isnan(places).any():
        raise InputError("The positions must be numbers that rise from the top of a slate.")
    if shape[1] > MOST_SLOTS or shape[0] * shape[1] > MOST_CELLS:
        raise InputError(
            f"The log has {shape[0]:,} slates of up to {shape[1]:,} slots. The limits are "
            f"{MOST_SLOTS} slots a slate, and {MOST_CELLS:,} in all."
        )
    log.other.refuse(lambda rows: slate[rows] < 0, f"Column {column!r} is blank")
    cells = (count * np.argsort(np.argsort(places))).take(log.position.codes) + slate
    grid, numbers = np.full(count * len(places), -1), np.arange(len(log))
    grid[cells[::-1]] = numbers[::-1]
    if np.count_nonzero(grid >= 0) < len(log):
        log.other.refuse(
            lambda rows: grid[cells[rows]] != numbers[rows],
            "A slate has its position twice",
            "slate= must name a column that is new for each slate shown.",
        )
    if len(grid) > len(log):
        log.other.refuse(
            lambda rows: (cells[rows] >= count) & (grid[cells[rows] - count] < 0),
            "The slot above is missing",
            "The log needs every slot that was shown, clicked or not.",
        )
    return grid.reshape(-1, count).T


def _of_slate(log: Log, grid: Ints, values: Any, what: str) -> Any:
    if values is None:
        return None
    differs = np.zeros(len(log), bool)
    differs[grid[(values[grid] != values[grid[:, :1]]) & (grid >= 0)]] = True
    log.other.refuse(differs.__getitem__, f"The {what} changes within a slate")
    return values[grid[:, 0]]


def _probabilities(log: Log, name: str, *, positive: bool = False) -> Floats:
    values = log.other.numbers([name])[:, 0]
    bad = (values > 1) | (values <= 0 if positive else values < 0)
    wanted = "above 0 and at most 1" if positive else "from 0 to 1"
    log.other.refuse(bad.__getitem__, f"Column {name!r} is not {wanted}", show=values.item)
    return values


def _marginal_weights(log: Log, slots: Terms, factorised: bool) -> tuple[Floats | None, bool]:
    """Each row's weight whatever the other slots hold, and whether the logger is factorised."""
    if not (log.other.find("marginal_propensity") or log.other.find("marginal_target")):
        return (slots.weight if factorised else None), factorised
    marginal = _probabilities(log, "marginal_propensity", positive=True)
    agrees = bool(np.abs(marginal / slots.propensity - 1).max() <= AGREEMENT)
    return _probabilities(log, "marginal_target") / marginal, agrees


def _rewards_to_come(
    log: Log, stated: Stated, grid: Ints, options: SlateOptions
) -> tuple[Floats, Floats]:
    """From the bottom up, fit each slot's reward plus what the target should earn below it."""
    recipe = options.reward_model
    if not (hasattr(recipe, "fit") or (isinstance(recipe, str) and not recipe.endswith("*"))):
        raise InputError("For slates, reward_model must be a model to fit, not its predictions.")
    predicted, direct = np.zeros((2, grid.shape[1] + 1, len(grid))).mT
    for slot in reversed(range(grid.shape[1])):
        if not len(slates := np.flatnonzero(grid[:, slot] >= 0)):
            continue
        rows = grid[slates, slot]
        part = log.take(rows).replace(
            reward=log.reward[rows] + direct[slates, slot + 1], reward_range=None, position=None
        )
        model = make_reward_model(recipe, part, options.seed)
        terms = Weigher(part, model).weigh(stated.take(rows).candidate(part)).terms
        predicted[slates, slot], direct[slates, slot] = terms.predicted, terms.direct
    return predicted[:, :-1], direct[:, :-1]

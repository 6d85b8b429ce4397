"""Estimators of a slate's total reward. Each assumes more than the last, and varies less."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.estimators.base import Estimator, Ratio
from banditlab.estimators.terms import Terms


@dataclass(frozen=True, kw_only=True)
class SlateTerms(Terms):
    """One row a slate. These further arrays have one column a slot, from the top."""

    slot_reward: Floats
    slot_weight: Floats  # of the slot's item, given the items above it
    marginal_weight: Floats | None  # of the slot's item, whatever the others
    logger_is_factorised: bool  # it fills the slots independently
    slot_predicted: Floats | None  # the reward from this slot down, for the logged item
    slot_direct: Floats | None  # the same, averaged over the target's items


def _slates(terms: Terms) -> SlateTerms:
    assert isinstance(terms, SlateTerms)
    return terms


def _marginal(terms: Terms, name: str) -> Floats:
    if (weights := _slates(terms).marginal_weight) is None:
        raise InputError(
            f"{name} needs the columns marginal_propensity and marginal_target; or, if both "
            "policies fill the slots independently, factorised=true."
        )
    return weights


@dataclass(frozen=True)
class _SlotWeighted(Estimator):
    """With `normalise`, each slot's weights are scaled to average one."""

    normalise: bool = False
    setting = "slates"
    uses_model = False

    @abstractmethod
    def weights(self, terms: SlateTerms) -> Floats: ...

    def scores(self, terms: Terms) -> Floats | list[Ratio]:
        weights = self.weights(slates := _slates(terms))
        weighted = weights * slates.slot_reward
        if self.normalise:
            return list(map(Ratio, weighted.T, weights.T))
        return np.asarray(weighted.sum(axis=1))


@dataclass(frozen=True)
class StandardIPS(_SlotWeighted):
    """The whole slate is one action. Unbiased however its items interact."""

    def weights(self, terms: SlateTerms) -> Floats:
        return np.broadcast_to(terms.weight[:, None], terms.slot_reward.shape)


@dataclass(frozen=True)
class RewardInteractionIPS(_SlotWeighted):
    """Unbiased if a slot's reward depends on no item below it."""

    def weights(self, terms: SlateTerms) -> Floats:
        return terms.slot_weight.cumprod(axis=1)


@dataclass(frozen=True)
class IndependentIPS(_SlotWeighted):
    """Unbiased if a slot's reward depends on its own item alone."""

    def weights(self, terms: SlateTerms) -> Floats:
        return _marginal(terms, self.name)


@dataclass(frozen=True)
class PseudoInverse(_SlotWeighted):
    """Unbiased if the slate's expected reward is a sum over its items. It reads only the total."""

    def weights(self, terms: SlateTerms) -> Floats:
        marginal = _marginal(terms, self.name)
        if not terms.logger_is_factorised:
            raise InputError(
                f"{self.name} needs a logger that fills the slots independently, but "
                "marginal_propensity differs from the propensity. Use cascade_dr."
            )
        return np.broadcast_to(1 + (marginal - 1).sum(axis=1, keepdims=True), marginal.shape)


@dataclass(frozen=True)
class CascadeDR(Estimator):
    """Reward-interaction IPS, with a model of the reward from each slot down as a baseline."""

    setting = "slates"

    def scores(self, terms: Terms) -> Floats:
        slates = _slates(terms)
        if slates.slot_predicted is None or slates.slot_direct is None:
            raise InputError(
                f"{self.name} needs the target's probability of every item in each slot: "
                "target_<action> columns or target_action, in place of target_propensity."
            )
        through = slates.slot_weight.cumprod(axis=1)
        above = np.column_stack([np.ones(len(terms)), through[:, :-1]])
        corrections = through * (slates.slot_reward - slates.slot_predicted)
        return np.asarray((above * slates.slot_direct + corrections).sum(axis=1))

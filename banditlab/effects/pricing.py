"""A fitted choice model as a world in which bandits set prices."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError
from banditlab.core.settings import Range
from banditlab.effects import simulators
from banditlab.effects.analysis import effect
from banditlab.effects.logit import ChoiceModel
from banditlab.effects.options import Label
from banditlab.environments import Block, Environment

MOST_CELLS = 5e7


class _Market(NamedTuple):
    contexts: Floats  # occasions x features
    names: list[str]
    chances: Floats  # occasions x actions x items
    prices: Floats


@dataclass(frozen=True)
class Pricing(Environment):
    """Each round is an occasion from the model's table, and the reward is what the buyer pays.

    An action changes the price of `items`, by default all, by one of `changes`. The context is
    each item's price and covariates. `data` is a `ChoiceModel`, or a table to fit one on with the
    roles below; by default it is `simulators.shoppers()`.
    """

    data: Any = field(default=None, hash=False)
    changes: tuple[Annotated[float, Range(-1)], ...] = (-0.4, -0.2, 0.0, 0.2, 0.4)
    items: tuple[Label, ...] = ()
    unit: str = "visit"
    treatment: str = "item"
    outcome: str = "chosen"
    price: str = "price"
    covariates: tuple[str, ...] = ()
    nests: str | None = None

    def blocks(self, truth: Generator, rng: Generator, sizes: Iterable[int]) -> Iterator[Block]:
        contexts, _, chances, prices = self._market
        means, bounds = np.sum(chances * prices, axis=2), chances.cumsum(axis=2)
        occasion_rng, buyer_rng = rng.spawn(2)
        for size in sizes:
            own = (occasion_rng.random(size) * len(contexts)).astype(int)
            # The same draw serves every action, so policies meet the same buyer.
            bought = np.sum(bounds[own, :, :-1] <= buyer_rng.random((size, 1, 1)), axis=2)
            paid = np.take_along_axis(prices[own], bought[:, :, None], axis=2)[:, :, 0]
            yield Block(contexts[own], means[own], rewards=paid)

    def action_ids(self) -> Sequence[str]:
        return [f"{100 * change:+g}%" for change in self.changes]

    def feature_names(self) -> Sequence[str]:
        return self._market.names

    def _model(self) -> ChoiceModel:
        if isinstance(self.data, ChoiceModel):
            return self.data
        keys = ("unit", "treatment", "outcome", "price", "covariates", "nests")
        roles: dict[str, Any] = {key: getattr(self, key) for key in keys}
        if self.data is None:
            roles |= {"covariates": "rating", "nests": "nest"}
        model: ChoiceModel = effect(
            simulators.shoppers(1000) if self.data is None else self.data, **roles
        ).model
        return model

    @cached_property
    def _market(self) -> _Market:
        if len(set(self.changes)) < max(len(self.changes), 2):
            raise InputError("changes must hold at least two values, all different.")
        model = self._model()
        menus, first = model.menus, len(model.items) - 1
        shape = (int(menus.occasions.max()) + 1, len(self.changes), len(model.items))
        if model.price is None or np.prod(shape) > MOST_CELLS:
            raise InputError(
                f"Pricing needs a model with price=, and at most {MOST_CELLS:,.0f} occasions x "
                "changes x items."
            )
        chances, prices = np.zeros(shape), np.zeros(shape)
        for action, change in enumerate(self.changes):
            after, cells = model.changed(change, self.items), (menus.occasions, action, menus.items)
            chances[cells] = after.chances(after.solve(model.parameters))
            prices[cells] = after.columns[:, model.price]
        attributes = np.zeros((shape[0], shape[2], menus.columns.shape[1] - first))
        attributes[menus.occasions, menus.items] = menus.columns[:, first:]
        terms = model.names[first : menus.columns.shape[1]]
        names = [f"{term}_{item}" for item in model.items for term in terms]
        table = pd.DataFrame(attributes.reshape(shape[0], -1), columns=names)
        table = table.loc[:, table.nunique() > 1]
        contexts = np.ascontiguousarray((table - table.mean()) / table.std())
        return _Market(contexts, list(table.columns), chances, prices)

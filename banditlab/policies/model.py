"""What an exploration rule needs from a reward model, so that any rule can use any model."""

from typing import Protocol

from banditlab.core.arrays import Floats
from banditlab.core.compiled import method
from banditlab.policies.base import Offer


class Model(Protocol):
    @property
    def means(self) -> Floats:
        """Each action's predicted reward, as of the last `predict`. It may be padded at the end."""

    def predict(self, offer: Offer) -> None: ...

    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None: ...


class UncertainModel(Model, Protocol):
    def width(self, offer: Offer, action: int) -> float:
        """The deviation of an action's prediction. Call `predict` on the offer first."""

    def width_bound(self, offer: Offer, action: int) -> float:
        """A cheap number that `width` cannot exceed. It rules most actions out unexamined."""


# Kernels call a model's methods through these.
predict = method("predict")
learn = method("learn")
width = method("width")
width_bound = method("width_bound")

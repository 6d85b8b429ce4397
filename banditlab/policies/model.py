"""What an exploration rule needs from a reward model, so that any rule can use any model."""

from typing import Protocol

from banditlab.core.arrays import Floats
from banditlab.core.compiled import method
from banditlab.policies.base import Offer


class Model(Protocol):
    @property
    def means(self) -> Floats:
        """Each action's predicted reward, as of the last `predict`. It may be padded with NaN."""

    def predict(self, offer: Offer) -> None: ...

    def learn(self, offer: Offer, action: int, reward: float, weight: float) -> None: ...


class UncertainModel(Model, Protocol):
    """Its `means` and `bounds` come from `linalg.per_action`."""

    @property
    def bounds(self) -> Floats:
        """Numbers that the widths cannot exceed, as of the last `predict_with_bounds`."""

    def width(self, offer: Offer, action: int) -> float:
        """The deviation of an action's prediction. Predict for the offer first."""

    def predict_with_bounds(self, offer: Offer) -> None:
        """Predict, and write `bounds`, which are cheap and rule most actions out unexamined."""


# Kernels call a model's methods through these.
predict = method("predict")
learn = method("learn")
width = method("width")
predict_with_bounds = method("predict_with_bounds")

import numpy as np
import pandas as pd
import pytest

from banditlab import learning
from banditlab.core.errors import InputError

TABLE = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
TREATED = TABLE["b"] > 0.5


@pytest.mark.parametrize(
    "fit",
    [
        lambda y: learning.RegressionForest().fit(TABLE, y),
        lambda y: learning.CausalForest().fit(TABLE, y, treatment=TREATED),
        lambda y: learning.InstrumentalForest().fit(
            TABLE, y, treatment=TREATED, instrument=TREATED
        ),
        lambda y: learning.LocalLinearForest().fit(TABLE, y),
        lambda y: learning.TLearner().fit(TABLE, y, treatment=TREATED),
        lambda y: learning.for_whom(TABLE, y, treatment=TREATED),
        lambda y: learning.PolicyTree().fit(TABLE, pd.DataFrame({"on": y, "off": -y})),
    ],
)
def test_rows_in_another_order_are_refused(fit):
    with pytest.raises(InputError, match="rows of X in another order"):
        fit(TABLE["a"].sort_values())

import pytest

import banditlab as bl
from banditlab.cli.main import dispatch
from banditlab.core.errors import InputError


@pytest.mark.parametrize(
    ("command", "typed", "meant"),
    [
        ("effect", "log", "data"),
        ("effect", "user_id", "cluster"),
        ("effect", "context", "covariates"),
        ("learn", "data", "log"),
        ("evaluate", "outcome", "reward"),
    ],
)
def test_another_commands_name_leads_to_this_ones(command, typed, meant):
    with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
        dispatch([command, f"{typed}=x"])


def test_learning_has_warnings_as_other_results_do():
    log = bl.Log(action=[0, 1] * 50, reward=[0] * 100, propensity=[0.5] * 100, context=range(100))
    assert "Every reward is 0" in str(bl.learn(log, "linear", for_whom=False).warnings)

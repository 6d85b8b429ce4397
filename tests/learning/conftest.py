import json

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def case(shared):
    """A reference case's data and values."""
    cases = json.loads((shared / "reference/causal.json").read_text())["cases"]

    def load(name):
        data = pd.read_csv(shared / f"data/causal/{cases[name]['data']}.csv.gz")
        return data, cases[name]["values"]

    return load

import json

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def reference(shared):
    """A reference case's data, and a function that holds our values to its tolerance."""
    cases = json.loads((shared / "reference" / "causal.json").read_text())["cases"]

    def load(name):
        case = cases[name]
        path = shared / "data" / "causal" / f"{case['data']}.csv.gz"
        table = pd.read_csv(path) if case["data"] else None

        def agrees(values=case["values"], **ours):
            for key, value in ours.items():
                assert value == pytest.approx(values[key], rel=case["rtol"]), key

        agrees.values = case["values"]
        return table, agrees

    return load

"""Small logs for tests, as tables with the truth beside them."""

import numpy as np
import pandas as pd

ITEMS = np.array(["hat", "mug", "pen"])


def shop(rows=3000, seed=0):
    """Young users like hats, and the others pens. `best` earns 0.6, and the logger about 0.35."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(20, 60, rows).round(1)
    chances = np.array([0.5, 0.25, 0.25])
    item = rng.choice(3, rows, p=chances)
    best = np.where(age < 40, 0, 2)
    return pd.DataFrame(
        {
            "event_id": [f"e{row}" for row in range(rows)],
            "age": age,
            "country": rng.choice(["de", "fr", "NA"], rows),
            "action": ITEMS[item],
            "reward": (rng.random(rows) < np.where(item == best, 0.6, 0.2)).astype(int),
            "propensity": chances[item],
            "best": ITEMS[best],
            "worst": "mug",
        }
    )

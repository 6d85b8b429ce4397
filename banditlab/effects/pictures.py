"""Tables of means that a report draws in place of the rows."""

import numpy as np

from banditlab.core.arrays import Floats
from banditlab.core.bands import band_of, quantile_edges

BANDS = 20


def band_means(along: Floats, columns: dict[str, Floats], tie: float = 0.0) -> dict[str, Floats]:
    """Means in bands of equally many rows, with the error of the one called "outcome".

    Values of `along` that differ by less than `tie` fall together.
    """
    bands = band_of(along, quantile_edges(along, BANDS) + tie).astype(np.intp)
    rows = np.bincount(bands)
    means = {name: np.bincount(bands, own) / np.maximum(rows, 1) for name, own in columns.items()}
    squares = np.bincount(bands, np.square(columns["outcome"] - means["outcome"].take(bands)))
    errors = np.sqrt(squares / np.where(rows > 1, rows * (rows - 1.0), np.nan))
    table = means | {"std_error": errors, "rows": rows}
    return {name: column[rows > 0] for name, column in table.items()}

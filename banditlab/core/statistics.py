"""Monte Carlo error."""

import numpy as np

from banditlab.core.arrays import Floats


def std_error_of_mean(replications: Floats) -> Floats:
    """Over the first axis. One replication has no measurable error, which is NaN and not zero."""
    if len(replications) < 2:
        return np.full(replications.shape[1:], np.nan)
    return np.asarray(replications.std(axis=0, ddof=1) / np.sqrt(len(replications)))

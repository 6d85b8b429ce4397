"""An estimator's accuracy over replications, with Monte Carlo errors."""

import math

import numpy as np
import pandas as pd

from banditlab.core.statistics import std_error_of_mean


def accuracy(estimates: pd.DataFrame, truth: float, truth_std_error: float) -> dict[str, float]:
    """`estimates` has the columns value, low and high. Logs that gave no value are counted."""
    defined = estimates[np.isfinite(estimates["value"])]
    errors, low, high = (defined[name].to_numpy() - truth for name in ("value", "low", "high"))
    figures = dict.fromkeys(("bias", "rmse", "coverage", "width"), (math.nan, math.nan))
    if len(errors):
        bias, rmse = errors.mean(), math.sqrt(np.mean(errors**2))
        figures["bias"] = bias, math.hypot(std_error_of_mean(errors), truth_std_error)
        spread = math.hypot(std_error_of_mean(errors**2), 2 * bias * truth_std_error)
        figures["rmse"] = rmse, spread / (2 * rmse) if rmse else 0.0
    if len(errors) and not np.isnan(low).all():
        # A log without an estimate is a miss. Two hits and two misses are added for the error,
        # so that it is not zero when every interval covers.
        hits, logs = np.count_nonzero((low <= 0) & (high >= 0)), len(estimates)
        smoothed = (hits + 2) / (logs + 4)
        figures["coverage"] = hits / logs, math.sqrt(smoothed * (1 - smoothed) / (logs + 4))
        widths = (high - low)[np.isfinite(high - low)]
        if len(widths):
            figures["width"] = widths.mean(), float(std_error_of_mean(widths))
    record: dict[str, float] = {}
    for name, (value, std_error) in figures.items():
        record |= {name: float(value), f"{name}_std_error": float(std_error)}
    return record | {"undefined": len(estimates) - len(defined)}

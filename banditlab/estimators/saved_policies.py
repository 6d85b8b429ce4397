"""A policy from `learn` as a target."""

from typing import Any

import numpy as np

from banditlab.core.arrays import allocate, chunks
from banditlab.estimators.outside_models import named_inputs
from banditlab.logs import Log
from banditlab.serving.fixed import FixedPolicy, kinds_of


def choices(policy: FixedPolicy, log: Log) -> tuple[list[Any], Any]:
    """The action ids, and each row's choice among them or probabilities, as a Recorder has them."""
    table = named_inputs(list(policy.columns), log)
    for name, kind in kinds_of(table).items():
        # Texts such as 007 are read as numbers from a log that happens to hold no others.
        if kind != policy.columns[name] == "text" and log.other.find(name):
            table[name] = log.other.text(name)
    numbers, known = log.match_actions(policy.actions), len(policy.actions)
    others = np.setdiff1d(np.arange(len(log.actions)), numbers)
    ids = [*policy.actions, *log.actions[others]]
    is_certain = not policy.softmax and (log.eligible is None or not len(others))
    values = allocate(len(log), np.int32) if is_certain else allocate((len(log), len(ids)))
    for rows in chunks(len(log), len(ids) + table.shape[1]):
        offered = None if log.eligible is None else log.eligible[rows].toarray()
        eligible = None if offered is None else offered[:, numbers] & (numbers >= 0)
        chances = policy.probabilities(table.iloc[rows], eligible)
        if is_certain:
            values[rows] = chances.argmax(axis=1)
            continue
        values[rows, :known] = chances
        if offered is not None:  # where it knows none of the offers, it picks evenly
            lost = ~chances.any(axis=1, keepdims=True)
            values[rows, known:] = lost * offered[:, others] / offered.sum(axis=1, keepdims=True)
    return ids, values

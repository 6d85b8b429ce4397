"""From a table of continuous actions and their densities to the value of a target."""

from dataclasses import replace
from typing import Any

import numpy as np

from banditlab.core.arrays import Floats, Ints, allocate
from banditlab.core.errors import InputError, counted, listed, suggestion
from banditlab.estimators.catalogue import Estimators, as_estimators
from banditlab.estimators.structured.appraisal import (
    FEW_EFFECTIVE_ROWS,
    Appraisal,
    AppraisalOptions,
    appraise,
)
from banditlab.estimators.structured.curves import predict_rewards
from banditlab.estimators.structured.kernels import ContinuousTerms, KernelIPS
from banditlab.logs import Columns, Log, ReadOptions, read_table
from banditlab.logs.arguments import as_floats
from banditlab.logs.hints import spoilt_numbers
from banditlab.logs.layout import Layout, assign_roles, choose_context
from banditlab.logs.repairs import Repairs

KERNEL_ESTIMATORS = ("kernel_dr", "kernel_snips", "kernel_ips")
READ_KEYS = (
    *("action", "reward", "cost", "propensity", "context", "user_id", "row_weight"),
    *("format", "separator", "decimal", "encoding", "bad_lines", "blank_reward"),
)
COSTS = "Rewards are minus the costs."
FEWEST_ROWS = 20
MOST_BEYOND = 0.01  # share of the target's actions that may lie outside the logged range
LOPSIDED = 6  # standard errors by which an interval may reach further on one side
TRIFLING = 0.001  # of the rewards' standard deviation
MISFIT = 3.3  # standard errors by which the weights may miss one


def evaluate_continuous(
    source: Any,
    target: Any = "target_action",
    *,
    estimators: Estimators = KERNEL_ESTIMATORS,
    **keywords: Any,
) -> Appraisal:
    """Estimate the value of a target that picks a number, such as a price.

    `source` is a file or a DataFrame whose propensity is the logger's density at the logged
    action. `target` is a column's name, a number, or one number a row. `keywords` are those
    of `AppraisalOptions`, and `read_log`'s for those columns, the context, the spelling and
    `blank_reward`.
    """
    reading = {key: keywords.pop(key) for key in READ_KEYS if key in keywords}
    options = AppraisalOptions.from_keywords(keywords)
    chosen = as_estimators(estimators, "continuous")
    use_model = any(estimator.uses_model for estimator in chosen)
    terms, log = continuous_terms(source, target, reading, options, use_model=use_model)
    facts = {"context": list(log.context.columns), "notes": list(log.notes)}
    warnings = [*log.warnings, *_warnings(terms)]
    result = appraise(terms, chosen, options, unit="row", warnings=warnings, **facts)
    return replace(result, warnings=warnings + _blurred(result, terms))


def continuous_terms(
    source: Any, target: Any, reading: dict[str, Any], options: AppraisalOptions, *, use_model: bool
) -> tuple[ContinuousTerms, Log]:
    """The terms, and a log that holds all but the actions."""
    table, named = read_table(source, **reading), ReadOptions(**reading)
    roles = assign_roles(table, Layout(), named)
    if "propensity" not in roles:
        raise InputError("Name the column of the logger's density at each action with propensity=.")
    repairs = Repairs(table, roles, named)
    reward, kept, given = repairs.reward(), repairs.kept_rows(), len(table)
    if kept is not None:
        table, reward = table.take(kept), reward[kept]
    if len(table) < FEWEST_ROWS:
        raise InputError(f"The log has {counted(len(table), 'row')}; a kernel needs {FEWEST_ROWS}.")
    action, density = table.numbers([roles["action"], roles["propensity"]]).T
    table.refuse(
        lambda rows: density[rows] <= 0,
        f"Column {roles['propensity']!r} is not a positive density",
        show=density.item,
    )
    levels, fewest = len(np.unique(action[:100])), min(FEWEST_ROWS, len(table) / 2)
    if levels < fewest and (levels := len(np.unique(action))) < fewest:
        raise InputError(
            f"Column {roles['action']!r} has only {counted(levels, 'value')}, so it has no "
            "density. Use `banditlab evaluate`, with each value's probability."
        )
    wanted = _target(table, target, given, kept)
    features = choose_context(table, Layout(), named.context, roles)
    least, most = action.min(), action.max()
    if (beyond := (wanted < least) | (wanted > most)).mean() > MOST_BEYOND:
        table.refuse(
            beyond.__getitem__,
            f"The target's action is outside the logged range, {least:.6g} to {most:.6g},",
            "The log says nothing about such actions: keep the target within that range.",
            wanted.item,
        )
    context = table.features(list(features.values())).set_axis(list(features), axis=1)
    texts: dict[str, Any] = {
        features[name]: context[name].values
        for name, kind in zip(features, context.dtypes, strict=True)
        if kind != np.float64
    }
    log = Log(
        action=np.zeros(len(table), np.int8),
        reward=reward,
        context=context,
        user_id=table.groups(roles["user_id"]) if "user_id" in roles else None,
        row_weight=table.numbers([roles["row_weight"]])[:, 0] if "row_weight" in roles else None,
        other=table,
        roles={"reward": roles["reward"]},
        warnings=[w for name, cells in texts.items() for w in spoilt_numbers(table, name, cells)],
        notes=[*table.source.notes, *repairs.notes, *[COSTS] * bool(named.cost)],
    )
    predictions = (
        predict_rewards(log, action, wanted, options) if use_model else allocate((2, len(log)))
    )
    terms = ContinuousTerms(
        1 / density,
        density,
        log.reward,
        predicted=predictions[0],
        direct=predictions[1],
        row_weight=log.row_weight,
        users=None if log.user_id is None else log.user_id.codes,
        distance=action - wanted,
    )
    return terms, log


def _target(table: Columns, target: Any, given: int, kept: Ints | None) -> Floats:
    """The log was `given` rows long, and `table` has those that were `kept`."""
    if isinstance(target, str):
        if table.find(target) is None:
            raise InputError(
                f"There is no column {target!r} for the target's action. Name one, or give a "
                f"number, with target=. {suggestion(target, table.names)}"
            )
        return table.numbers([target])[:, 0]
    values = as_floats("target", np.full(given, target) if np.ndim(target) == 0 else target)
    if len(values) != given:
        raise InputError(f"The target has {len(values):,} rows, but the log has {given:,}.")
    values = values if kept is None else values[kept]
    table.refuse(lambda rows: ~np.isfinite(values[rows]), "The target's action is not a number")
    return values


def _blurred(result: Appraisal, terms: ContinuousTerms) -> list[str]:
    """The intervals allow for the bias of smoothing, but the values keep it."""
    value, std_error, low, high = result.estimates.to_numpy().T[:4]
    allowed = LOPSIDED * std_error + TRIFLING * terms.reward.std()
    lopsided = np.abs(low + high - 2 * value) > allowed
    if not lopsided.any():
        return []
    return [
        f"Smoothing has probably biased the value of {listed(result.estimates.index[lopsided])}. "
        "Go by the interval, or give a smaller bandwidth."
    ]


def _warnings(terms: ContinuousTerms) -> list[str]:
    """From the value of a reward that is always one, at a narrow bandwidth."""
    bandwidth = float(np.quantile(np.abs(terms.distance), max(0.2, min(100 / len(terms), 1))))
    probe = KernelIPS(bandwidth or 1.0)
    mean, error, _ = probe.estimate(replace(terms, reward=np.ones(len(terms))))
    warnings = []
    if abs(mean - 1) > max(MISFIT * error, 0.02):
        warnings.append(
            f"The kernel weights average {mean:.3g}, not 1. The densities are wrong, or the target "
            "picks actions at or beyond the edge of the logger's. Do not trust these estimates."
        )
    if (effective := probe.effective_rows(terms)) < FEW_EFFECTIVE_ROWS / 2:
        warnings.append(
            f"Only about {effective:.0f} rows count near the target's actions, so the intervals "
            "are likely too narrow."
        )
    return warnings

"""From a table of continuous actions and their densities to the value of a target."""

from dataclasses import replace
from typing import Any

import numpy as np

from banditlab.core.arrays import Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted, suggestion
from banditlab.estimators.catalogue import Estimators, as_estimators
from banditlab.estimators.folds import CROSS_FITTING, FOLDS, assign_folds
from banditlab.estimators.penalised import Inputs, Sample, by_fold
from banditlab.estimators.reward_models import fit_copy, named_model
from banditlab.estimators.ridge import MOST_FIT_CELLS, MOST_FIT_ROWS
from banditlab.estimators.structured.appraisal import (
    FEW_EFFECTIVE_ROWS,
    Appraisal,
    AppraisalOptions,
    appraise,
)
from banditlab.estimators.structured.kernels import ContinuousTerms, KernelIPS
from banditlab.logs import Columns, Log, ReadOptions, read_table
from banditlab.logs.arguments import as_floats
from banditlab.logs.hints import spoilt_numbers
from banditlab.logs.layout import Layout, assign_roles, choose_context
from banditlab.simulation.logged import LogFeatures, spaced_rows

KERNEL_ESTIMATORS = ("kernel_dr", "kernel_snips", "kernel_ips")
READ_KEYS = (
    *("action", "reward", "cost", "propensity", "context", "user_id", "row_weight"),
    *("format", "separator", "decimal", "encoding", "bad_lines"),
)
KNOTS = np.array([-1.5, -0.75, 0, 0.75, 1.5])  # of the model's bends, in deviations of the action
MOST_CROSSED = 30  # context columns that get a curve of their own
FEWEST_ROWS = 20
MOST_BEYOND = 0.01  # share of the target's actions that may lie outside the logged range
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
    of `AppraisalOptions`, and `read_log`'s for those columns, the context and the spelling.
    """
    reading = {key: keywords.pop(key) for key in READ_KEYS if key in keywords}
    options = AppraisalOptions.from_keywords(keywords)
    chosen = as_estimators(estimators, "continuous")
    use_model = any(estimator.uses_model for estimator in chosen)
    terms, log = continuous_terms(source, target, reading, options, use_model=use_model)
    facts = {"context": list(log.context.columns), "notes": list(log.notes)}
    warnings = [*log.warnings, *_warnings(terms)]
    return appraise(terms, chosen, options, unit="row", warnings=warnings, **facts)


def continuous_terms(
    source: Any, target: Any, reading: dict[str, Any], options: AppraisalOptions, *, use_model: bool
) -> tuple[ContinuousTerms, Log]:
    """The terms, and a log that holds all but the actions."""
    table, named = read_table(source, **reading), ReadOptions(**reading)
    roles = assign_roles(table, Layout(), named)
    if "propensity" not in roles:
        raise InputError("Name the column of the logger's density at each action with propensity=.")
    if len(table) < FEWEST_ROWS:
        raise InputError(f"The log has {counted(len(table), 'row')}; a kernel needs {FEWEST_ROWS}.")
    action, reward, density = table.numbers(
        [roles[r] for r in ("action", "reward", "propensity")]
    ).T
    table.refuse(
        lambda rows: density[rows] <= 0,
        f"Column {roles['propensity']!r} is not a positive density",
        show=density.item,
    )
    if (levels := len(np.unique(action[:100_000]))) < min(FEWEST_ROWS, len(table) / 2):
        raise InputError(
            f"Column {roles['action']!r} has only {counted(levels, 'value')}, so it has no "
            "density. Use `banditlab evaluate`, with each value's probability."
        )
    wanted, features = _target(table, target), choose_context(table, Layout(), named.context, roles)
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
        features[str(n)]: c.values for n, c in context.select_dtypes("category").items()
    }
    log = Log(
        action=np.zeros(len(table), np.int8),
        reward=-reward if named.cost else reward,
        context=context,
        user_id=table.groups(roles["user_id"]) if "user_id" in roles else None,
        row_weight=table.numbers([roles["row_weight"]])[:, 0] if "row_weight" in roles else None,
        other=table,
        warnings=[w for name, cells in texts.items() for w in spoilt_numbers(table, name, cells)],
        notes=[*table.source.notes, *["Rewards are minus the costs."] * bool(named.cost)],
    )
    predictions = allocate((2, len(log)))
    if use_model:
        _predict(log, action, wanted, options, predictions)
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


def _target(table: Columns, target: Any) -> Floats:
    if isinstance(target, str):
        if table.find(target) is None:
            raise InputError(
                f"There is no column {target!r} for the target's action. Name one, or give a "
                f"number, with target=. {suggestion(target, table.names)}"
            )
        return table.numbers([target])[:, 0]
    values = as_floats("target", [target] * len(table) if np.ndim(target) == 0 else target)
    if len(values) != len(table):
        raise InputError(f"The target has {len(values):,} rows, but the log has {len(table):,}.")
    table.refuse(lambda rows: ~np.isfinite(values[rows]), "The target's action is not a number")
    return values


def _predict(
    log: Log, action: Floats, wanted: Floats, options: AppraisalOptions, out: Floats
) -> None:
    """Cross-fitted rewards at the logged action, and at the target's."""
    features, folds = LogFeatures(log), assign_folds(log, FOLDS, options.seed)
    centre, scale, given = action.mean(), action.std(), options.reward_model
    is_ridge = isinstance(given, str) and given == "ridge"
    if not (is_ridge or isinstance(given, str) or hasattr(given, "fit")):
        raise InputError("Here reward_model must be a model to fit, not its predictions.")

    def design(rows: slice | Ints, contexts: Floats, actions: Floats) -> Floats:
        level = (actions[rows] - centre) / scale
        if not is_ridge:
            return np.column_stack([contexts, level])
        curve = np.vstack([level, np.tanh(level - KNOTS[:, None])])
        crossed = contexts.T[:MOST_CROSSED, None] * curve
        return np.vstack([contexts.T, curve, crossed.reshape(-1, len(level))]).T

    width = 1 + design(slice(1), features.contexts(slice(1)), action).shape[1]
    sample = spaced_rows(len(log), min(MOST_FIT_ROWS, MOST_FIT_CELLS // width))
    inputs = design(sample, features.contexts(sample), action)
    rewards, fold = log.reward[sample], folds[sample]
    trains = CROSS_FITTING.sees[:, fold]
    if not trains.any(axis=1).all():
        raise InputError("All rows come from one user, so no model can be checked on another.")
    training = CROSS_FITTING.with_row_weights(log)
    if is_ridge:
        slopes = Sample(
            Inputs([inputs], [], width - 1), rewards, fold, training, sample, 0 * fold
        ).fit_shared()
    else:
        model = named_model(given) if isinstance(given, str) else given
        models = [fit_copy(model, inputs[seen], rewards[seen], options.seed) for seen in trains]

    def predict(inputs: Floats, fold: Ints) -> Floats:
        if is_ridge:
            return np.asarray(slopes[fold, 0] + by_fold(inputs, slopes[:, 1:], fold))
        values = np.empty(len(fold))
        for held_out in np.unique(fold):
            values[fold == held_out] = models[held_out](inputs[fold == held_out])
        return values

    for rows in chunks(len(log), width):
        contexts = features.contexts(rows)
        out[:, rows] = [predict(design(rows, contexts, a), folds[rows]) for a in (action, wanted)]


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

"""A target that someone else fitted with scikit-learn."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import allocate, chunks
from banditlab.core.errors import InputError, counted, listed
from banditlab.core.paths import user_path
from banditlab.estimators.targets import TargetModel
from banditlab.logs import Log
from banditlab.logs.rows import frame_over
from banditlab.serving import load_policy

OUTCOME_ROLES = ("action", "reward", "cost", "propensity")


def apply(target: TargetModel, log: Log) -> tuple[list[Any], Any, int | None]:
    """The action ids, each row's choice among them or probabilities, and its training size."""
    model = target.model
    method = "predict_proba" if target.probabilities else "predict"
    if not hasattr(model, method):
        raise InputError(f"The target model, a {type(model).__name__}, has no {method} method.")
    table, is_named = _inputs(model, log), hasattr(model, "feature_names_in_")
    ids = {name: code for code, name in enumerate(getattr(model, "classes_", []))}
    shape = (len(log), len(ids)) if target.probabilities else len(log)
    values = allocate(shape, float if target.probabilities else np.int32)
    for rows in chunks(len(log), table.shape[1] + len(log.actions)):
        part = table.iloc[rows]
        part = part.astype(dict.fromkeys(part.select_dtypes("category").columns, object))
        try:
            answer = np.asarray(getattr(model, method)(part if is_named else part.to_numpy()))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The target model failed on the columns {listed(table.columns)}: "
                f"{str(error).strip().splitlines()[0]} Name its inputs, in order, with context=."
            ) from error
        if not target.probabilities:
            codes, distinct = pd.factorize(_choices(answer, log, rows), use_na_sentinel=False)
            answer = np.array([ids.setdefault(name, len(ids)) for name in distinct])[codes]
        values[rows] = answer
    return list(ids), values, _training_rows(model)


def load(path: str | Path) -> Any:
    import joblib

    if not (file := user_path(path)).is_file():
        raise InputError(f"There is no model file {str(path)!r}.")
    if file.suffix.lower() == ".json":
        return load_policy(path)
    try:
        return joblib.load(file)
    except Exception as error:  # unpickling can raise anything
        raise InputError(f"{path} is not a saved model that loads here: {error!r:.200}") from error


def _inputs(model: Any, log: Log) -> pd.DataFrame:
    names = [str(name) for name in getattr(model, "feature_names_in_", log.context.columns)]
    if not names:
        raise InputError("The target model needs inputs. Name them, in order, with context=.")
    return named_inputs(names, log)


def named_inputs(names: list[str], log: Log) -> pd.DataFrame:
    outside = [name for name in names if name not in log.context]
    if missing := [name for name in outside if log.other.find(name) is None]:
        raise InputError(f"The target model needs columns that the log lacks: {listed(missing)}.")
    outcomes = {log.roles.get(role) for role in OUTCOME_ROLES}
    if late := [name for name in outside if log.other.find(name) in outcomes]:
        raise InputError(
            f"The target model reads {listed(late)}, which is unknown before the decision."
        )
    others = log.other.features(outside).set_axis(outside, axis=1) if outside else log.context
    columns = {name: (others if name in outside else log.context)[name].values for name in names}
    return frame_over(columns, len(log))


def _choices(answer: Any, log: Log, rows: slice) -> Any:
    if answer.ndim == 1 or answer.shape[1] == 1:
        return answer.ravel()
    if answer.shape[1] != len(log.actions):
        raise InputError(
            f"The target model gives {counted(answer.shape[1], 'score')} a row, but the log has "
            f"{counted(len(log.actions), 'action')}."
        )
    if log.eligible is not None:
        answer = np.where(log.eligible[rows].toarray(), answer, -np.inf)
    return np.asarray(log.actions)[answer.argmax(axis=1)]


def _training_rows(model: Any) -> int | None:
    """How many rows the model was fitted on, for the kinds that keep count."""
    model = getattr(model, "best_estimator_", model)
    model = model.steps[-1][1] if hasattr(model, "steps") else model
    if hasattr(model, "tree_"):
        return int(model.tree_.n_node_samples[0])
    count = getattr(model, "n_samples_fit_", None) or getattr(model, "_n_samples", None)
    return None if count is None else int(count)

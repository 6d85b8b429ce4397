"""The estimators' logs as files, and the command lines that read them."""

from functools import partial

import numpy as np

from .decisions import KINDS, LEVELS, Shape, prices, slots, write_csv

SHIFTS = 8  # of the target's columns, which make further targets


def typed(keywords):
    return [f"{key}={value}".replace("'", "").replace(" ", "") for key, value in keywords.items()]


def _columns(prefix, matrix):
    return {f"{prefix}{index}": column for index, column in enumerate(matrix.T)}


def _roles(log, *more):
    return {role: getattr(log, role) for role in (*more, "action", "reward", "propensity")}


def slate_table(rows):
    log = slots(rows)
    roles = _roles(log, "slate_id", "position")
    return roles | _columns("x", log.context) | _columns("target_", log.target)


def predicted_table(rows):
    """All that any estimator reads, with given predictions."""
    log = Shape(features=1).draw(rows)
    table = _roles(log, "logger_id") | _columns("qhat_", log.predictions)
    table |= dict.fromkeys(("propensity_0", "propensity_1"), log.propensity)
    return table | _columns("target_", log.target) | _columns("logging_", log.logging)


def targets_table(rows):
    log = Shape().draw(rows)
    table = _roles(log) | _columns("x", log.context)
    for step in range(SHIFTS):
        table |= _columns(f"shifted{step}_", np.roll(log.target, step, axis=1))
    return table


# The wide ones are Parquet, so that reading them does not hide the rest.
FILES = {
    slate_table: "slates.csv",
    prices: "prices.csv",
    predicted_table: "predicted.parquet",
    targets_table: "targets.parquet",
}


def _write(table, rows, folder):
    import pyarrow.parquet

    if not (path := folder / FILES[table]).exists():
        write = write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table
        write(pyarrow.table(table(rows)), path)
        actions = np.arange(Shape().actions)
        write_csv({"action": actions, "kind": actions % KINDS}, folder / "kinds.csv")


def _command(file, words, _rows, folder):
    return [word.replace("FOLDER", str(folder)) for word in (*words, f"log=FOLDER/{file}")]


def on_table(table, *words):
    """A job's `command` and `write`."""
    return {"command": partial(_command, FILES[table], words), "write": partial(_write, table)}


def on_shape(shape, keywords):
    context = ",".join(["x*", *LEVELS] if shape.texts else ["x*"])
    words = "evaluate", f"context=[{context}]", f"actions={shape.actions}", *typed(keywords)
    return {"command": partial(_command, shape.file, words), "write": shape.write}


def on_predictions(keywords, *, grouped=False, pooled=False):
    words = ["evaluate", *typed(keywords | {"reward_model": "qhat_*"})]
    words += ["action_features=FOLDER/kinds.csv" if grouped else "logging_probabilities=false"]
    return on_table(predicted_table, *words, *["logger_id=false"] * (not pooled))

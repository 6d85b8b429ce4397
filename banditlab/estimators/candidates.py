"""A target, whatever its form, as probabilities on the rows of a log."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Floats, Ints, chunks
from banditlab.core.errors import InputError, counted, listed, suggestion
from banditlab.core.paths import user_path
from banditlab.estimators import outside_models, saved_policies
from banditlab.estimators.chances import Certain, Chances, Dense, Sparse, improper_rows
from banditlab.estimators.provenance import marked_rows
from banditlab.estimators.tables import check_rows, event_key, from_array, is_by_event, lined_up
from banditlab.estimators.targets import TargetColumn, TargetFile, TargetModel
from banditlab.logs import Columns, Log, join_columns
from banditlab.logs.rows import flagged, gather
from banditlab.logs.spelling import id_text
from banditlab.serving import FixedPolicy


@dataclass(frozen=True)
class Candidate:
    """`chances(rows)` is the policy on a slice of the log's rows."""

    chances: Callable[[slice], Chances]
    width: int = 1  # entries a row
    is_shared: bool = False  # one row of probabilities holds for every row
    is_outside: bool = False  # it varies by row, and we cannot know what it was fitted on
    training_rows: int | None = None  # as an outside model reports them
    saw_rows: bool = False  # it is known to have been learned from some of them
    check: Callable[[], None] = lambda: None  # names the rows, once a chunk has proved improper

    @property
    def cells(self) -> int:
        """The working memory a row, if its entries are never listed."""
        return 1 if self.is_shared else self.width


@dataclass(frozen=True)
class Stated:
    """A target as its owner stated it, in their action ids.

    `values` holds one index into `ids` a row, or probabilities with one column an id; a single
    row of probabilities holds for all rows.
    """

    ids: list[Any]
    values: Floats | Ints = field(repr=False)
    from_headers: bool = False
    training_rows: int | None = None
    seen: Ints | None = None  # some rows that it is known to have been learned from
    check: Callable[[], None] = lambda: None

    def take(self, rows: Ints) -> "Stated":
        if len(self.values) == 1:
            return self
        self.check()  # the other rows will never be weighed
        seen = None if self.seen is None else np.flatnonzero(np.isin(rows, self.seen))
        return replace(self, values=gather(self.values, rows), seen=seen, check=lambda: None)

    def numbers(self, log: Log) -> Ints:
        return log.match_actions(self.ids, headers=self.from_headers)

    def widen(self, log: Log) -> Log:
        """The log, knowing all of the ids."""
        new = np.array(self.ids, object)[self.numbers(log) < 0]
        return log.with_actions(new) if len(new) else log

    def candidate(self, log: Log) -> Candidate:
        """The log must know all of the ids."""
        numbers, values, actions = self.numbers(log), self.values, len(log.actions)
        in_order = np.array_equal(numbers, np.arange(actions))
        is_shared = values.ndim == 2 and len(values) == 1

        def chances(rows: slice) -> Chances:
            count, part = rows.stop - rows.start, values if is_shared else values[rows]
            if values.ndim == 1:
                return Certain(count, actions, numbers[part])  # type: ignore[index]
            matrix = np.asarray(part, float)
            if not in_order:
                matrix = np.zeros((len(part), actions))
                matrix[:, numbers] = part
            return Dense(count, actions, matrix)

        width = 1 if values.ndim == 1 else actions
        saw_rows = self.seen is not None and len(self.seen) > 0
        return Candidate(
            chances, width, is_shared, not is_shared, self.training_rows, saw_rows, self.check
        )


def uniform(log: Log, actions: int) -> Candidate:
    """Even over each row's eligible actions, or else over the log's first `actions`."""
    eligible, known = log.eligible, len(log.actions)
    if eligible is None:
        row = (np.arange(known) < actions)[None] / actions
        return Candidate(lambda rows: Dense(rows.stop - rows.start, known, row), known, True)

    def chances(rows: slice) -> Chances:
        starts = eligible.indptr[rows.start : rows.stop + 1]
        sizes = np.diff(starts)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        entries = owners, eligible.indices[starts[0] : starts[-1]], 1 / sizes[owners]
        return Sparse(len(sizes), known, entries)

    return Candidate(chances, -(-eligible.nnz // len(log)))


def state(target: Any, log: Log, *, strip_decimals: bool) -> Stated:
    """Read any target but a `Policy`. Probabilities are checked as they are weighed."""
    stated, place = _read(target, log)
    if stated.values.ndim == 2:
        stated = replace(stated, check=cache(partial(_check_probabilities, stated, place)))
    else:
        place.refuse(lambda rows: stated.values[rows] < 0, "The target's action is blank")
    return _reconcile(stated, log, strip_decimals)


def _read(target: Any, log: Log) -> tuple[Stated, Columns]:
    if isinstance(target, Stated):
        return target, log.other
    if isinstance(target, str) and (log.other.find(target) or log.other.with_prefix(f"{target}_")):
        target = TargetColumn(target)
    if isinstance(target, str | Path):
        if not user_path(target).is_file():
            raise InputError(
                f"The target {str(target)!r} is neither a column of the log nor a file. "
                + suggestion(str(target), ["uniform", *log.other.names])
            )
        target = TargetFile(target)
    if target is None or isinstance(target, TargetColumn):
        return _from_columns(log.other, log, target.name if target else None), log.other
    if isinstance(target, TargetFile):
        table = join_columns(log, target.source, **target.spelling)
        key = event_key(table, log)
        return _from_table(table, [name for name in table.names if name != key], log), table
    if isinstance(target, pd.Series) and is_by_event(target.index, log):
        target = target.to_frame("target_action")
    if isinstance(target, pd.DataFrame):
        table, names = lined_up(target, log, "The target")
        return _from_table(table, names, log), table
    if isinstance(target, TargetModel) or hasattr(target, "predict"):
        model = target if isinstance(target, TargetModel) else TargetModel(target)
        if isinstance(model.model, str | Path):
            model = replace(model, model=outside_models.load(model.model))
        if isinstance(policy := model.model, FixedPolicy):
            seen = marked_rows(log, marks) if (marks := policy.training_marks) else None
            return Stated(*saved_policies.choices(policy, log), seen=seen), log.other
        ids, values, training_rows = outside_models.apply(model, log)
        return Stated(ids, values, training_rows=training_rows), log.other
    if isinstance(target, Mapping):
        return Stated(list(target), np.array([list(target.values())], float)), log.other
    return _from_values(target, log), log.other


def _from_columns(table: Columns, log: Log, name: str | None) -> Stated:
    stem = (name or "target").rstrip("*_")
    by_action = {} if name and table.find(name) else table.with_prefix(f"{stem}_")
    chosen = (name and table.find(name)) or table.find(f"{stem}_action")
    by_action = {action: column for action, column in by_action.items() if column != chosen}
    names_actions = (log.match_actions(by_action, headers=True) >= 0).any()
    if chosen and names_actions and not (name or "").endswith("*"):
        raise InputError(
            f"There is a column {chosen!r} and also {stem}_<action> columns. "
            f"Choose with target.column={chosen} or 'target.column={stem}_*'."
        )
    if chosen and not names_actions:
        cells = table.text(chosen)
        return Stated(list(cells.categories), cells.codes)
    if by_action:
        return _from_probabilities(table, by_action)
    if name:
        raise InputError(f"The target column {name!r} is missing. {suggestion(name, table.names)}")
    if table is not log.other:
        raise InputError(
            f"The target's table has the columns {listed(table.names)}. Call the column of its "
            "choices target_action, or those of its probabilities target_<action>."
        )
    raise InputError(
        "The log has no target_action or target_<action> columns. Say what to evaluate with "
        "target=uniform, target.column=NAME, target.file=FILE or target.model=FILE."
    )


def _from_table(table: Columns, names: list[str], log: Log) -> Stated:
    """A table that holds nothing but a target need not call its columns `target_`."""
    if not table.with_prefix("target_"):
        if len(names) == 1 and (names == ["0"] or log.match_actions(names)[0] < 0):
            # pandas calls an unnamed column 0
            return _from_columns(table, log, names[0])
        if (log.match_actions(names, headers=True) >= 0).any():
            return _from_probabilities(table, {name: name for name in names})
    return _from_columns(table, log, None)


def _from_probabilities(table: Columns, columns: dict[str, str]) -> Stated:
    """A blank is 0, as for the logging policy. The sum shows whether one was lost."""
    values = table.numbers(list(columns.values()), blanks=True)
    for rows in chunks(len(values), len(columns)):
        np.nan_to_num(values[rows], copy=False)
    return Stated(list(columns), values, from_headers=True)


def _from_values(values: Any, log: Log) -> Stated:
    try:
        array = values if isinstance(values, pd.Series | pd.Categorical) else np.asarray(values)
    except ValueError:
        raise InputError("The target's rows must all have one probability an action.") from None
    if array.ndim == 0:
        raise InputError(
            f"{values!r:.60} is not a target. Give a column's name, actions, probabilities, a "
            "fitted model or a policy such as LinUCB(); {action: 1} always plays one action."
        )
    if array.ndim > 1:
        table, ids = from_array(log, array, "The target")
        return Stated(ids, table)
    if array.dtype.kind == "f" and (len(array) != len(log) or (np.asarray(array) % 1).any()):
        if isinstance(array, pd.Series) and len(array) <= len(log.actions):
            return Stated(list(array.index), np.asarray(array)[None])
        if len(array) == len(log.actions):
            return Stated(list(log.actions), np.asarray(array)[None])
    check_rows(array, log, "The target")
    codes, distinct = pd.factorize(array, sort=array.dtype.kind != "O")
    return Stated(list(distinct), codes)


def _check_probabilities(stated: Stated, place: Columns) -> None:
    table, width = np.asarray(stated.values, float), len(stated.ids)
    count, first = flagged(len(table), lambda rows: improper_rows(table[rows]), width)
    if count:
        row = table[first]
        fault = f"holds {row.min():.6g}" if row.min() < 0 else f"sum {row.sum():.6g}"
        where = f" in {counted(count, 'row')}, first at {place.where(first)}" * (len(table) > 1)
        raise InputError(
            f"The target columns are not probabilities that sum to 1{where} ({fault}). If they are "
            "scores, normalise them, or give the chosen action as target_action."
        )


def _reconcile(stated: Stated, log: Log, strip_decimals: bool) -> Stated:
    """Catch ids that differ from the log's only in how they were written down."""
    numbers = stated.numbers(log)
    known = numbers >= 0
    if stated.values.ndim == 2 and np.bincount(numbers[known]).max(initial=0) > 1:
        raise InputError(f"Two of the target's columns stand for one action: {listed(stated.ids)}.")
    if known.all():
        return stated
    texts = [id_text(name) for name in stated.ids]
    plain = {_without_decimals(id_text(action)): id_text(action) for action in log.actions}
    respelled = {
        text: plain[_without_decimals(text)]
        for text, is_known in zip(texts, known, strict=True)
        if not is_known and _without_decimals(text) in plain
    }
    if respelled and strip_decimals:
        return _reconcile(replace(stated, ids=[respelled.get(t, t) for t in texts]), log, False)
    if respelled or not known.any():
        fault = "Some target actions do not occur" if known.any() else "No target action occurs"
        theirs, ours = (respelled, respelled.values()) if respelled else (texts, log.actions)
        mend = "Match them with strip_decimals=true." if respelled else "Ids are compared as text."
        raise InputError(
            f"{fault} in the log: the target has {listed(theirs)} where the log has "
            f"{listed(ours)}. {mend}"
        )
    return stated


def _without_decimals(text: str) -> str:
    whole, point, fraction = text.partition(".")
    return whole if point and whole.lstrip("-").isdecimal() and not fraction.strip("0") else text

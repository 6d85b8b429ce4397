"""What a folder holds, as tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import pandas as pd

from banditlab.core.display import as_html
from banditlab.core.errors import InputError, counted, listed, suggestion
from banditlab.core.paths import user_path
from banditlab.experiments.comparisons import CONTESTS, Contest, contenders, judge
from banditlab.experiments.store import RECORD, STORED, Json, Plan, Store, read_json

Rows = dict[str, list[Any]]  # a table by its columns, which is far cheaper to stack than DataFrames


@dataclass(frozen=True, repr=False)
class Run:
    """A single run. Each of its tables is an attribute: `run.summary`, `run.curves`."""

    tables: dict[str, pd.DataFrame]
    result: Json  # as in result.json
    page: Json  # the words of its report
    record: Json  # as in run.json; empty if it was saved from Python

    def table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise InputError(f"This run has no table {name!r}. {suggestion(name, self.tables)}")
        return self.tables[name]

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in vars(self).get("tables", ()):
            raise AttributeError(f"This run has no table {name!r}.")
        return self.tables[name]

    def __repr__(self) -> str:
        warnings = (f"Warning: {text}" for text in self.page["warnings"])
        return "\n".join([self.page["title"], repr(self.summary), *warnings])

    def _repr_html_(self) -> str:
        return as_html(self.summary, self.page["title"], self.page["warnings"])


class Cell(NamedTuple):
    key: str
    values: Json

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.values.items()) or "the only cell"


@dataclass(repr=False)
class Sweep:
    """The cells that were finished when it was loaded. Only their summaries stay in memory."""

    store: Store
    plan: Plan
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.finished: list[Cell] = []
        self.table_rows: dict[str, int] = defaultdict(int)
        self.table_columns: dict[str, dict[str, None]] = defaultdict(dict)
        self._warned: dict[str, list[Cell]] = defaultdict(list)
        self._failed: list[tuple[Cell, str]] = []
        summary: Rows = {}
        states: Rows = {}
        for cell in map(Cell._make, self.plan.cells):
            contents = self.store.read(cell.key)
            error = None if contents else self.store.failure(cell.key)
            if contents:
                self._take_stock(cell, contents)
                _stack(summary, cell.values, contents["tables"]["summary"])
            elif error:
                self._failed.append((cell, error))
            state = {
                "status": "finished" if contents else "failed" if error else "waiting",
                "message": " ".join(contents["warnings"]) if contents else error or "",
                "folder": f"cells/{cell.key}",
            }
            _stack(states, cell.values, {name: [text] for name, text in state.items()})
        self.summary, self.cells = _frame(summary), _frame(states)

    def _take_stock(self, cell: Cell, contents: Json) -> None:
        self.finished.append(cell)
        for warning in contents["warnings"]:
            self._warned[warning].append(cell)
        for name, table in contents["tables"].items():
            self.table_rows[name] += _length(table)
            self.table_columns[name] |= dict.fromkeys(table)

    @property
    def record(self) -> Json:
        return self.plan.record

    @property
    def title(self) -> str:
        over = f" over {', '.join(self.plan.swept)}" if self.plan.swept else ""
        return f"A sweep of {counted(len(self.plan.cells), 'cell')}{over}"

    @property
    def failures(self) -> list[str]:
        return [f"{cell.name}: {error}" for cell, error in self._failed]

    @property
    def waiting(self) -> int:
        return len(self.plan.cells) - len(self.finished) - len(self._failed)

    @property
    def warnings(self) -> list[str]:
        waiting = f"{self.waiting:,} of {counted(len(self.plan.cells), 'cell')} not finished yet."
        return [
            *([waiting] if self.waiting else []),
            *(f"Failed: {failure}" for failure in self.failures),
            *(
                f"{cell.name}{f' and {len(more):,} more' if more else ''}: {warning}"
                for warning, (cell, *more) in self._warned.items()
            ),
        ]

    def table(self, name: str, cells: Sequence[Cell] | None = None) -> pd.DataFrame:
        """One of the command's tables, stacked over cells, with the swept settings as columns."""
        if name not in self.table_rows:
            raise InputError(
                f"This sweep has no table {name!r}. {suggestion(name, self.table_rows)}"
            )
        rows: Rows = {}
        for values, contents in self._read(self.finished if cells is None else cells):
            _stack(rows, values, contents["tables"].get(name, {}))
        return _frame(rows)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in vars(self).get("table_rows", ()):
            raise AttributeError(f"This sweep has no table {name!r}.")
        return self.table(name)

    def _read(self, cells: Sequence[Cell]) -> Iterator[tuple[Json, Json]]:
        return ((cell.values, read_json(self.store.folder / cell.key / STORED)) for cell in cells)

    @property
    def contest(self) -> Contest | None:
        return CONTESTS.get(self.record["command"])

    @property
    def best(self) -> pd.DataFrame:
        """Each policy's best setting in each problem, on replications that did not choose it."""
        return self._judged[0]

    @property
    def comparisons(self) -> pd.DataFrame:
        """Paired differences: between the best settings, and from each other one to the best."""
        return self._judged[1]

    @cached_property
    def _judged(self) -> tuple[pd.DataFrame, ...]:
        tables: tuple[Rows, Rows] = {}, {}
        if contest := self.contest:
            keys = [key for key in self.plan.swept if not contest.is_tuning(key)]
            problems = defaultdict(list)
            for cell in self.finished:
                problems[tuple(cell.values[key] for key in keys)].append(cell)
            for values, cells in problems.items():
                for part, entries in contenders(contest, self._read(cells)).items():
                    problem = dict(zip([*keys, *contest.within], [*values, *part], strict=True))
                    for table, rows in zip(tables, judge(contest, entries), strict=True):
                        for row in rows:
                            _stack(table, problem, {name: [value] for name, value in row.items()})
        return tuple(map(_frame, tables))

    @property
    def series(self) -> str:
        return self.plan.labels[0]

    @cached_property
    def measures(self) -> list[str]:
        return [name for name in self.plan.measures if name in self.summary]

    @cached_property
    def settings(self) -> list[str]:
        """The summary's columns that vary and are needed to tell one series' rows apart."""
        swept = [_beside(key) if _beside(key) in self.summary else key for key in self.plan.swept]
        names = [
            name
            for name in dict.fromkeys([*swept, *self.plan.labels[1:]])
            if name != self.series and name in self.summary
            if self.summary[name].nunique(dropna=False) > 1
        ]
        for name in sorted(names, key=lambda name: name in self.plan.swept):
            others = [other for other in names if other != name]
            is_text = not pd.api.types.is_numeric_dtype(self.summary[name])
            if is_text and not self.summary.duplicated([self.series, *others]).any():
                names = others
        return names

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Each measure at each value of one setting: its mean and range over all the others."""
        parts = [
            self.summary.groupby([setting, self.series], sort=False, dropna=False)[measure]
            .agg(["mean", "min", "max", "count"])
            .rename_axis(["value", self.series])
            .reset_index()
            .astype({"value": object})
            .assign(setting=setting, measure=measure)
            for setting in self.settings
            for measure in self.measures
        ]
        order = ["setting", "value", self.series, "measure", "mean", "min", "max", "count"]
        return pd.concat(parts, ignore_index=True)[order] if parts else pd.DataFrame()

    def __repr__(self) -> str:
        warnings = (f"Warning: {text}" for text in few(self.warnings))
        return "\n".join([self.title, repr(self.summary), *warnings, *self.notes])

    def _repr_html_(self) -> str:
        return as_html(self.summary, self.title, [*few(self.warnings), *self.notes])


def few(warnings: list[str], most: int = 12) -> list[str]:
    rest = len(warnings) - most
    return warnings if rest <= 1 else [*warnings[:most], f"And {rest:,} more, in the cells table."]


def _length(table: Rows) -> int:
    return len(next(iter(table.values()), ()))


def _beside(key: str) -> str:
    return f"swept_{key}"


def _stack(rows: Rows, values: Json, table: Rows) -> None:
    """Add a cell's table to `rows`, behind its values of the swept settings."""
    done, count = _length(rows), _length(table)
    settings = {_beside(k) if k in table else k: [value] * count for k, value in values.items()}
    for name, column in (settings | table).items():
        if name not in rows:
            rows[name] = [None] * done
        rows[name] += column
    for column in rows.values():
        column += [None] * (done + count - len(column))


def _frame(rows: Rows) -> pd.DataFrame:
    """A swept setting that only repeats a column of the same name is left out."""
    repeats = {_beside(name) for name, column in rows.items() if rows.get(_beside(name)) == column}
    return pd.DataFrame({name: column for name, column in rows.items() if name not in repeats})


def load(folder: str | PathLike[str], sweep: int | None = None) -> Run | Sweep:
    """The latest run or sweep in a folder, finished or not. `sweep` picks one by its number."""
    store = Store(out := user_path(folder))
    plans, single = store.plans(), out / STORED
    if sweep is not None:
        if sweep not in plans:
            raise InputError(f"{out} has no sweep {sweep}. It has: {listed(plans) or 'none'}.")
        return Sweep(store, store.plan(sweep))
    if single.is_file() and all(
        single.stat().st_mtime >= p.stat().st_mtime for p in plans.values()
    ):
        stored = read_json(single)
        tables = {name: pd.DataFrame(table) for name, table in stored["tables"].items()}
        record = read_json(out / RECORD) if (out / RECORD).is_file() else {}
        return Run(tables, stored["result"], stored["page"], record)
    if not plans:
        raise InputError(f"{out} holds no run or sweep. Give the folder that out= named.")
    return _latest_sweep(store, list(plans))


def _latest_sweep(store: Store, numbers: list[int]) -> Sweep:
    """With the finished cells of earlier sweeps that differ from it only in the values swept."""
    latest = store.plan(numbers[-1])
    cells, apart = list(latest.cells), []
    keys, inputs = {key for key, _ in cells}, dict(latest.record["inputs"])
    for number in numbers[-2::-1]:
        plan = store.plan(number)
        more = [c for c in plan.cells if c[0] not in keys and store.read(c[0])]
        same_inputs = all(inputs.get(k, v) == v for k, v in plan.record["inputs"].items())
        if same_inputs and _fixed_part(plan) == _fixed_part(latest):
            cells += [(key, {name: values[name] for name in latest.swept}) for key, values in more]
            keys.update(key for key, _ in more)
            inputs |= plan.record["inputs"]
        elif more:
            apart.append(number)
    notes = []
    if added := len(cells) - len(latest.cells):
        notes.append(f"This includes {counted(added, 'cell')} of earlier sweeps over other values.")
    if apart:
        notes.append(
            "This folder also holds sweeps with other settings, code or data. "
            f"Choose one with sweep=NUMBER: {listed(sorted(apart))}."
        )
    return Sweep(store, replace(latest, cells=cells), notes)


def _fixed_part(plan: Plan) -> Any:
    fixed = {key: text for key, text in plan.record["settings"].items() if key not in plan.swept}
    return plan.record["command"], plan.record["versions"], fixed, set(plan.swept)

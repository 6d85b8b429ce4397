"""From any table to a `Sample`. Whatever is wrong with the table is caught here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from banditlab.core.arrays import Bools, Floats
from banditlab.core.errors import InputError, counted, listed, suggestion
from banditlab.core.features import names_by_kind, number_columns
from banditlab.effects.base import ADJUSTMENT, Design
from banditlab.effects.options import EffectOptions
from banditlab.effects.sample import Sample
from banditlab.logs import Columns, hints, read_table
from banditlab.logs.layout import matching
from banditlab.logs.spelling import TRUTH, header_key, id_text, in_days

MOST_ARMS = 50
MOST_NUMBERED_ARMS = 10  # a column of numbers with more values than this is an amount
NUMBER_ROLES = ("running", "direct", "price", "placebo_outcome", "placebo_treatment")
GROUP_ROLES = ("cluster", "unit", "segments", "folds", "nests")
CONTROL_WORDS = (  # the surest signs first
    r"(.*[\W_])?(control|ctrl)([\W_\d].*)?",
    r"(baseline|holdout|placebo|untreated|unexposed|comparison)([\W_].*)?",
    r"(none|no|not|non|without|off|false|old|0)([\W_].*)?",
    r"before|pre|original|current|existing|default|legacy|standard",
)
CODE_NAMES = re.compile(r"(.*[_.])?(id|code|zip|zipcode|postcode|fips|sku)")
LEAST_TO_AVERAGE = 5  # rows of a category; the mean of one row would repeat its treatment
PERIOD_WORDS = {"before": 0.0, "pre": 0.0, "after": 1.0, "post": 1.0}


def find_roles(table: Columns, options: EffectOptions, design: Design) -> dict[str, str]:
    """Each role's column. One with a role's name takes it, if the design has that role."""
    roles, every = {}, ("treatment", "outcome", "time", *NUMBER_ROLES, *GROUP_ROLES)
    named = [getattr(options, role) for role in every]
    for role in every:
        if isinstance(given := getattr(options, role), str):
            roles[role] = table.require(given)
        elif given is None and role in ("outcome", "cluster", *design.needs, *design.may_have):
            if (found := table.find(role)) and found not in named:
                roles[role] = found
            elif role in ("outcome", *design.needs):
                raise InputError(
                    f"Name the {role} column with {role}=. The table has {listed(table.names, 20)}."
                )
    for role, column in roles.items():
        if role != "outcome" and column == roles["outcome"]:
            raise InputError(f"Column {column!r} cannot be both the outcome and {role}=.")
    return roles


def expand(
    table: Columns, patterns: Sequence[str], key: str, taken: Sequence[str], ids: Sequence[str] = ()
) -> list[str]:
    """The columns that `patterns` name. A wildcard passes over `taken` ones and `ids`."""
    chosen = []
    for pattern in patterns:
        if (column := table.find(pattern)) in taken:
            raise InputError(f"Column {column!r} has another role, so take it out of {key}=.")
        free = [name for name in table.names if name not in (*taken, *ids)]
        if not (found := [column] if column else matching(free, pattern)):
            raise InputError(f"{key}={pattern} matches no column. {suggestion(pattern, free)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def read_sample(table: Columns, options: EffectOptions, design: Design) -> Sample:
    roles = find_roles(table, options, design)
    taken = [roles[r] for r in ("treatment", "outcome", *NUMBER_ROLES) if r in roles]
    taken = [name for name in taken if name != roles.get("price")]
    ids = [roles[role] for role in ("cluster", "unit", "time", "folds", "nests") if role in roles]
    instruments = expand(table, options.instruments or (), "instruments", taken, ids)
    covariates = expand(table, options.covariates or (), "covariates", [*taken, *instruments], ids)
    coded = expand(table, options.categorical, "categorical", [])
    if stray := [name for name in coded if name not in (*covariates, *instruments)]:
        raise InputError(f"categorical= names {listed(stray)}, which covariates= does not.")

    columns = {role: _read(table, role, name, design, options) for role, name in roles.items()}
    outcome, warnings = columns["outcome"], []
    if options.blank_outcome == "zero" and (blank := np.isnan(outcome)).any():
        columns["outcome"] = np.where(blank, 0.0, outcome)
        warnings.append(f"Read the blank outcome of {counted(int(blank.sum()), 'row')} as 0.")
    frames = [_features(table, names, coded) for names in (covariates, instruments)]
    notes = [*table.source.notes, *(n for f in frames for n in _restore_order(table, f, coded))]
    if options.is_dated:
        notes.append(f"{roles['running']!r} is taken as the days since {options.cutoff}.")
    required = [(role, roles[role], cells) for role, cells in columns.items()]
    required += [("instruments", name, frames[1][name].array) for name in instruments]
    dropped = np.zeros(len(table), bool)
    for role, name, cells in required:
        if (blank := np.asarray(pd.isna(cells)) & ~dropped).any():
            warnings.append(_allow_blanks(table, role, name, blank, options))
            dropped |= blank
    if dropped.all():
        raise InputError(f"No rows are left. {warnings[-1]}")

    for name, cells in _texts(frames[0], coded):
        warnings += hints.spoilt_numbers(table, name, cells)
    if not {"cluster", "unit"} & roles.keys() and options.cluster is None:
        found = hints.repeating_users(table, table.names)
        warnings += [text.replace("give user_id=", "give cluster=") for text in found]

    if dropped.any():
        columns = {role: _kept(cells, ~dropped) for role, cells in columns.items()}
        frames = [frame[~dropped] for frame in frames]
    treatment, arms = np.zeros(len(columns["outcome"])), list[str]()
    if "treatment" in columns:
        treatment, arms = _treatment(columns["treatment"], roles["treatment"], options, design)
        warnings += hints.lookalike_actions(arms)
    if np.ptp(columns["outcome"]) == 0:
        raise InputError(
            f"Column {roles['outcome']!r} is {columns['outcome'][0]:g} in every row, so no effect "
            "can be measured."
        )
    groups = {role: columns[role] for role in GROUP_ROLES if role in columns}
    if "time" in columns:
        groups["time"] = pd.Categorical.from_codes(*pd.factorize(columns["time"], sort=True))
    numbers = {role: columns[role] for role in NUMBER_ROLES if role in columns}
    sample = Sample(
        columns["outcome"], treatment, arms, frames[0], frames[1], numbers, groups, roles, notes
    )
    if design is ADJUSTMENT:
        sample = _with_averages(sample)
    sample.warnings.extend([*warnings, *_about_covariates(sample)])
    return sample


def _read(table: Columns, role: str, name: str, design: Design, options: EffectOptions) -> Any:
    if role == "running" and options.is_dated:
        return _days_since_cutoff(table, name, options)
    if role == "time":
        return _times(table, name)
    if role == "treatment":
        return table.text(name) if design.treatment == "items" else _treatment_cells(table, name)
    if role in GROUP_ROLES:
        return table.text(name) if role in ("segments", "nests") else table.groups(name)
    return table.numbers([name], blanks=True)[:, 0]


def read_moment(key: str, options: EffectOptions) -> Any:
    """An option's number or date. A date is spelt as the table's are, or as in 2024-03-31."""
    text = str(getattr(options, key))
    is_iso = text[:4].isdigit() and text[4:5] == "-"
    cell = read_table(
        pd.DataFrame({key: [text]}), date_format=None if is_iso else options.date_format
    )
    try:
        return cell.times(key)[0]
    except InputError:
        raise InputError(
            f"{key}={text} is neither a number nor a date such as 2024-03-31."
        ) from None


def _days_since_cutoff(table: Columns, name: str, options: EffectOptions) -> Floats:
    cutoff, times = read_moment("cutoff", options), _times(table, name, "give a number as cutoff=")
    if cutoff.dtype.kind != "M" or times.dtype.kind != "M":
        raise InputError(
            f"Column {name!r} and cutoff={options.cutoff!r} must both be numbers, or both dates."
        )
    return np.asarray((times - cutoff) / np.timedelta64(1, "D"), float)


def _treatment_cells(table: Columns, name: str) -> Any:
    if isinstance(cells := table.features([name])[name].values, pd.Categorical):
        _refuse_spoilt(table, name, cells)
    else:
        _refuse_infinite(table, name, cells)
    return cells


def _times(table: Columns, name: str, otherwise: str = "number the periods") -> Any:
    try:
        return table.times(name)
    except InputError as error:
        cells = table.text(name)
        words = [PERIOD_WORDS.get(text.lower()) for text in cells.categories]
        if None in words:
            mend = ", or leave it out with time=false"
            raise InputError(str(error).replace(mend, f", or {otherwise}")) from None
        return np.array([*words, np.nan])[cells.codes]


def _features(table: Columns, names: list[str], coded: list[str]) -> pd.DataFrame:
    frame = table.features(names)
    for name in names:
        if name in coded:
            frame[name] = table.text(name)
    for name, values in number_columns(frame, names_by_kind(frame)[0]) if names else ():
        _refuse_infinite(table, name, values)
    return frame


def _refuse_infinite(table: Columns, name: str, values: Any) -> None:
    if (infinite := np.isinf(values)).any():
        table.refuse(infinite.__getitem__, f"Column {name!r} is infinite")


def _texts(frame: pd.DataFrame, coded: list[str]) -> list[tuple[str, Any]]:
    """The columns of categories that the user did not name as such."""
    names = names_by_kind(frame)[1] if frame.shape[1] else []
    return [(name, frame[name].array) for name in names if name not in coded]


def _restore_order(table: Columns, frame: pd.DataFrame, coded: list[str]) -> list[str]:
    """As categories, dates or numbers with many values would hardly be adjusted for at all."""
    notes = []
    for name, cells in _texts(frame, coded):
        if hints.are_many_dates(cells):
            frame[name] = in_days(_times(table, name, "name it in categorical="))
            notes.append(f"The dates in {name!r} are taken as a count of days.")
        elif hints.has_many_values(cells):
            _refuse_spoilt(table, name, cells, " If it holds codes, name it in categorical=.")
    return notes


def _refuse_spoilt(table: Columns, name: str, cells: pd.Categorical, mend: str = "") -> None:
    if spoilt := next(hints.spoilt_numbers(table, name, cells), None):
        raise InputError(spoilt.replace("is read as categories, because it ", "") + mend)


def _kept(cells: Any, rows: Bools) -> Any:
    kept = cells[rows]
    return kept.remove_unused_categories() if isinstance(kept, pd.Categorical) else kept


def _allow_blanks(
    table: Columns, role: str, name: str, blank: Bools, options: EffectOptions
) -> str:
    is_outcome = role == "outcome"
    if not (options.incomplete or (is_outcome and options.blank_outcome)):
        mend = "Give incomplete=drop to leave such rows out."
        if is_outcome:
            mend = "Give blank_outcome=zero if blank means none, or blank_outcome=drop if unknown."
        table.refuse(blank.__getitem__, f"Column {name!r} is blank", mend)
    return (
        f"Left out {counted(int(blank.sum()), 'row')} in which {name!r} is blank. That biases the "
        "answer if the treatment affects which rows are blank."
    )


def _treatment(
    cells: Any, name: str, options: EffectOptions, design: Design
) -> tuple[Floats, list[str]]:
    kind = options.treatment_kind
    if isinstance(cells, pd.Categorical):
        codes, labels = cells.codes, list(cells.categories)
        if kind == "amount" or (design.treatment == "amount" and len(labels) > 2):
            raise InputError(
                f"Column {name!r} must hold numbers or two actions here, not {listed(labels)}."
            )
    else:
        most = 1 if kind == "amount" else MOST_NUMBERED_ARMS if design.treatment == "actions" else 2
        for some in (cells[:1000], cells):  # an amount mostly shows itself at once
            if len(values := np.sort(pd.unique(some))) > most and kind != "actions":
                return cells, []
        codes, labels = np.searchsorted(values, cells), [id_text(v) for v in values.tolist()]
    if len(labels) < 2:
        raise InputError(f"Column {name!r} is {labels[0]} in every row: there is no comparison.")
    if len(labels) > MOST_ARMS and design.treatment != "items":
        raise InputError(
            f"Column {name!r} has {len(labels):,} actions, and the limit is {MOST_ARMS}. "
            "Group them, or name another column with treatment=."
        )
    control = _likeliest_control(labels)
    if options.control is not None:
        control = find_label(options.control, labels, "control")
    order = [control, *(at for at in range(len(labels)) if at != control)]
    return np.argsort(order).astype(float).take(codes), [labels[at] for at in order]


def _likeliest_control(labels: list[str]) -> int:
    texts = [label.strip().lower() for label in labels]
    opposites = "|".join(f"(un|non|in){re.escape(text)}" for text in texts[:MOST_ARMS])
    for pattern in (*CONTROL_WORDS, opposites):
        for at, text in enumerate(texts):
            if re.fullmatch(pattern, text):
                return at
    return 0


def find_label(wanted: object, labels: list[str], key: str) -> int:
    spellings = [str(wanted), id_text(wanted)]
    if (word := str(wanted).lower()) in TRUTH:  # a column of only these words is read as 0 and 1
        spellings += [word, word.title(), word.upper(), id_text(TRUTH[word])]
    for text in spellings:
        if text in labels:
            return labels.index(text)
    raise InputError(f"{key}={wanted} is not in the table. {suggestion(str(wanted), labels)}")


def _pooled(sample: Sample) -> dict[str, int]:
    """The covariates that have many rows in categories without an indicator, with the count."""
    counts = {n: int(rows.sum()) for n, rows in sample.encoder.pooled(sample.covariates).items()}
    return {name: count for name, count in counts.items() if count > 0.01 * len(sample)}


def _with_averages(sample: Sample) -> Sample:
    sizes = {name: sample.covariates[name].value_counts() for name in _pooled(sample)}
    averaged = tuple(n for n, s in sizes.items() if s[s >= LEAST_TO_AVERAGE].sum() > s.sum() / 2)
    sample.notes.extend(
        f"Covariate {name!r} has many values, so models see each one's means of the treatment "
        "and of the numeric covariates."
        for name in averaged
    )
    return replace(sample, averaged=averaged) if averaged else sample


def _about_covariates(sample: Sample) -> Iterator[str]:
    if not sample.covariates.shape[1]:
        return
    limit = 1e-9 * np.ptp(sample.outcome)
    for name, column in number_columns(sample.covariates, names_by_kind(sample.covariates)[0]):
        if CODE_NAMES.fullmatch(header_key(name)) and pd.Series(column).nunique() > 2:
            yield (
                f"Covariate {name!r} is taken as an amount. If its numbers are only codes, that "
                f"hardly adjusts for it: give categorical=[{name}]."
            )
        if all(np.ptp(column[:end] - sample.outcome[:end]) < limit for end in (100, None)):
            yield f"Covariate {name!r} repeats the outcome, which hides any effect. Take it out."
    if blanks := sample.encoder.with_blanks:
        yield (
            f"Blanks in {listed(blanks)} are treated as a value of their own. Whatever they hide "
            "is not adjusted for."
        )
    for name, count in _pooled(sample).items():
        yield (
            f"Covariate {name!r} has too many values to model one by one: the rare ones, in "
            f"{counted(count, 'row')}, are pooled and not adjusted for. Group them, or use "
            "estimators=[exact]."
        )

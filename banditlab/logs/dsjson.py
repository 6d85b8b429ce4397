"""DSJSON, the log of Azure Personalizer and the Decision Service."""

import math
from array import array
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from banditlab.core.arrays import Floats, Ints
from banditlab.core.errors import InputError, counted
from banditlab.logs import files
from banditlab.logs.cells import TEXT, Cells
from banditlab.logs.checks import LAST_DIGIT, ROUNDING
from banditlab.logs.events import Events, Records, SkippedError
from banditlab.logs.features import Features
from banditlab.logs.files import BadLineError
from banditlab.logs.layout import Layout
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import owners_of, starts_of
from banditlab.logs.source import Source
from banditlab.logs.spelling import id_text
from banditlab.logs.words import Faults, distinct, number

_OBJECTS = {dict}
_PLAIN = {str, float, int, bool}
_OTHER_PROBLEMS = {
    "_slots": "multi-slot",
    "_outcomes": "multi-slot",
    "_label_ca": "continuous-action",
}


def read(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    events = Events(paths, options, _records, id_feature=options.action_id)
    events.layout.arguments["reward_is_cost"] = True
    if events.without_chances:
        events.layout.notes.append(
            f"In {counted(events.without_chances, 'event')}, p is not a distribution that agrees "
            "with the label, so only _label_probability is used throughout."
        )
    return events.table("DSJSON")


def _records(lines: Ints, texts: Cells) -> Records:
    faults, events = Faults(), _Events()
    for at, line in enumerate(texts.to_pylist()):
        try:
            events.add(_labelled_record(line))
        except (BadLineError, SkippedError) as error:
            faults[at] = error
            events.add_blank()
    cost, propensity, dropped, *counts = np.array(events.numbers, float).reshape(-1, 7).T
    chosen, sizes, ranked, context_sets = (column.astype(np.int32) for column in counts)
    chances = _chances(events, sizes, ranked)
    logged = np.append(chances, np.nan)[starts_of(sizes) + chosen]
    agrees = np.abs(logged - propensity) <= LAST_DIGIT + ROUNDING * propensity
    return Records(
        lines,
        faults,
        reward=0 - cost,
        propensity=propensity,
        chosen=chosen,
        sizes=sizes,
        ids=events.ids,
        id_numbers=(sets := np.array(events.offer_sets, np.int32)),
        context=events.contexts.features(),
        context_sets=context_sets,
        offers=events.offers.features(),
        offer_sets=sets,
        chances=np.where(np.repeat(agrees, sizes), chances, np.nan),
        cells={
            "event_id": pa.array(events.event_ids, TEXT),
            "time": pa.array(events.times, TEXT),
            "row_weight": pa.array(1 / (1 - dropped), mask=dropped == 0),
        },
    )


class _Events:
    """The events of one block, as they are parsed."""

    def __init__(self) -> None:
        self.numbers: list[float] = []  # seven an event
        self.event_ids: list[str | None] = []
        self.times: list[str | None] = []
        self.ranks, self.chances = array("d"), array("d")
        self.contexts, self.offers = _Sets(), _Sets()
        self.contexts.add({})
        self.offer_sets: list[int] = []
        self.ids: list[str | None] = []  # of each set of `offers`
        self._known: dict[bytes, int] = {}
        self._last: tuple[bytes, list[int]] = b"", []  # the actions of the event before

    def add_blank(self) -> None:
        self.numbers += (0,) * 7
        self.event_ids.append(None)
        self.times.append(None)

    def add(self, record: dict[str, Any]) -> None:
        shared = record.get("c")
        offers = shared.pop("_multi", None) if isinstance(shared, dict) else None
        if not (isinstance(offers, list) and _OBJECTS.issuperset(map(type, offers))):
            raise BadLineError("has no list of actions in c._multi")
        chosen: Any = record.get("_labelIndex")
        if type(chosen) not in (int, float) or chosen not in range(len(offers)):
            found = f"{chosen!r:.20} for {counted(len(offers), 'action')}"
            raise BadLineError(f"has _labelIndex {found}")
        dropped = number(record.get("pdrop") or 0, "pdrop")
        if dropped == 1:
            raise SkippedError("with pdrop 1")
        if not 0 <= dropped < 1:
            raise BadLineError(f"has pdrop {dropped:g}, which is not a probability")
        label = _number(record, "_label_cost"), _number(record, "_label_probability"), dropped
        sets, context = self._sets_of(offers), self.contexts.add(shared)
        self.offer_sets += sets
        self.numbers += (*label, chosen, len(offers), self._add_ranking(record), context)
        self.event_ids.append(_text(record.get("EventId")))
        self.times.append(_text(record.get("Timestamp")))

    def _sets_of(self, offers: list[Any]) -> list[int]:
        """Actions mostly come again, and are spelt out far faster than they are taken apart."""
        try:
            if (whole := orjson.dumps(offers)) == self._last[0]:
                return self._last[1]
            keys = list(map(orjson.dumps, offers))
        except orjson.JSONEncodeError:
            raise files.too_deep() from None
        sets: list[Any] = list(map(self._known.get, keys))
        if None in sets:
            for at, (key, offer) in enumerate(zip(keys, offers, strict=True)):
                if key not in self._known:
                    self._known[key] = self.offers.add(offer)
                    self.ids.append(_id(offer))
                sets[at] = self._known[key]
        self._last = whole, sets
        return sets

    def _add_ranking(self, record: dict[str, Any]) -> int:
        try:
            ranks, chances = array("d", record["a"]), array("d", [*map(float, record["p"])])
        except (KeyError, TypeError, ValueError):
            return 0
        if len(ranks) != len(chances):
            return 0
        self.ranks += ranks
        self.chances += chances
        return len(ranks)


def _chances(events: _Events, sizes: Ints, ranked: Ints) -> Floats:
    """`p` follows the ranking `a`. This puts it in the order of the actions, if it adds up."""
    ranks, rankers = np.asarray(events.ranks), owners_of(ranked)
    is_from_one = np.bincount(rankers, ranks == 0, len(sizes)) == 0
    places = ranks - is_from_one[rankers]
    fits = (places >= 0) & (places < sizes[rankers]) & (places == np.floor(places))
    chances, owners = np.zeros(sizes.sum()), owners_of(sizes)
    entries = starts_of(sizes)[rankers[fits]] + places[fits].astype(int)
    chances[entries] = np.asarray(events.chances)[fits]
    totals = np.bincount(owners, np.where(chances < 0, np.nan, chances), len(sizes))
    return np.where((np.abs(totals - 1) <= ROUNDING)[owners], chances, np.nan)


def _labelled_record(line: str) -> dict[str, Any]:
    if line.lstrip().startswith("["):
        raise SkippedError("with a checkpoint")
    record = files.parse_values(line)
    if not isinstance(record, dict):
        raise BadLineError("is not a JSON object")
    shared = record["c"] if isinstance(record.get("c"), dict) else {}
    for key, problem in _OTHER_PROBLEMS.items():
        if key in record or key in shared:
            raise InputError(f"This is a {problem} log (it has {key}), which is not supported.")
    if "_multi" in record:
        raise InputError("This is VW's plain --json format, which is not supported. DSJSON is.")
    if "_label_cost" not in record and "_label_probability" not in record:
        raise SkippedError(
            "with a dangling reward" if "RewardValue" in record else "without a label"
        )
    if record.get("_skipLearn") in (True, "true"):
        raise SkippedError("never activated (_skipLearn)")
    if "a" not in record:
        raise SkippedError("without a ranking (a)")
    return record


def _number(record: dict[str, Any], key: str) -> float:
    return math.nan if (value := record.get(key)) is None else number(value, key)


def _text(value: Any) -> str | None:
    return None if value is None else (value if type(value) is str else id_text(value)) or None


def _id(offer: dict[str, Any]) -> str | None:
    identity = offer.get("i")
    return _text(offer.get("_tag")) or (
        _text(identity.get("id")) if isinstance(identity, dict) else None
    )


class _Sets:
    """The features of some JSON objects."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._values: list[Any] = []
        self._sizes: list[int] = []
        self._spelt: dict[tuple[str, ...], list[str]] = {}

    def add(self, holder: Any) -> int:
        before = len(self._names)
        try:
            self._collect(holder, "", 1)
        except BadLineError:
            del self._names[before:], self._values[before:]
            raise
        self._sizes.append(len(self._names) - before)
        return len(self._sizes) - 1

    def _collect(self, value: Any, name: str, depth: int) -> None:
        if depth > files.DEEPEST_NESTING:
            raise files.too_deep()
        if isinstance(value, dict):
            self._collect_members(value, f"{name}." if name else "", depth)
        elif isinstance(value, list):
            for place, item in enumerate(value):
                self._collect(
                    item, name if isinstance(item, dict) else f"{name}.{place}", depth + 1
                )
        elif value is not None:
            self._names.append(name)
            self._values.append(value)

    def _collect_members(self, members: dict[str, Any], prefix: str, depth: int) -> None:
        if (names := self._spelt.get(keys := (prefix, *members))) is None:
            names = self._spelt[keys] = [prefix + key for key in members if key[:1] != "_"]
        if len(names) == len(members) and _PLAIN.issuperset(map(type, members.values())):
            self._names += names
            self._values += members.values()
            return
        for key, member in members.items():
            if key[:1] != "_":
                self._collect(member, prefix + key, depth + 1)
            elif key == "_text":
                words = str(member).split()
                self._names += [prefix + word for word in words]
                self._values += [1.0] * len(words)

    def features(self) -> Features:
        values = np.array(self._values, object)
        is_text = np.fromiter(map(str.__instancecheck__, self._values), bool, len(values))
        is_kept = values != ""
        levels = pa.array(values[is_kept], TEXT, mask=~is_text[is_kept])
        values[is_text] = 1.0
        owners, names = owners_of(np.array(self._sizes, int)), pa.array(self._names, TEXT)
        numbers = values[is_kept].astype(float)
        return Features(
            len(self._sizes), owners[is_kept], *distinct(names.filter(is_kept)), numbers, levels
        )

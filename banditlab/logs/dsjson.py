"""DSJSON, the log of Azure Personalizer and the Decision Service."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

from banditlab.core.errors import InputError, counted
from banditlab.logs import files
from banditlab.logs.checks import LAST_DIGIT, ROUNDING
from banditlab.logs.events import Event, Events, SkippedError, id_from
from banditlab.logs.features import Features, number, put
from banditlab.logs.files import BadLineError
from banditlab.logs.layout import Layout
from banditlab.logs.options import ReadOptions
from banditlab.logs.source import Source
from banditlab.logs.spelling import id_text

_DECODER = json.JSONDecoder()
_OTHER_PROBLEMS = {
    "_slots": "multi-slot",
    "_outcomes": "multi-slot",
    "_label_ca": "continuous-action",
}


def read(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    events = Events(paths, options, partial(_event, options.action_id))
    events.layout.arguments["reward_is_cost"] = True
    if events.without_chances:
        events.layout.notes.append(
            f"In {counted(events.without_chances, 'event')}, p is not a distribution that agrees "
            "with the label, so only _label_probability is used throughout."
        )
    return events.table("DSJSON")


def _event(id_feature: str | None, line: str) -> Event:
    record = _labelled_record(line)
    shared = record.get("c")
    offers = shared.get("_multi") if isinstance(shared, dict) else None
    if not (isinstance(offers, list) and all(isinstance(offer, dict) for offer in offers)):
        raise BadLineError("has no list of actions in c._multi")
    chosen: Any = record.get("_labelIndex")
    if type(chosen) not in (int, float) or chosen not in range(len(offers)):
        raise BadLineError(f"has _labelIndex {chosen!r:.20} for {counted(len(offers), 'action')}")
    dropped = number(record.get("pdrop") or 0, "pdrop")
    if dropped == 1:
        raise SkippedError("with pdrop 1")
    if not 0 <= dropped < 1:
        raise BadLineError(f"has pdrop {dropped:g}, which is not a probability")
    cost, propensity = (
        math.nan if record.get(key) is None else number(record[key], key)
        for key in ("_label_cost", "_label_probability")
    )
    chances = _chances(record, len(offers))
    if chances and not abs(chances[int(chosen)] - propensity) <= LAST_DIGIT + ROUNDING * propensity:
        chances = None
    cells = {
        "event_id": _text(record.get("EventId")),
        "time": _text(record.get("Timestamp")),
        "row_weight": 1 / (1 - dropped) if dropped else None,
    }
    candidates = id_from(id_feature, [(_id(offer), _features(offer)) for offer in offers])
    return Event(int(chosen), 0 - cost, propensity, _features(shared), candidates, chances, cells)


def _labelled_record(line: str) -> dict[str, Any]:
    if line.lstrip().startswith("["):
        raise SkippedError("with a checkpoint")
    record = files.parse_json(line, _DECODER)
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


def _chances(record: dict[str, Any], count: int) -> list[float] | None:
    """`p` follows the ranking `a`. This puts it in the order of the actions."""
    try:
        first = 0 if 0 in record["a"] else 1
        by_place = dict(zip(record["a"], map(float, record["p"]), strict=True))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    chances = [by_place.get(first + place, 0.0) for place in range(count)]
    return chances if abs(sum(chances) - 1) <= ROUNDING and min(chances) >= 0 else None


def _text(value: Any) -> str | None:
    return None if value in (None, "") else id_text(value)


def _id(offer: dict[str, Any]) -> str | None:
    identity = offer.get("i")
    return _text(offer.get("_tag")) or (
        _text(identity.get("id")) if isinstance(identity, dict) else None
    )


def _features(holder: Any) -> Features:
    features: dict[str, float | str] = {}
    _collect(holder, "", features, 1)
    return tuple(features.items())


def _collect(value: Any, name: str, features: dict[str, float | str], depth: int) -> None:
    if depth > files.DEEPEST_NESTING:
        raise files.too_deep()
    if isinstance(value, dict):
        prefix = f"{name}." if name else ""
        for key, member in value.items():
            if not key.startswith("_"):
                _collect(member, prefix + key, features, depth + 1)
            elif key == "_text":
                for word in str(member).split():
                    put(features, prefix + word, 1.0)
    elif isinstance(value, list):
        for place, item in enumerate(value):
            _collect(
                item, name if isinstance(item, dict) else f"{name}.{place}", features, depth + 1
            )
    elif value is not None and value != "":
        put(features, name, value if isinstance(value, str) else number(value, name))

"""The log that `serving.Recorder` appends to: a JSON line for each decision and each reward."""

import math
from array import array
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from banditlab.core.arrays import Floats
from banditlab.core.errors import InputError, counted
from banditlab.logs import files
from banditlab.logs.events import LineSource, by_action
from banditlab.logs.features import numbered
from banditlab.logs.files import BadLineError, Places
from banditlab.logs.layout import Layout, context_column
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import categorical, frame_over, sparse_rows, with_levels
from banditlab.logs.source import Source
from banditlab.logs.spelling import natural_order

FORMAT_VERSION = 1
MARK = "banditlab_record"  # every record's first key, whose value is the version
OPENING = f'{{"{MARK}":'.encode()
BATCH = 2**14  # contexts that are held as dicts before they become columns

_UNFINISHED = object()


def begins_a_record(text: bytes) -> bool:
    """Whether `text` is a record, or as much of one as a killed process got to write."""
    start = text.removeprefix(BOM_UTF8)[: len(OPENING)]
    return OPENING.startswith(start[:1] + start[1:].partition(b"{")[0])


def read(paths: list[Path], options: ReadOptions) -> tuple[Source, Layout]:
    records = _Records(places := Places(paths, options))
    for path in paths:
        # Bytes, because a record may have been cut in the middle of a character.
        lines = array("q")
        with files.open_bytes(path) as file:
            for line, text in enumerate(file, 1):
                try:
                    for record in _whole_records(text.removeprefix(BOM_UTF8)):
                        if record is _UNFINISHED:
                            places.skip(path, line, "that a stopped process left unfinished")
                        elif records.add(record):
                            lines.append(line)
                except BadLineError as error:
                    places.fault(path, line, error)
        places.add(path, lines)
    places.refuse_faults()
    if not places.rows:
        raise InputError(f"{paths[0]} has no decision. If it holds rewards, name both files.")
    return records.table(options)


def _whole_records(text: bytes) -> list[Any]:
    """A line's record, after a sign of any unfinished one that it was appended to."""
    try:
        return [orjson.loads(text)] if text.strip() else []
    except orjson.JSONDecodeError:
        start = text.rfind(OPENING)
        if not begins_a_record(text) or (start <= 0 and text.endswith(b"\n")):
            raise BadLineError("is cut off or is not JSON") from None
        return [_UNFINISHED, *(_whole_records(text[start:]) if start > 0 else [])]


class _Records:
    def __init__(self, places: Places) -> None:
        self.places = places
        self._rewards: dict[str, float] = {}
        self._replaced = 0
        self._event_ids: list[str] = []
        self._users: list[str | None] = []
        self._numbers = array("d")  # each decision's time and default reward
        self._codes: dict[str, int] = {}
        self._chosen, self._sizes = array("i"), array("i")
        self._offered, self._chances = array("i"), array("d")
        self._last_offer: tuple[list[str], array[int]] = [], array("i")  # mostly the next too
        self._contexts: list[dict[str, Any]] = []
        self._frames: list[pd.DataFrame] = []

    def add(self, record: Any) -> bool:
        """Says whether the record is a decision."""
        try:
            if record[MARK] != FORMAT_VERSION:
                raise InputError(
                    f"This log has format version {record[MARK]!r:.20}. Upgrade banditlab."
                )
            event_id = str(record["event_id"])
            if "action" not in record:
                reward = float(record["reward"])
                self._replaced += self._rewards.get(event_id, reward) != reward
                self._rewards[event_id] = reward
                return False
            offered, default = record["probabilities"], record["default_reward"]
            chances = array("d", list(offered.values()))
            chosen = (names := list(offered)).index(record["action"])
            numbers = float(record["time"]), math.nan if default is None else float(default)
            context = dict(record["context"])
        except InputError:
            raise
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise BadLineError("is neither a whole decision nor a reward") from None
        if names != self._last_offer[0]:
            self._last_offer = names, array("i", numbered(self._codes, names).tobytes())
        codes = self._last_offer[1]
        self._event_ids.append(event_id)
        self._users.append(record.get("user_id"))
        self._numbers.extend(numbers)
        self._chosen.append(codes[chosen])
        self._sizes.append(len(codes))
        self._offered.extend(codes)
        self._chances.extend(chances)
        if len(self._contexts) == BATCH:
            self._pack_contexts()
        self._contexts.append(context)
        return True

    def _pack_contexts(self) -> None:
        self._frames.append(pd.DataFrame(self._contexts, pd.RangeIndex(len(self._contexts))))
        self._contexts = []

    def table(self, options: ReadOptions) -> tuple[Source, Layout]:
        layout, rows = Layout(notes=["Read as a Recorder's log."]), self.places.rows
        times, defaults = np.asarray(self._numbers).reshape(-1, 2).T
        layout.actions = actions = pd.Index(natural_order(self._codes))
        chosen, offered = (
            with_levels(categorical(np.asarray(codes), list(self._codes)), actions)
            for codes in (self._chosen, self._offered)
        )
        sizes = np.asarray(self._sizes)
        matrix: Any = by_action(sizes, offered, self._chances)
        entries, chances = matrix.indices, matrix.data
        if (sizes < len(actions)).any():
            layout.arguments["eligible"] = sparse_rows(sizes, entries, entries >= 0, len(actions))
        else:
            matrix = chances.reshape(rows, -1)
        layout.arguments["logging_probabilities"] = matrix
        columns = {
            "event_id": pd.Series(self._event_ids).values,
            "time": (times * 1e6).round().astype("datetime64[us]"),
            "action": chosen,
            "reward": self._joined(defaults, options, layout),
            "propensity": chances[entries == np.repeat(chosen.codes, sizes)],
        }
        if any(user is not None for user in self._users):
            columns["user_id"] = pd.Series(self._users).values
        self._pack_contexts()
        texts = []
        for label, cells in pd.concat(self._frames, ignore_index=True).items():
            layout.context[str(label)] = name = context_column(str(label))
            if pd.api.types.infer_dtype(cells) == "string":
                texts.append(name)  # so that "007" stays what the policy saw
            columns[name] = cells.values
        source = LineSource(frame_over(columns, rows), self.places)
        source.marked = texts
        return source, layout

    def _joined(self, defaults: Floats, options: ReadOptions, layout: Layout) -> Floats:
        rewards = np.array([self._rewards.get(event, math.nan) for event in self._event_ids])
        if orphans := len(self._rewards.keys() - set(self._event_ids)):
            layout.warnings.append(
                f"Left out {counted(orphans, 'reward')} whose event id matches no decision."
            )
        if self._replaced:
            layout.notes.append(
                f"A later reward replaced {counted(self._replaced, 'earlier one')}."
            )
        late = np.isnan(rewards) & ~np.isnan(defaults)
        if late.any() and options.blank_reward is None:
            default, where = defaults[late][0], self.places.where(int(late.argmax()))
            # Where the default is not below every reward sent, silence may not mean failure.
            is_doubtful = (rewards <= default).any()
            (layout.warnings if is_doubtful else layout.notes).append(
                f"Counted a reward of {default:g} for {counted(int(late.sum()), 'decision')} "
                f"with none, first at {where}. To leave them out, use blank_reward=drop."
            )
            rewards[late] = defaults[late]
        return rewards

"""The repairs that a user may ask for. Each one leaves a note with its count."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from banditlab.core.arrays import Bools, Floats, Ints, allocate, chunks
from banditlab.core.errors import InputError, counted
from banditlab.logs.checks import is_propensity, refuse_repeats
from banditlab.logs.columns import Columns
from banditlab.logs.options import ReadOptions
from banditlab.logs.rows import flagged, rows_where


@dataclass
class Repairs:
    table: Columns
    roles: dict[str, str]
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    _dropped: Bools | None = None

    def _note(self, test: Callable[[slice], Bools], sentence: str) -> int:
        count, first = flagged(len(self.table), test)
        if count:
            told = sentence.format(counted(count, "row"))
            self.notes.append(f"{told}, first at {self.table.where(first)}.")
        return count

    def _drop(self, test: Callable[[slice], Bools], reason: str) -> None:
        if self._dropped is None:
            self._dropped = allocate(len(self.table), bool)
        dropped = self._dropped
        if self._note(lambda rows: test(rows) & ~dropped[rows], f"Dropped {{}} {reason}"):
            for rows in chunks(len(self.table)):
                dropped[rows] |= test(rows)

    def drop_duplicates(self) -> None:
        name = self.roles.get("event_id")
        if name is None:
            if self.options.duplicates:
                raise InputError("duplicates=keep_first needs event ids. Name them with event_id=.")
            return
        repeats = self.table.source.repeats(name)
        if self.options.duplicates:
            is_repeat = allocate(len(self.table), bool)
            is_repeat[repeats] = True
            self._drop(is_repeat.__getitem__, "with a repeated event id (duplicates=keep_first)")
            return
        mend = "Keep the first of each with duplicates=keep_first."
        if "position" in self.roles:
            mend += f" If they are slots of one page, use event_id=false user_id={name}."
        refuse_repeats(self.table.select([name]), repeats, mend)

    def reward(self) -> Floats:
        reward = self.table.numbers([self.roles["reward"]], blanks=True)[:, 0]

        def is_blank(rows: slice) -> Bools:
            return np.isnan(reward[rows])

        if self.options.blank_reward == "drop":
            self._drop(is_blank, "with a blank reward (blank_reward=drop)")
        elif self.options.blank_reward == "zero":
            self._note(is_blank, "Counted a blank reward as 0 in {} (blank_reward=zero)")
            for rows in chunks(len(reward)):
                reward[rows][is_blank(rows)] = 0
        if self.options.cost:
            for rows in chunks(len(reward)):
                reward[rows] = 0 - reward[rows]  # unlike negation, this gives no -0.0
        return reward

    def propensity(self) -> Floats | None:
        if (name := self.roles.get("propensity")) is None:
            return None
        propensity = self.table.numbers([name], blanks=True)[:, 0]
        # A cell such as 25% has been divided already.
        if self.options.propensity_unit and not self._has_percent_signs(name):
            for rows in chunks(len(propensity)):
                propensity[rows] /= 100
            count = counted(len(propensity), "row")
            self.notes.append(
                f"Divided the propensity by 100 in {count} (propensity_unit=percent)."
            )
        if self.options.bad_propensity:
            self._drop(
                lambda rows: ~is_propensity(propensity[rows]),
                "whose propensity is blank or outside (0, 1] (bad_propensity=drop)",
            )
        return propensity

    def _has_percent_signs(self, name: str) -> bool:
        return any("%" in cell for cell in self.table.source.sample(name, 1000).to_pylist())

    def kept_rows(self) -> Ints | None:
        """The rows that remain, or None if all do."""
        if (dropped := self._dropped) is None:
            return None
        kept = rows_where(len(dropped), lambda rows: ~dropped[rows])
        if not len(kept):
            raise InputError(" ".join(["No row is left.", *self.notes]))
        return kept if len(kept) < len(dropped) else None

"""The log of decisions: its record, its validation, its readers and its writer."""

from banditlab.logs.columns import Columns
from banditlab.logs.record import Log
from banditlab.logs.spelling import guard_cell

__all__ = ["Columns", "Log", "guard_cell"]

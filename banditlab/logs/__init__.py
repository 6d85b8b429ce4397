"""The log of decisions: its record, its validation, its readers and its writer."""

from banditlab.logs.columns import Columns
from banditlab.logs.options import ReadOptions, Spelling
from banditlab.logs.reading import join_columns, read_log, read_table
from banditlab.logs.record import Log
from banditlab.logs.spelling import guard_cell
from banditlab.logs.writing import write_log

__all__ = [
    "Columns",
    "Log",
    "ReadOptions",
    "Spelling",
    "guard_cell",
    "join_columns",
    "read_log",
    "read_table",
    "write_log",
]

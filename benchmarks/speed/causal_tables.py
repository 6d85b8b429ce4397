"""Tables for the learners and the designs, stored so that every side reads the same rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Table:
    """Kept as Parquet for commands, and as arrays for interpreters that cannot read that."""

    name: str
    make: Callable  # given the rows, a DataFrame

    def path(self, folder):
        return folder / f"{self.name}.parquet"

    def write(self, rows, folder):
        if self.path(folder).exists():
            return
        table = self.make(rows)
        arrays = {name: column.to_numpy() for name, column in table.items()}
        arrays = {name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()}
        np.savez(folder / f"{self.name}.npz", **arrays)
        table.to_parquet(self.path(folder))

    def read(self, folder):
        import pandas as pd

        return pd.DataFrame(dict(np.load(folder / f"{self.name}.npz")))


def features(table):
    return table.filter(regex=r"^x\d+$").to_numpy()


def words(keywords):
    """Keywords as they are typed on the command line."""
    return [f"{key}={_typed(value)}" for key, value in keywords.items()]


def _typed(value):
    if isinstance(value, list):
        return f"[{','.join(value)}]"
    return str(value).lower() if isinstance(value, bool) else value

"""Tables with numbers, text and blanks as standardised matrices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from banditlab.core.arrays import CHUNK_CELLS, Bools, Floats, Ints, chunks

MOST_LEVELS = 100  # of one text column
MOST_INDICATORS = 500  # of all text columns together
FEW_COLUMNS = 16
FEW_ROWS = 20_000
BEYOND_CHANCE = 6  # standard errors of a statistic with a long right tail


@dataclass(frozen=True)
class Encoder:
    """Numbers are centred and scaled, with a mark where blank; common texts get an indicator each.

    It reads no rewards, so one encoder can serve every fold of a cross-fit.
    """

    names: list[str]
    numbers: dict[str, tuple[float, float]]  # mean and scale
    with_blanks: list[str]
    levels: dict[str, Ints]  # for each category code, then for blank, its column or -1

    @classmethod
    def fit(cls, table: pd.DataFrame) -> "Encoder":
        numbers, with_blanks, counts, spare = {}, [], {}, np.empty(len(table))
        number_names, text_names = names_by_kind(table)
        for name in text_names:
            cells = table[name].cat
            size = len(cells.categories) + 1
            counts[name] = np.bincount(cells.codes.to_numpy(np.intp) % size, minlength=size)
        for name, known in number_columns(table, number_names):
            # Plain sums, as `mean` and `std` take longer to call than to run on a short column.
            if math.isnan(total := known.sum()):
                known = known[~np.isnan(known)]
                with_blanks.append(name)
                total = known.sum()
            if len(known):
                centred = np.subtract(known, mean := total / len(known), out=spare[: len(known)])
                scale = math.sqrt(np.einsum("i,i", centred, centred) / len(known))
                varies = known[0] != known[-1] or (known != known[0]).any()
                numbers[name] = (mean, scale if varies else 1.0)
        names = [*numbers, *(f"{name} is blank" for name in with_blanks)]
        levels = {}
        least = _least_count(list(counts.values()))
        for name, count in counts.items():
            kept = np.flatnonzero(count >= max(least, _cut(count, MOST_LEVELS)))
            levels[name] = np.full(len(count), -1)
            levels[name][kept] = len(names) + np.arange(len(kept))
            texts = table[name].cat.categories
            names += [
                f"{name}={texts[code] if code < len(texts) else ''}" for code in kept.tolist()
            ]
        return cls(names, numbers, with_blanks, levels)

    def transform(self, table: pd.DataFrame) -> Floats:
        """Rows of the table that the encoder was fitted on, or of one with the same categories."""
        matrix = np.zeros((len(self.names), len(table)))
        numbers = number_columns(table, list(self.numbers))
        for out, (name, values) in zip(matrix, numbers, strict=False):
            mean, scale = self.numbers[name]
            np.subtract(values, mean, out=out)
            out /= scale
            out[np.isnan(out)] = 0.0
        for out, name in zip(matrix[len(self.numbers) :], self.with_blanks, strict=False):
            out[:] = np.isnan(table[name].to_numpy())
        for name, columns in self.levels.items():
            column = columns[table[name].cat.codes.to_numpy()]
            matrix[column[column >= 0], np.flatnonzero(column >= 0)] = 1.0
        return matrix.T

    def pooled(self, table: pd.DataFrame) -> dict[str, Bools]:
        """For each text column, the rows whose text has no indicator."""
        return {
            name: own[table[name].cat.codes.to_numpy()] < 0 for name, own in self.levels.items()
        }

    def overlooked(self, table: pd.DataFrame, residuals: Floats) -> list[str]:
        """The columns in which rows that share a pooled text have like residuals, beyond chance."""
        found = []
        for name, rows in self.pooled(table).items():
            codes, own = table[name].cat.codes.to_numpy()[rows].astype(int) + 1, residuals[rows]
            for column in own.T if own.ndim == 2 else [own]:
                sums, squares, fourths = (np.bincount(codes, column**p) for p in (1, 2, 4))
                noise = np.sqrt(2 * np.sum(np.maximum(squares**2 - fourths, 0)))
                if noise > 0 and np.sum(sums**2 - squares) > BEYOND_CHANCE * noise:
                    found.append(name)
                    break
        return found


def names_by_kind(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns of numbers, and those of text."""
    numbers, texts = list[str](), list[str]()
    for name, kind in zip(table.columns.tolist(), table.dtypes.tolist(), strict=True):
        (texts if isinstance(kind, pd.CategoricalDtype) else numbers).append(name)
    return numbers, texts


def number_columns(table: pd.DataFrame, names: list[str]) -> Iterator[tuple[str, Floats]]:
    """pandas is slow to hand over one column, so short ones are taken many at once."""
    if (
        len(table) <= min(FEW_ROWS, CHUNK_CELLS // max(len(names), 1))
        and names == table.columns.tolist()
    ):
        yield from zip(names, np.ascontiguousarray(table.to_numpy().T), strict=True)
        return
    for some in chunks(len(names), len(table)):
        if len(own := names[some]) < FEW_COLUMNS:
            yield from ((name, np.ascontiguousarray(table[name].to_numpy())) for name in own)
        else:
            yield from zip(own, np.ascontiguousarray(table[own].to_numpy().T), strict=True)


def _cut(counts: Ints, most: int) -> int:
    """The least count that at most `most` levels reach. Ties fall together, however named."""
    return 1 if len(counts) <= most else int(np.partition(counts, -most - 1)[-most - 1]) + 1


def _least_count(counts: list[Ints]) -> int:
    # A text seen once, such as an id, can teach a model nothing about another row.
    return max(2, _cut(np.concatenate(counts), MOST_INDICATORS)) if counts else 2

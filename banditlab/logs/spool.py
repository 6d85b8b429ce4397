"""Record batches that wait in memory while they are small, and in a temporary file after that."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa

from banditlab.core import arrays


class Spool:
    """Add batches, then walk them. Those in the file cost memory only until the next `release`."""

    def __init__(self, batches: Iterable[Any] = ()) -> None:
        self._held: list[Any] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []
        for batch in batches:
            self.add(batch)

    @property
    def is_spilling(self) -> bool:
        return self._file is not None

    def add(self, batch: Any) -> None:
        if self._file is None:
            self._size += batch.get_total_buffer_size()
            if self._size <= arrays.LARGEST_IN_MEMORY:
                self._held.append(batch)
                return
        with arrays.needing_room():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the spool)
                weakref.finalize(self, self._file.close)
            self._starts.append(self._file.tell())
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write(batch)
            self._file.flush()

    def __iter__(self) -> Iterator[Any]:
        yield from self._held
        if self._file is not None:
            memory = pa.py_buffer(arrays.mapped(self._file))
            for start in self._starts:
                yield pa.ipc.open_stream(memory[start:]).read_next_batch()
                arrays.release()

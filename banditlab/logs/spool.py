"""Record batches that wait in memory while they are small, and in a temporary file after that."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from banditlab.core import arrays


def spooled(batches: Iterable[Any]) -> list[Any]:
    """The same batches. Those in the file cost memory only from their use to the next `release`."""
    stream, held, size = iter(batches), [], 0
    for batch in stream:
        held.append(batch)
        if (size := size + batch.get_total_buffer_size()) > arrays.LARGEST_IN_MEMORY:
            return held + list(_through_file(stream))
    return held


def _through_file(batches: Iterator[Any]) -> Iterator[Any]:
    starts = []
    with arrays.working_file() as file:
        for batch in batches:
            starts.append(file.tell())
            with pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write(batch)
        if not starts:
            return
        file.flush()
        memory = arrays.mapped(file)
    for start in starts:
        yield pa.ipc.open_stream(pa.py_buffer(memory)[start:]).read_next_batch()
        arrays.release()

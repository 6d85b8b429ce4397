"""Find the user's files, read their lines, and remember which line each row came from."""

import codecs
import glob
import gzip
import json
import os
import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import numpy as np
import orjson

from banditlab.core.arrays import Bools, Ints
from banditlab.core.errors import InputError, counted, listed
from banditlab.logs.options import ReadOptions

LONGEST_LINE = 2**24  # characters
DEEPEST_NESTING = 32
HEAD_LINES = 200
BLOCK_SIZE = 2**20

_BREAK = re.compile(rb"\r\n?|\n")
_LENIENT = json.JSONDecoder(parse_int=float)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class BadLineError(Exception):
    """A line that breaks its format. The message follows the line's place in a sentence."""


def find_files(source: Any) -> list[Path]:
    """The files that a path, a glob or a list of those names."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(item, str | os.PathLike) for item in patterns):
        raise InputError(
            f"Expected a path, a glob, a list of paths or a DataFrame, not {source!r:.60}."
        )
    paths = [path for pattern in patterns for path in _matches(os.fspath(pattern))]
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise InputError(f"{path} is named {count} times, which would repeat its rows.")
    return paths


def _matches(pattern: str) -> list[Path]:
    if re.match(r"[a-zA-Z][\w+.-]+://", pattern):
        raise InputError(f"{pattern} is a URL. Download the file and give its path.")
    expanded = os.path.expanduser(pattern)  # noqa: PTH111 (Path's raises on an unknown user)
    for name in (pattern, expanded):
        if os.path.isfile(name):  # noqa: PTH113 (Path's raises on an overlong name)
            return [Path(name)]
    if os.path.isdir(expanded):  # noqa: PTH112
        example = Path(pattern) / "*.csv"
        raise InputError(f"{pattern} is a folder. Name its files with a glob, as in {example}.")
    found = glob.glob(expanded, recursive=True)  # noqa: PTH207 (patterns may be absolute)
    found.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    if paths := [Path(name) for name in found if Path(name).is_file()]:
        return paths
    if found:
        raise InputError(f"{pattern} is not a plain file. Save the data in one.")
    raise InputError(f"No file {'matches' if re.search(r'[*?]', pattern) else 'at'} {pattern}.")


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except EOFError:
        raise InputError(f"{path} is cut off: its gzip data ends early. Fetch it again.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Fetch it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


class Block(NamedTuple):
    """Whole lines of a text file, in UTF-8."""

    data: bytes
    line: int  # the number of the first
    size: int  # how many there are

    @property
    def numbers(self) -> range:
        return range(self.line, self.line + self.size)

    def starts(self) -> Ints:
        """Where each line starts."""
        return np.append(0, np.flatnonzero(_breaks(self.data)[:-1]) + 1)

    def lines(self) -> Iterator[str]:
        """Each with its line break."""
        return map(bytes.decode, self.data.splitlines(keepends=True))


def read_blocks(
    path: Path,
    encoding: str | None,
    size: int = BLOCK_SIZE,
    skip: int = 0,
    longest: int = LONGEST_LINE,
) -> Iterator[Block]:
    """The lines after the first `skip`, about `size` bytes at a time."""
    line = 1
    with open_bytes(path) as file:
        pieces: Iterator[bytes] = iter(partial(file.read, min(size, longest)), b"")
        if encoding:  # a byte that it cannot decode is passed on as one that is not UTF-8
            texts = codecs.iterdecode(pieces, encoding, "surrogateescape")
            pieces = (text.encode(errors="surrogatepass") for text in texts)
        try:
            for data in _whole_lines(pieces, 4 * longest):
                if (place := data.find(0)) >= 0:
                    raise _not_text(path, encoding, line + _count_breaks(data[:place]))
                if len(data) > longest and (count := _long_line(data, longest)) is not None:
                    raise InputError(
                        f"Line {line + count} of {path} is over the limit of "
                        f"{longest:,} characters."
                    )
                if not data.isascii() and "\ufeff" in (text := data.decode()):
                    data = re.sub("(?<![^\r\n])\ufeff", "", text).encode()  # one a joined file
                if line <= skip:
                    ends = [end.end() for end in islice(_BREAK.finditer(data), skip + 1 - line)]
                    line += len(ends)
                    data = data[ends[-1] :] if line > skip else b""
                if data:
                    count = _count_breaks(data) + (not data.endswith((b"\n", b"\r")))
                    yield Block(data, line, count)
                    line += count
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8":
                line += _count_breaks(error.object[: error.start])
            raise _not_text(path, encoding, line) from None


def _whole_lines(pieces: Iterator[bytes], most: int) -> Iterator[bytes]:
    """The same bytes, cut only at line breaks, or in a line of over `most`."""
    waiting = bytearray()
    for piece in pieces:
        # A last \r may be half of a break.
        if end := piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1:
            yield b"".join([waiting, memoryview(piece)[:end]])
            waiting.clear()
        waiting += piece[end:]
        if len(waiting) > most:
            break
    yield bytes(waiting)


def _long_line(data: bytes, longest: int) -> int | None:
    lengths = (len(line.decode(errors="replace")) for line in data.splitlines())
    return next((at for at, length in enumerate(lengths) if length >= longest), None)


def _breaks(data: bytes) -> Bools:
    codes = np.frombuffer(data, np.uint8)
    is_break: Bools = codes == ord("\n")
    if b"\r" in data:
        is_break |= (codes == ord("\r")) & ~np.append(is_break[1:], False)
    return is_break


def _count_breaks(data: bytes) -> int:
    return int(np.count_nonzero(_breaks(data)))


def _not_text(path: Path, encoding: str | None, line: int) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text (line {line}). If it is text, name its "
        "encoding, as in encoding=cp1252 or encoding=utf-16."
    )


def read_head(path: Path, encoding: str | None, longest: int = LONGEST_LINE) -> list[str]:
    """The first lines, from which a format or a dialect is recognised."""
    head, size = [], 0
    blocks = read_blocks(path, encoding, 2**16, longest=longest)
    for line in chain.from_iterable(block.lines() for block in blocks):
        head.append(line)
        size += len(line)
        if len(head) >= HEAD_LINES or (size > 2**20 and len(head) > 4):
            break
    return head


def parse_values(text: str) -> Any:
    """JSON in which the spelling of a number does not matter."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:  # as for a bare NaN
        return parse_json(text, _LENIENT)


def parse_json(text: str, decoder: json.JSONDecoder) -> Any:
    try:
        value = decoder.decode(text)
        if "\\u" in text and _SURROGATE.search(text):  # half an emoji is no text, and becomes ?
            whole = json.dumps(value, ensure_ascii=False).encode(errors="replace")
            return decoder.decode(whole.decode())
        return value
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        reason = getattr(error, "msg", "a number is too long").removesuffix(" at")
        raise BadLineError(f"is cut off or is not JSON ({reason})") from None


def too_deep() -> BadLineError:
    return BadLineError(f"is nested deeper than the limit of {DEEPEST_NESTING} levels")


class Places:
    """The file and line of every row read so far, and a count of what was skipped."""

    def __init__(self, paths: Sequence[Path], options: ReadOptions, unit: str = "line") -> None:
        self.paths, self.unit = paths, unit
        self.rows = 0
        self._drops_bad_lines = options.bad_lines == "drop"
        self._starts: list[int] = []  # the first row of each run
        self._runs: list[tuple[Path, range | Ints]] = []
        self._skipped: dict[str, tuple[int, str]] = {}
        self._encoding = options.encoding
        self._open_ends: list[str] = []
        self._faults, self._first_fault = 0, ""

    def blocks(self, path: Path, size: int = BLOCK_SIZE, skip: int = 0) -> Iterator[Block]:
        data = b""
        for block in read_blocks(path, self._encoding, size, skip):
            data = block.data
            yield block
        is_closed = not data or data.endswith((b"\n", b"\r", b"}", b"]", b'"'))
        if not is_closed and data.splitlines()[-1].strip():
            self._open_ends.append(path.name)

    def add(self, path: Path, lines: Sequence[int] | Ints) -> None:
        """Add a row for each line number."""
        if len(lines):
            self._starts.append(self.rows)
            self._runs.append((path, lines if isinstance(lines, range) else np.asarray(lines)))
            self.rows += len(lines)

    def where(self, row: int) -> str:
        run = bisect_right(self._starts, row) - 1
        path, lines = self._runs[run]
        return self._place(path, lines[row - self._starts[run]])

    def _place(self, path: Path, line: int) -> str:
        return f"{self.unit} {line}" + (f" of {path}" if len(self.paths) > 1 else "")

    def skip(self, path: Path, line: int, reason: str) -> None:
        count, first = self._skipped.get(reason) or (0, self._place(path, line))
        self._skipped[reason] = count + 1, first

    def fault(self, path: Path, line: int, error: BadLineError) -> None:
        if self._drops_bad_lines:
            self.skip(path, line, "that could not be read (bad_lines=drop)")
            return
        self._first_fault = self._first_fault or f"In {path}, line {line} {error}."
        self._faults += 1
        if self._faults >= 1000:
            self.refuse_faults()

    def refuse_faults(self) -> None:
        if self._faults:
            count = counted(self._faults, "bad record") + (
                " or more" if self._faults >= 1000 else ""
            )
            raise InputError(
                f"{self._first_fault} Mend the file, or drop the {count} with bad_lines=drop."
            )

    @property
    def skipped(self) -> int:
        return sum(count for count, _ in self._skipped.values())

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [
            f"Skipped {counted(count, 'record')} {reason}, first at {first}."
            for reason, (count, first) in self._skipped.items()
        ]
        if self._open_ends:
            notes.append(
                f"No line break ends {listed(self._open_ends)}. If it was cut off, its last value "
                "may be short."
            )
        return tuple(notes)

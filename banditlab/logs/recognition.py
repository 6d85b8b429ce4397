"""Recognise a file's format from its name and its first lines."""

import re
from codecs import BOM_UTF8
from pathlib import Path

from banditlab.core.errors import InputError
from banditlab.logs.files import is_gzip, open_bytes, read_head
from banditlab.logs.options import ReadOptions
from banditlab.logs.recorded import MARK, begins_a_record

LARGEST_DOCUMENT = 2**29  # characters of a JSON file that has to be parsed whole

_OTHER_FILES = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"(\xb5/\xfd": "compressed with zstd",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"ARROW1": "an Arrow file",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"SQLite format": "a SQLite database",
}
_DSJSON = re.compile(r'"(_label_\w+|_labelIndex|_multi|_slots|RewardValue)"\s*:')
_OBP = re.compile(r'"n_rounds"\s*:|"(action|reward|pscore)"\s*:\s*\[')
_YAHOO = re.compile(r"\s*\d+\s+\S+\s+\S+\s+\|user\b")
_VW_START = re.compile(r"\s*(shared\b[^|]*|[\d'][^|]*|)\|")


def recognise(paths: list[Path], options: ReadOptions) -> str:
    """The format of the files. For a table, this is its container: csv, jsonl or parquet."""
    if options.format not in (None, "open_bandit"):
        return "csv" if options.format == "tsv" else str(options.format)
    formats = {_recognise(path, options.encoding): path for path in paths}
    if len(formats) > 1:
        found = " and ".join(f"{path} is {name}" for name, path in formats.items())
        raise InputError(f"The files differ in format: {found}. Narrow the glob or give format=.")
    return next(iter(formats))


def _recognise(path: Path, encoding: str | None) -> str:
    with open_bytes(path) as file:
        start = file.read(2**16)
    name = path.name.lower().removesuffix(".gz")
    if start.startswith(b"PAR1") or name.endswith(".parquet"):
        if is_gzip(path):
            raise InputError(f"{path} is gzipped Parquet, which cannot be read. Unpack it first.")
        return "parquet"
    if start.removeprefix(BOM_UTF8) and begins_a_record(start):
        return "recorder"
    for magic, kind in _OTHER_FILES.items():
        if start.startswith(magic):
            raise InputError(f"{path} is {kind}. Save the log as CSV, gzipped CSV or Parquet.")
    is_document = bool(_OBP.search(start.decode(encoding or "utf-8", "replace")))
    head = read_head(path, encoding, LARGEST_DOCUMENT) if is_document else read_head(path, encoding)
    text = "".join(head).lstrip()
    if not text:
        raise InputError(f"{path} is empty.")
    if re.match(r'\{\s*["}]|\[\s*[{\[\]]', text):
        return _kind_of_json(path, text)
    if name.endswith((".csv", ".tsv")):
        return "csv"
    if any(map(_YAHOO.match, head)) and re.match(r"\d{9}", text):
        return "yahoo_r6"
    if _VW_START.match(text) or any(_label(line) for line in head[:20] if " |" in line):
        return _kind_of_vw(head)
    return "jsonl" if name.endswith((".json", ".jsonl", ".ndjson")) else "csv"


def _kind_of_json(path: Path, text: str) -> str:
    if f'"{MARK}"' in text:  # with its keys in another order
        return "recorder"
    is_dsjson = bool(_DSJSON.search(text))
    has_lines = re.search(r"\}\s*\n\s*\{", text)
    if text.startswith("{") and _OBP.search(text) and not (is_dsjson or has_lines):
        return "obp_dict"
    # A checkpoint of DSJSON starts with a bracket too, but holds no event.
    first = text.partition("\n")[0].strip()
    is_array = first.startswith("[") and not (is_dsjson and not _DSJSON.search(first))
    if is_array or first in ("[", "{"):
        raise InputError(
            f"{path} is one JSON document. Save the log as JSON Lines, with one object a line."
        )
    return "dsjson" if is_dsjson else "jsonl"


def _label(line: str) -> str | None:
    """The action number in a line's `action:cost:probability` label."""
    entries = [word.split(":") for word in line.partition("|")[0].split()]
    return next((parts[0] for parts in entries if len(parts) == 3), None)


def _kind_of_vw(head: list[str]) -> str:
    """In --cb_adf, a block of lines is one event, and so has one label at most."""
    if any(line.lstrip().startswith("shared") for line in head):
        return "vw_adf"
    blocks = [block.splitlines() for block in re.split(r"\n\s*\n", "".join(head).strip())]
    labels = [[label for line in block if (label := _label(line))] for block in blocks]
    has_choice = any(len(block) > 1 and found for block, found in zip(blocks, labels, strict=True))
    is_marked = len(blocks) > 1 or labels[0] == ["0"]
    return "vw_adf" if has_choice and is_marked and max(map(len, labels)) == 1 else "vw_cb"

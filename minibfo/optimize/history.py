"""The history file, which stores finished work so that a search survives a crash.

It holds one JSON object per line: first a header with the format and the settings, then one record
for each finished piece of work. Lines are only appended, and each is synced to disk before the
search continues. A crash can therefore truncate only the last line, which is then ignored.
"""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout

from minibfo._common.validation import validate_format_version

FORMAT = 2
HEADER_PREFIXES = [b'{"format": %d, "settings": {' % version for version in range(1, FORMAT + 1)]
MAX_BYTES = 256 * 2**20
type Record = dict[str, Any]


class StoredHistory(NamedTuple):
    """The contents of a history file.

    Attributes
    ----------
    settings : Record or None
        None if the file has no complete header yet.
    records : dict from str to Record
        The records by key, without the deleted ones.
    size : int
        The number of bytes in complete lines.
    format_version : int
    """

    settings: Record | None
    records: dict[str, Record]
    size: int
    format_version: int


def read_history(path: Path) -> StoredHistory:
    """Parse a history file. A missing file is an empty history."""
    if not path.exists():
        return StoredHistory(None, {}, 0, FORMAT)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES >> 20} MB: too large to be a history")
    settings, records, size, version = None, {}, 0, FORMAT
    for number, line in enumerate(path.read_bytes().splitlines(keepends=True), start=1):
        try:
            if line.strip() and settings is None:
                header = json.loads(line)
                version, settings = header["format"], dict(header["settings"])
            elif line.strip():
                record = json.loads(line)
                records[record["key"]] = record
                if record.get("void"):
                    del records[record["key"]]
        except ValueError, KeyError, TypeError, RecursionError:
            is_header = any(line[: len(start)] == start[: len(line)] for start in HEADER_PREFIXES)
            if (settings is not None or is_header) and not line.endswith((b"\n", b"\r")):
                break  # truncated by a crash
            raise ValueError(
                f"line {number} of {path} is not minibfo history. Repair it, or use another path."
            ) from None
        size += len(line)
    validate_format_version(path, version, FORMAT)
    return StoredHistory(settings, records, size, version)


class History:
    """An append-only store of records by key. Use it as a context manager, which locks the file.

    Parameters
    ----------
    path : path or None
        The file. With None, the records are kept in memory only.
    settings : Record
        What the records depend on. A file with records under other settings is refused.
    has_external_results : bool
        Whether work done under the stored settings is kept elsewhere, so that even a file without
        records must match.
    implied_settings : Record, optional
        The values of settings that the header of an older format leaves out.

    Attributes
    ----------
    records : dict from str to Record
        Each record, which includes its own "key".
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        settings: Record,
        has_external_results: bool = False,
        implied_settings: Record | None = None,
    ) -> None:
        self.path = None if path is None else Path(path)
        self.settings = _convert_to_json(settings)
        self.records: dict[str, Record] = {}
        self._has_external_results = has_external_results
        self._implied_settings = _convert_to_json(implied_settings or {})

    def __enter__(self) -> Self:
        if self.path is None:
            return self
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(f"{self.path}.lock")  # the system releases it when a process dies
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise ValueError(
                f"{self.path} is in use by another run. Wait, or use another path."
            ) from None
        try:
            self._open(self.path)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self.path is not None:
            self._lock.release()

    def add(self, key: str, record: Record) -> None:
        """Store `record` under `key`, and sync it to disk."""
        self.records[key] = {"key": key} | record
        if self.path is not None:
            self._append(self.path, self.records[key])

    def get_or_compute[T](
        self,
        keys: Sequence[str],
        inputs: Sequence[T],
        compute: Callable[[list[T]], Iterable[tuple[int, Record]]],
    ) -> list[Record]:
        """Return the record under each of `keys`, after computing and storing the missing ones.

        `compute` receives the `inputs` of the missing keys, each once, and yields
        `(index, record)` for them in any order.
        """
        missing = {key: value for key, value in zip(keys, inputs) if key not in self.records}
        missing_keys = list(missing)
        for index, record in compute(list(missing.values())):
            self.add(missing_keys[index], record)
        return [self.records[key] for key in keys]

    def delete_record(self, key: str) -> None:
        """Delete the record under `key`, by appending a tombstone."""
        self.add(key, {"void": True})
        del self.records[key]

    def _open(self, path: Path) -> None:
        header, self.records, self._size, _ = read_history(path)
        if header is None or not (self.records or self._has_external_results):
            self._size = 0
            self._append(path, {"format": FORMAT, "settings": self.settings})
            return
        stored = self._implied_settings | header
        if differences := [
            f"{name} is {stored.get(name)!r} there and {self.settings.get(name)!r} here"
            for name in stored | self.settings
            if stored.get(name) != self.settings.get(name)
        ]:
            raise ValueError(
                f"{path} holds another run: {'; '.join(differences)}. "
                "Repeat its settings to continue it, or use another path."
            )

    def _append(self, path: Path, record: Record) -> None:
        line = json.dumps(record, allow_nan=False).encode() + b"\n"
        with path.open("a+b") as file:
            file.truncate(self._size)  # removes a truncated line
            file.seek(max(self._size - 1, 0))
            file.write(line if file.read(1) in b"\n" else b"\n" + line)  # an editor may strip it
            file.flush()
            os.fsync(file.fileno())
        self._size += len(line)


def _convert_to_json(settings: Record) -> Record:
    def convert(value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return asdict(value)
        return value.to_dict() if hasattr(value, "to_dict") else value.tolist()

    return json.loads(json.dumps(settings, default=convert))

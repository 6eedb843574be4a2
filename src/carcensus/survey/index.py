"""What a survey already holds, in about 50 bytes an image, so that millions can be resumed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from carcensus.survey.writer import Writer

CRASHED = "crashed the worker"
"""The reason for a failure that is not tried again until the file changes."""

OK, DUPLICATE, SETTLED, WORTH_RETRYING = range(4)
NO_STAMP = -1
_COLUMNS = ["path", "image_id", "file_id", "status", "reason", "file_stamp", "manifest_stamp"]


def keys_of(texts: Sequence[str] | pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """64-bit digests that are the same in every process."""
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        texts = texts.fill_null("").to_numpy(zero_copy_only=False)
    return pd.util.hash_array(np.asarray(texts, object), categorize=False).view(np.int64)


def key_of(text: str) -> int:
    return int(keys_of([text])[0])


class KeySet:
    """A set of keys at 8 bytes each, where Python's takes 70. One thread may add while others look."""

    def __init__(self, keys: NDArray[np.int64] | None = None) -> None:
        self._sorted = np.empty(0, np.int64) if keys is None else np.sort(keys)
        self._recent: set[int] = set()

    def __contains__(self, key: int) -> bool:
        if key in self._recent:
            return True
        keys = self._sorted
        at = keys.searchsorted(key)
        return bool(at < len(keys) and keys[at] == key)

    def holds(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Like `in` on each key."""
        held = np.fromiter(map(self._recent.__contains__, keys.tolist()), bool, len(keys))
        if len(self._sorted):
            held |= self._sorted.take(self._sorted.searchsorted(keys), mode="clip") == keys
        return held

    def add(self, key: int) -> bool:
        """Add a key, and say whether it was new."""
        if key in self:
            return False
        self._take_in(np.array([key], np.int64))
        return True

    def add_all(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Like `add` on each key in turn."""
        new = ~pd.Index(keys).duplicated() & ~self.holds(keys)
        self._take_in(keys[new])
        return new

    def _take_in(self, keys: NDArray[np.int64]) -> None:
        if len(self._recent) + len(keys) <= max(4096, len(self._sorted) // 16):
            self._recent.update(keys.tolist())
        else:
            recent = np.sort(np.concatenate([np.fromiter(self._recent, np.int64), keys]))
            self._sorted = np.insert(self._sorted, self._sorted.searchsorted(recent), recent)
            self._recent = set()


class Known(NamedTuple):
    """What is on record for one path."""

    state: int
    file_key: int
    file_stamp: int
    manifest_stamp: int


class Index:
    """The `images` table by path and by content. The writer must keep its batches' positions."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._ends = np.cumsum([shard.rows for shard in writer.state.shards("images")], dtype=np.int64)
        size = self._ends[-1] if len(self._ends) else 0
        path_keys, self._state = np.empty(size, np.int64), np.empty(size, np.int8)
        self._file_key, self._file_stamp, self._manifest_stamp = np.empty((3, size), np.int64)
        for position, end in enumerate(self._ends):
            images = writer.read(position, "images", _COLUMNS)
            rows = slice(end - len(images), end)
            path_keys[rows], self._file_key[rows] = keys_of(images["path"]), keys_of(images["file_id"])
            self._file_stamp[rows] = images["file_stamp"].fill_null(NO_STAMP)
            self._manifest_stamp[rows] = images["manifest_stamp"].fill_null(NO_STAMP)
            self._state[rows] = _states(images)
        self._by_path = np.argsort(path_keys)
        self._path_keys = path_keys[self._by_path]
        self._by_file: NDArray[np.intp] | None = None
        self._files = lru_cache(maxsize=8)(self._read_files)

    def originals(self) -> KeySet:
        """The content that has been scanned."""
        return KeySet(self._file_key[self._state == OK])

    def look_up(self, path_keys: NDArray[np.int64]) -> list[Known | None]:
        if not len(self._path_keys):
            return [None] * len(path_keys)
        at = self._path_keys.searchsorted(path_keys).clip(max=len(self._path_keys) - 1)
        rows = self._by_path[at]
        columns = (self._state, self._file_key, self._file_stamp, self._manifest_stamp)
        records = map(Known._make, zip(*(column[rows].tolist() for column in columns), strict=True))
        found = (self._path_keys[at] == path_keys).tolist()
        return [record if present else None for record, present in zip(records, found, strict=True)]

    def positions(self, path: str) -> list[int]:
        """The batches that hold rows of a path. A video's may lie in many."""
        key = key_of(path)
        start, end = self._path_keys.searchsorted(key), self._path_keys.searchsorted(key, "right")
        return self._positions(self._by_path[start:end])

    def paths(self, file_key: int) -> dict[str, str]:
        """The file_id by path of every file on record with this content, the scanned one first."""
        if self._by_file is None:
            self._by_file = np.argsort(self._file_key)
        start = self._file_key.searchsorted(file_key, "left", self._by_file)
        end = self._file_key.searchsorted(file_key, "right", self._by_file)
        rows = self._by_file[start:end]
        found: dict[str, str] = {}
        for position in self._positions(rows[self._state[rows] == OK]) + self._positions(rows):
            keys, files = self._files(position)
            same = files.filter(keys == file_key)
            found |= zip(same["path"].to_pylist(), same["file_id"].to_pylist(), strict=True)
        return found

    def _positions(self, rows: NDArray[np.intp]) -> list[int]:
        return np.unique(self._ends.searchsorted(rows, "right")).tolist()

    def _read_files(self, position: int) -> tuple[NDArray[np.int64], pa.Table]:
        files = self._writer.read(position, "images", ["path", "file_id", "status"])
        files = pa.concat_tables(files.filter((pc.field("status") == "ok") == ok) for ok in (True, False))
        return keys_of(files["file_id"]), files


def _states(images: pa.Table) -> NDArray[np.int8]:
    status = images["status"]
    # Content that was read and refused stays refused until the file changes, which only a stamp can show.
    refused = pc.and_(images["image_id"].is_valid(), images["file_stamp"].is_valid())
    crashed = pc.starts_with(images["reason"].fill_null(""), CRASHED)
    cases = [
        pc.equal(status, "ok"),
        pc.equal(status, "duplicate"),
        pc.equal(status, "skipped"),
        refused,
        crashed,
    ]
    choices = [OK, DUPLICATE, SETTLED, SETTLED, SETTLED]
    return np.select([case.to_numpy() for case in cases], choices, WORTH_RETRYING)

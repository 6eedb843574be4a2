"""What is left to scan: the inputs, compared with what the survey already holds."""

import pickle
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from carcensus import progress
from carcensus.imagery.inputs import Input
from carcensus.imagery.stores import is_url
from carcensus.parallel import map_in_order
from carcensus.survey.examine import file_stamp, identified
from carcensus.survey.index import DUPLICATE, OK, WORTH_RETRYING, KeySet, Known, key_of, keys_of
from carcensus.survey.recorder import Recorder
from carcensus.survey.rows import Source, manifest_stamp

CHUNK = 4096

Item = TypeVar("Item")


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


class Spool:
    """A list of inputs that overflows to a temporary file, so that memory stays flat."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(2**24)  # noqa: SIM115
        self._sizes: list[int] = []
        self._tail: list[Input] = []

    def __del__(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return CHUNK * len(self._sizes) + len(self._tail)

    def __iter__(self) -> Iterator[Input]:
        self._file.seek(0)
        for size in self._sizes:
            yield from pickle.loads(zlib.decompress(self._file.read(size)))
        yield from self._tail

    def append(self, item: Input) -> None:
        self._tail.append(item)
        if len(self._tail) == CHUNK:
            self._sizes.append(self._file.write(zlib.compress(pickle.dumps(self._tail), 1)))
            self._tail = []


@dataclass
class Backlog:
    """The inputs that need work. Only `begun_videos` have rows in the survey."""

    photos: Spool = field(default_factory=Spool)
    others: Spool = field(default_factory=Spool)
    new_videos: list[Input] = field(default_factory=list)
    begun_videos: list[Source] = field(default_factory=list)
    """Finished or not: only their own rows tell."""
    has_urls: bool = False
    has_videos: bool = False
    repeated: int = 0
    changed: int = 0

    def add(self, item: Input) -> None:
        self.has_urls |= is_url(item.path)
        if item.media == "video":
            self.new_videos.append(item)
        else:
            (self.photos if item.media == "photo" else self.others).append(item)


def find_backlog(inputs: Iterable[Input], recorder: Recorder, *, redo: Collection[str] = ()) -> Backlog:
    """Walk the inputs once. Rows that are out of date are corrected or removed on the way."""
    comparison = _Comparison(recorder, set(redo))
    with progress.track("Listing", None) as advance:
        for chunk in chunks(inputs, CHUNK):
            comparison.compare(chunk)
            advance(len(chunk))
    return comparison.finish()


class _Comparison:
    def __init__(self, recorder: Recorder, redo: set[str]) -> None:
        self._recorder, self._distrusted = recorder, redo
        self._backlog = Backlog()
        self._listed = KeySet()
        self._duplicates = Spool()

    def compare(self, items: list[Input]) -> None:
        keys = keys_of([item.path for item in items])
        first_time = self._listed.add_all(keys).tolist()
        touched = []
        for item, first, known in zip(items, first_time, self._recorder.index.look_up(keys), strict=True):
            self._backlog.has_videos |= item.media == "video"
            if not first:
                self._backlog.repeated += 1
            elif known is None:
                self._backlog.add(item)
            elif known.state == WORTH_RETRYING or item.path in self._distrusted:
                self._redo(item, known)
            elif item.media != "other" and file_stamp(item.path) not in (None, known.file_stamp):
                touched.append((item, known))
            else:
                self._keep(item, known)
        for (item, known), source in zip(touched, map_in_order(_reread, touched), strict=True):
            if source is None:
                self._keep(item, known)
            elif key_of(str(source.file_id)) == known.file_key:
                self._recorder.update(item.path, source)
                self._keep(item, known)
            else:
                self._backlog.changed += 1
                self._redo(item, known)

    def finish(self) -> Backlog:
        self._recorder.refresh()
        # A duplicate whose original has changed, or was lost to damage, is now the only copy.
        for items in chunks(self._duplicates, CHUNK):
            records = self._recorder.index.look_up(keys_of([item.path for item in items]))
            for item, known in zip(items, records, strict=True):
                if known and known.file_key not in self._recorder.originals:
                    self._redo(item, known)
        self._recorder.refresh()
        return self._backlog

    def _keep(self, item: Input, known: Known) -> None:
        if manifest_stamp(item.capture) not in (None, known.manifest_stamp):
            if item.media == "video":  # its rows' times and places are worked out from the manifest's
                self._redo(item, known)
                return
            self._recorder.update(item.path, Source(item, stamp=file_stamp(item.path)))
        if known.state == DUPLICATE:
            self._duplicates.append(item)
        elif known.state == OK and item.media == "video":
            file_id = next(iter(self._recorder.index.paths(known.file_key).values()))
            self._backlog.begun_videos.append(Source(item, file_id, file_stamp(item.path)))

    def _redo(self, item: Input, known: Known) -> None:
        self._recorder.forget(item.path, scanned=known.state == OK)
        self._backlog.add(item)


def _reread(touched: tuple[Input, Known]) -> Source | None:
    """None where the file cannot be read just now, which is no reason to give up its rows."""
    try:
        return identified(touched[0])
    except OSError:
        return None

"""The one writer of a survey.

A writer first claims the next commit number. An earlier writer then finds that number taken and stops,
so two of them cannot interleave even on a store with no locks. On a disk a lock turns the second away.
"""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock, Timeout

from carcensus import progress
from carcensus.errors import StorageError
from carcensus.survey import commits
from carcensus.survey.commits import Batch, Commit, DamagedShardError
from carcensus.survey.folder import SCRATCH_SUFFIX, Folder
from carcensus.survey.schema import TABLES, conform

LOCK_NAME = ".lock"
JOINED_BATCHES = 16
MAX_JOINED_BYTES = 32 * 2**20
"""A join is done in memory."""
ALWAYS_VERIFIED_BYTES = 256 * 2**20


@contextmanager
def writing(folder: Folder) -> Iterator["Writer"]:
    """Become the survey's writer for the length of the block."""
    lock = FileLock(folder.path(LOCK_NAME), blocking=False)
    try:
        held = lock.acquire() if folder.is_local else nullcontext()
    except Timeout:
        raise StorageError(
            f"another process is writing to {folder.location}: wait for it, "
            "or scan into a second survey and merge the two"
        ) from None
    with held:
        yield Writer(folder)


class Writer:
    """Adds and rewrites batches. Each change takes effect whole, when its record is written."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._token = uuid.uuid4().hex
        self.state = self._claim()
        self._claim_number = self.state.number
        self._pinned = 0
        self._remove_leftovers()

    def append(self, tables: Mapping[str, pa.Table]) -> None:
        """Commit a new batch."""
        self.append_all([tables])
        self.join_small_batches()

    def append_all(self, batches: Iterable[Mapping[str, pa.Table]]) -> None:
        """Commit many batches as one, holding a single batch in memory at a time."""
        self._commit((*self.state.batches, *map(self._write_batch, batches)))

    def read(self, position: int, table: str, columns: list[str] | None = None) -> pa.Table:
        shard = self.state.batches[position].get(table)
        return commits.read_shard(self.folder, shard, columns) if shard else TABLES[table].empty_table()

    def rewrite(self, changes: Iterable[tuple[int, pa.Table]]) -> None:
        """Replace the images of batches, by position. An image left out takes its cars and tracks along."""
        batches = list(self.state.batches)
        for position, images in changes:
            tables = {"images": images}
            before, after = (
                pc.unique(rows.filter(pc.field("status") == "ok")["image_id"])
                for rows in (self.read(position, "images", ["status", "image_id"]), images)
            )
            gone = before.filter(pc.invert(pc.is_in(before, after)))
            if len(gone):
                for table in batches[position].keys() - {"images"}:
                    tables[table] = self.read(position, table).filter(~pc.field("image_id").isin(gone))
            batches[position] = batches[position] | self._write_shards(tables)
        self._commit(tuple(batches))

    def pin_positions(self) -> None:
        """Keep the present batches where they are, for a caller that remembers their positions."""
        self._pinned = len(self.state.batches)

    def join_small_batches(self) -> None:
        """Frequent commits would leave a file every few seconds, so fold the newest into one."""
        while count := _worth_joining(self.state.batches[self._pinned :][-JOINED_BATCHES:]):
            kept = self.state.batches[:-count]
            positions = range(len(kept), len(self.state.batches))
            tables = {name: pa.concat_tables(self.read(at, name) for at in positions) for name in TABLES}
            self._commit((*kept, self._write_batch(tables)))

    def set_damage_aside(self, *, verify: bool = False) -> bool:
        """Move damaged batches to `damaged/`, so that their inputs count as not scanned. Say if any were."""
        verify = verify or (
            self.folder.is_local and sum(shard.size for shard in self.state.shards()) < ALWAYS_VERIFIED_BYTES
        )
        sizes = self._files()
        sound: list[Batch] = []
        for batch in self.state.batches:
            if all(sizes.get(s.name) == s.size and (not verify or self._intact(s)) for s in batch.values()):
                sound.append(batch)
                continue
            for name in sizes.keys() & {shard.name for shard in batch.values()}:
                self.folder.write(f"damaged/{name.replace('/', '-')}.bak", self.folder.read(name))
            progress.note(
                f"A batch of {batch['images'].rows:,} images was damaged and is set aside in "
                f"{self.folder.path('damaged')}. They are scanned again when they are among the inputs."
            )
        damaged = len(sound) < len(self.state.batches)
        if damaged:
            self._commit(tuple(sound))
        return damaged

    def _intact(self, shard: commits.Shard) -> bool:
        try:
            commits.checked_bytes(self.folder, shard)
        except DamagedShardError:
            return False
        return True

    def _claim(self) -> Commit:
        while True:
            newest = commits.read_newest(self.folder)
            claim = Commit(newest.number + 1, newest.batches)
            try:
                commits.write_record(self.folder, claim, writer=self._token)
            except FileExistsError:
                continue
            # The number may have been free only because a running writer had pruned its record.
            if commits.newest_number(self.folder) == claim.number:
                return claim

    def _files(self) -> dict[str, int]:
        return {name: size for table in TABLES for name, size in self.folder.sizes(table).items()}

    def _remove_leftovers(self) -> None:
        """Delete what a killed writer left. A later writer's shards bear higher numbers, and are spared."""
        committed = {shard.name for shard in self.state.shards()}
        for name in (self._files() | self.folder.sizes("commits")).keys() - committed:
            if 0 < (commits.shard_number(name) or 0) <= self._claim_number or name.endswith(SCRATCH_SUFFIX):
                self.folder.remove(name)

    def _write_batch(self, tables: Mapping[str, pa.Table]) -> Batch:
        # An empty cars shard is kept, so that `cars/*.parquet` matches even where no car was seen.
        return self._write_shards(
            {name: rows for name, rows in tables.items() if len(rows) or name != "tracks"}
        )

    def _write_shards(self, tables: Mapping[str, pa.Table]) -> Batch:
        number = self.state.number + 1
        batch: Batch = {}
        try:
            # Images go last: whoever reads the bare files never finds an image without its cars.
            for name in sorted(tables, key=lambda name: name == "images"):
                batch[name] = commits.write_shard(
                    self.folder, name, conform(name, tables[name]), number=number
                )
        except BaseException:
            for shard in batch.values():
                self.folder.remove(shard.name)
            raise
        return batch

    def _commit(self, batches: tuple[Batch, ...]) -> None:
        old, new = self.state, Commit(self.state.number + 1, batches)
        try:
            commits.write_record(self.folder, new, writer=self._token)
        except FileExistsError:
            self._remove_shards(new, but=old)
            raise StorageError(
                f"another process has taken over writing to {self.folder.location}, so this one stops. "
                "Nothing committed is lost"
            ) from None
        self.state = new
        self._remove_shards(old, but=new)
        # One earlier record stays to fall back on. Claims stay for good: they are what stops a rival.
        if old.number - 1 > self._claim_number:
            self.folder.remove(commits.record_name(old.number - 1))

    def _remove_shards(self, commit: Commit, *, but: Commit) -> None:
        for shard in set(commit.shards()) - set(but.shards()):
            self.folder.remove(shard.name)


def _worth_joining(batches: Sequence[Batch]) -> int:
    """How many of the last batches to join: many small ones, or enough to make a file of a good size."""
    total = largest = 0
    for count, batch in enumerate(reversed(batches), 1):
        size = sum(shard.size for shard in batch.values())
        total, largest = total + size, max(largest, size)
        enough = count == JOINED_BATCHES or 2 * total >= MAX_JOINED_BYTES
        # Growing fourfold at least, a row is rewritten only a few times in its life.
        if enough and 4 * largest <= total <= MAX_JOINED_BYTES:
            return count
    return 0

"""A folder on a disk or any fsspec store, whose files appear whole or not at all."""

import os
import posixpath
import uuid
from contextlib import suppress
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from carcensus.errors import StorageError
from carcensus.imagery.stores import open_store, reaching

SCRATCH_SUFFIX = ".part"


class Folder:
    """Files by their names relative to `root`."""

    def __init__(self, location: str | Path) -> None:
        location = str(location)
        if "://" in location:
            self.fs, self.root = open_store(location)
        else:
            self.fs, self.root = LocalFileSystem(), Path(location).expanduser().resolve().as_posix()
        self.is_local = isinstance(self.fs, LocalFileSystem)
        self.location: str = self.root if self.is_local else self.fs.unstrip_protocol(self.root)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def sizes(self, subfolder: str = "") -> dict[str, int]:
        """The bytes in each entry of a subfolder as it is now, by name from the root."""
        self.fs.invalidate_cache()
        try:
            with reaching(self.location):
                entries = self.fs.ls(self.path(subfolder), detail=True)
        except FileNotFoundError:
            return {}
        return {
            posixpath.join(subfolder, posixpath.basename(entry["name"])): entry["size"] for entry in entries
        }

    def read(self, name: str) -> bytes:
        with reaching(self.location):
            return self.fs.cat_file(self.path(name))

    def write(self, name: str, data: bytes, *, exclusive: bool = False) -> None:
        """Store a file durably. If `exclusive`, raise FileExistsError where it holds something else."""
        try:
            if self.is_local:
                _write_durably(Path(self.path(name)), data, exclusive=exclusive)
            else:
                with reaching(self.location):
                    self.fs.pipe_file(self.path(name), data, mode="create" if exclusive else "overwrite")
        except OSError as error:
            if not (exclusive and name in self.sizes(posixpath.dirname(name))):
                raise StorageError(
                    f"cannot write to {self.location}: {error.strerror or error}. Nothing committed is "
                    "lost: run the command again once there is room and permission"
                ) from error
            # A request that is retried after a lost reply collides with its own first attempt.
            if self.read(name) != data:
                raise FileExistsError(name) from error

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), reaching(self.location):
            self.fs.rm_file(self.path(name))


def _write_durably(path: Path, data: bytes, *, exclusive: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers pass over names that start with a dot.
    scratch = path.with_name(f".{uuid.uuid4().hex}{SCRATCH_SUFFIX}")
    try:
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if exclusive:
            _link_new(scratch, path)
        else:
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    # Without this a power cut could keep a commit record and lose the names of its shards.
    with suppress(OSError):  # Windows and some network disks cannot sync a folder
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _link_new(scratch: Path, path: Path) -> None:
    try:
        path.hardlink_to(scratch)
    except OSError:
        if path.exists():
            raise
        scratch.replace(path)  # exFAT has no links; there the writer's lock alone keeps rivals out

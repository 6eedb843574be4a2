"""Stores that fsspec reaches by URL, such as S3, with errors that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from carcensus.errors import CarcensusError, InputError, ServiceError, require_extra

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


def is_url(path: str) -> bool:
    return "://" in path and not path.startswith("file:///")


def open_store(url: str) -> tuple["AbstractFileSystem", str]:
    """The file system of a URL, and the path within it."""
    import fsspec  # local photos do without it

    if url.startswith("s3://"):
        require_extra("s3", "s3fs", "S3")
    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"{url} cannot be opened: {error}") from error


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Each store's client has errors of its own for a missing key or a dead server. Make them one."""
    try:
        yield
    except (OSError, ValueError, MemoryError, CarcensusError):
        raise
    except Exception as error:
        raise ServiceError(f"{url} cannot be reached: {error}") from error

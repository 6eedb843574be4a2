"""What the user pointed at (folders, files, manifests, URLs) as one stream of inputs."""

# pathlib is several times slower than os.path, and these paths come by the million.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112, PTH118, PTH119, PTH122
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Literal
from urllib.parse import unquote_to_bytes

from carcensus.errors import InputError
from carcensus.imagery.frame import Capture
from carcensus.progress import note

PHOTO_SUFFIXES = {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".hif", ".bmp",
}  # fmt: skip
VIDEO_SUFFIXES = {
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".asf",
    ".flv", ".3gp", ".ogv", ".mxf", ".dav", ".vob", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg",
    ".mjpg", ".y4m", ".nut",
}  # fmt: skip
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".gz", ".zip", ".parquet", ".xlsx", ".xls", ".ods"}
FOLDER_MANIFESTS = ("images.csv", "manifest.csv")
MAX_FILE_MB = 600

Media = Literal["photo", "video", "other"]


@dataclass(frozen=True, slots=True)
class Input:
    """One file to scan."""

    path: str
    """Absolute, or an fsspec URL. A name that is not UTF-8 is spelt as a file:// URL, so it can be stored."""
    media: Media = "photo"
    capture: Capture = field(default_factory=Capture)
    """What a manifest says about it."""


def list_inputs(inputs: Sequence[str | Path], *, columns: Mapping[str, str] | None = None) -> Iterator[Input]:
    """Every file in `inputs`, in a fixed order. Missing inputs and bad manifests are refused at once.

    Folders are searched to any depth, except hidden folders and surveys; an `images.csv` or `manifest.csv`
    at the top of one describes its photos. `columns` names a manifest's columns where they cannot be
    guessed, as in `{"path": "File", "lat": "GPS Y"}`.
    """
    sources = [os.fspath(source) for source in inputs]
    if columns and not any(_manifest_of(source) for source in sources):
        raise InputError("column names apply to a manifest, and none of the inputs is one")
    return chain.from_iterable([_expand(source, columns or {}) for source in sources])


def read_bytes(source: Input | str) -> bytes:
    """The contents of a photo, or InputError with the reason. Connection errors pass through."""
    path = local_path(source if isinstance(source, str) else source.path)
    limit = MAX_FILE_MB * 10**6
    try:
        if "://" in path:
            import fsspec

            with fsspec.open(path) as file:
                return file.read()
        if not Path(path).is_file():
            Path(path).stat()
            raise InputError("not a regular file, or a folder that cannot be read")
        if Path(path).stat().st_size > limit:
            raise InputError(f"the file is over the limit of {MAX_FILE_MB} MB")
        return Path(path).read_bytes()
    except (ConnectionError, InputError):
        raise
    except FileNotFoundError:
        raise InputError("the file does not exist") from None
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"the file cannot be read: {getattr(error, 'strerror', None) or error}") from error


def local_path(path: str) -> str:
    """The name by which the system opens an input's path. Other URLs pass through."""
    return (
        os.fsdecode(unquote_to_bytes(path.removeprefix("file://"))) if path.startswith("file:///") else path
    )


def _input(path: str, capture: Capture | None = None, *, otherwise: Media = "other") -> Input:
    stem, suffix = os.path.splitext(os.path.basename(path).lower())
    media = "photo" if suffix in PHOTO_SUFFIXES else "video" if suffix in VIDEO_SUFFIXES else otherwise
    if path.encode(errors="replace").decode() != path:
        path = Path(path).as_uri()
    # macOS leaves a ._NAME file of attributes beside each file on a memory card.
    return Input(path, "other" if stem.startswith("._") else media, capture or Capture())


def _manifest_of(source: str) -> Path | None:
    path = Path(source).expanduser()
    candidates = [path / name for name in FOLDER_MANIFESTS] if path.is_dir() else [path]
    return next(
        (file for file in candidates if file.suffix.lower() in TABLE_SUFFIXES and file.is_file()), None
    )


def _expand(source: str, columns: Mapping[str, str]) -> Iterable[Input]:
    source = local_path(source)
    if "://" in source:
        return _remote(source)
    path = os.path.abspath(os.path.expanduser(source))
    if not source or not os.path.exists(path):
        raise InputError(f"{source!r} does not exist")
    manifest = _manifest_of(path)
    if manifest is None:
        unnamed: Media = "other" if Path(path).suffix else "photo"
        return _walk(path) if os.path.isdir(path) else [_input(path, otherwise=unnamed)]

    from carcensus.imagery.manifests import read_manifest  # pandas: not worth loading for one photo

    listed = (_input(*row, otherwise="photo") for row in read_manifest(manifest, columns))
    if not os.path.isdir(path):
        return listed
    note(f"Using {manifest} for the photos that it lists")
    return _described(_walk(path), listed)


def _described(found: Iterable[Input], listed: Iterable[Input]) -> Iterator[Input]:
    """A folder's files, each once: first those that its manifest lists, with any URLs that it lists."""
    waiting = {item.path: item for item in found}
    yield from (item for item in listed if waiting.pop(item.path, None) or "://" in item.path)
    yield from waiting.values()


def _walk(top: str) -> Iterator[Input]:
    visited: set[str] = set()
    unreadable: list[OSError] = []
    for folder, subfolders, names in os.walk(top, followlinks=True, onerror=unreadable.append):
        real = os.path.realpath(folder)
        if real in visited or (folder != top and "survey.json" in names):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (_input(os.path.join(folder, name)) for name in sorted(names))
    # These become failed rows rather than photos that vanish.
    yield from (_input(error.filename, otherwise="photo") for error in unreadable)


def _remote(url: str) -> list[Input]:
    import fsspec

    if _input(url).media != "other":
        return [_input(url)]
    try:
        filesystem, root = fsspec.url_to_fs(url)
    except (ValueError, ImportError) as error:
        raise InputError(f"{url} cannot be opened: {error}") from error
    if not (names := sorted(filesystem.find(root))):
        raise InputError(f"{url} holds no files")
    return [_input(filesystem.unstrip_protocol(name)) for name in names]

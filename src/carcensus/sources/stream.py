"""Paths such as `mapillary://123.jpg`, which anything that reads through fsspec can open."""

import io
from typing import Any
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from carcensus.sources.mapillary import Mapillary
from carcensus.sources.panoramax import Panoramax
from carcensus.sources.source import Source
from carcensus.sources.streetview import StreetView

SOURCES: dict[str, Source] = {"panoramax": Panoramax(), "mapillary": Mapillary(), "streetview": StreetView()}


class ImageFileSystem(AbstractFileSystem):
    """Read-only, and registered by the package's entry points, so that Ray workers find it too."""

    protocol = tuple(SOURCES)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path  # the scheme chooses the source

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        source, _separator, file_name = path.partition("://")
        return SOURCES[source].read(unquote(file_name))[start:end]

    def _open(self, path: str, mode: str = "rb", **_: Any) -> io.BytesIO:
        if mode != "rb":
            raise PermissionError(f"{path} is read-only")
        return io.BytesIO(self.cat_file(path))

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": None}  # knowing more would cost a request

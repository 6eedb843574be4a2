"""What the routes share."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response

from carcensus.web.shelf import NotFoundError, Shelf

MAX_VEHICLES = 400


def shelf_of(request: Request, survey: int = 0) -> Shelf:
    shelves: list[Shelf] = request.app.state.shelves
    if not 0 <= survey < len(shelves):
        raise NotFoundError(f"there is no survey {survey}: they are numbered from 0 to {len(shelves) - 1}")
    return shelves[survey]


def _shelf_in_path(request: Request, survey: int) -> Shelf:
    return shelf_of(request, survey)


async def _body(request: Request) -> bytes:
    return await request.body()


OpenShelf = Annotated[Shelf, Depends(_shelf_in_path)]
Upload = Annotated[bytes, Depends(_body)]
Text = Annotated[str, Query(max_length=200)]
OptionalText = Annotated[str | None, Query(max_length=200)]
Limit = Annotated[int, Query(ge=1, le=MAX_VEHICLES)]
Offset = Annotated[int, Query(ge=0)]
Format = Literal["json", "csv"]


def written(name: str, media_type: str, write: Callable[[Path], object]) -> Response:
    """What `write` puts in a file, so that a download is exactly what the command would save."""
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return Response(path.read_bytes(), media_type=media_type)

"""What was seen, to the rows of a survey and back."""

import hashlib
import io
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from carcensus.imagery.frame import Capture
from carcensus.survey.schema import CARS, EMBEDDING_BYTES, IMAGES, TRACKS, conform
from carcensus.vision.detections import COLOURS, EMBEDDING_SIZE, KINDS, TOP_CLASSES, Appearance

if TYPE_CHECKING:
    from carcensus.imagery.inputs import Input
    from carcensus.vision.recogniser import Sightings

ID_DIGITS = 16
THUMBNAIL_PX = 128
DUPLICATE_REASON = "same content as another file"
APPEARANCE_COLUMNS = ["named", "quality", "top_classes", "top_p", "colour_p", "embedding"]
_NOTHING_KNOWN = Capture()


@dataclass(frozen=True, slots=True)
class Source:
    """An input, with what identifies its content."""

    input: "Input"
    file_id: str | None = None
    stamp: int | None = None


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows that are committed together or not at all."""

    images: list[dict[str, Any]]
    cars: pa.Table = field(default_factory=cache(CARS.empty_table))
    tracks: pa.Table = field(default_factory=cache(TRACKS.empty_table))


def content_id(data: bytes) -> str:
    """The first digits of the SHA-256."""
    return hashlib.sha256(data).hexdigest()[:ID_DIGITS]


def manifest_stamp(said: Capture) -> int | None:
    """Changes with what a manifest says of a file. None where it says nothing."""
    numbers = struct.pack("<3d", said.lat or 0, said.lon or 0, said.heading_deg or 0)
    words = f"{said.taken_at}|{said.sequence}|{said.creator}|{said.licence}"
    return None if said == _NOTHING_KNOWN else zlib.crc32(numbers + words.encode(errors="replace"))


def capture_columns(capture: Capture) -> dict[str, Any]:
    offset = capture.taken_at.utcoffset() if capture.taken_at else None
    return {
        "lat": capture.lat,
        "lon": capture.lon,
        "heading_deg": capture.heading_deg,
        "taken_at": capture.taken_at and capture.taken_at.replace(tzinfo=None),
        "utc_offset_min": None if offset is None else offset // timedelta(minutes=1),
        "sequence": capture.sequence,
        "creator": capture.creator,
        "licence": capture.licence,
    }


def image_row(
    source: Source,
    status: str = "ok",
    reason: str | None = None,
    *,
    capture: Capture | None = None,
    size: tuple[int, int] | None = None,
    **columns: Any,
) -> dict[str, Any]:
    """One row of `images`. A reason reads "fixed phrase: details"; `columns` sets any other column."""
    width, height = size or (None, None)
    return {
        "path": source.input.path,
        "image_id": source.file_id,
        "status": status,
        "reason": reason and reason.encode(errors="backslashreplace").decode(),
        **capture_columns(capture or source.input.capture),
        "width": width,
        "height": height,
        "file_id": source.file_id,
        "file_stamp": source.stamp,
        "manifest_stamp": manifest_stamp(source.input.capture),
        **columns,
    }


def car_rows(
    image_id: str,
    sightings: "Sightings",
    *,
    track_ids: Sequence[str] | None = None,
    times_s: Sequence[float] | None = None,
) -> pa.Table:
    """The `cars` rows of one image. Footage gives each sighting's track and time too."""
    found = sightings.detections
    keys: Sequence[object] = range(len(found))
    columns: dict[str, Any] = {}
    if times_s is not None:
        columns["time_s"] = times_s
    if track_ids is not None:
        columns["track_id"] = track_ids
        moments = zip(track_ids, columns["time_s"], strict=True)
        keys = [content_id(f"{track} {time_s:.3f}".encode())[:10] for track, time_s in moments]
    columns |= {
        "car_id": [f"{image_id}-{key}" for key in keys],
        "image_id": [image_id] * len(found),
        **dict(zip(("x1", "y1", "x2", "y2"), found.boxes.T, strict=True)),
        "size_px": found.size_px,
        "azimuth_deg": sightings.azimuth_deg,
        "distance_m": sightings.distance_m,
        "p_car": found.p_car,
        "kind": [KINDS[kind] for kind in found.kind],
        "thumbnail": [crop and thumbnail(crop) for crop in sightings.crops],
    }
    arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    return conform("cars", pa.table(arrays | appearance_columns(sightings.appearance)))


def images_table(rows: list[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, IMAGES)


def thumbnail(crop: Image.Image) -> bytes:
    small, file = crop.copy(), io.BytesIO()
    small.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
    small.save(file, "JPEG", quality=75, optimize=True)
    return file.getvalue()


def appearance_columns(appearance: Appearance) -> dict[str, pa.Array]:
    """The columns of `cars` that hold an Appearance."""
    named = appearance.named
    embeddings = appearance.embedding.astype("<f2")
    return {
        "named": pa.array(named),
        "quality": pa.array(appearance.quality),
        "top_classes": _lists(appearance.top_classes, named),
        "top_p": _lists(appearance.top_p, named),
        "rest_p": pa.array(np.where(named, 1 - appearance.top_p.sum(1), 1).clip(0)),
        "colour_p": _lists(appearance.colour_p, appearance.colour_p.sum(axis=1) > 0),
        "embedding": pa.array([row.tobytes() if row.any() else None for row in embeddings], pa.binary()),
    }


def as_appearance(cars: pa.RecordBatch | pa.Table) -> Appearance:
    """Stored rows as arrays. A row that holds nothing, or a column that was not read, gives zeros."""

    def column(name: str) -> pa.Array | pa.ChunkedArray:
        return cars[name] if name in cars.column_names else pa.nulls(len(cars), CARS.field(name).type)

    def numbers(name: str, empty: object) -> NDArray:
        return column(name).fill_null(empty).to_numpy(zero_copy_only=False)

    return Appearance(
        embedding=as_embeddings(column("embedding")),
        named=numbers("named", False),
        quality=numbers("quality", 0),
        top_classes=as_matrix(column("top_classes"), TOP_CLASSES),
        top_p=as_matrix(column("top_p"), TOP_CLASSES),
        colour_p=as_matrix(column("colour_p"), len(COLOURS)),
    )


def as_embeddings(column: pa.Array | pa.ChunkedArray, dtype: type = np.float32) -> NDArray:
    """(n, EMBEDDING_SIZE) vectors from the `embedding` column, zero where it is null."""
    matrix: NDArray = np.zeros((len(column), EMBEDDING_SIZE), dtype)
    present = column.drop_null().cast(pa.binary(EMBEDDING_BYTES))
    if len(present):
        present = present.combine_chunks() if isinstance(present, pa.ChunkedArray) else present
        stored = np.frombuffer(present.buffers()[1], "<f2").reshape(-1, EMBEDDING_SIZE)
        matrix[column.is_valid().to_numpy(zero_copy_only=False)] = stored[present.offset :][: len(present)]
    return matrix


def as_matrix(column: pa.Array | pa.ChunkedArray, width: int) -> NDArray:
    """(n, width) values from a column of lists, padded with zeros."""
    values = pc.list_flatten(column).to_numpy(zero_copy_only=False)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy(zero_copy_only=False)
    matrix = np.zeros((len(column), width), values.dtype)
    matrix[np.arange(width) < lengths[:, None]] = values
    return matrix


def _lists(matrix: NDArray, present: NDArray[np.bool_]) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(present) * matrix.shape[1]]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, matrix[present].ravel())

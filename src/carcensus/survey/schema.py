"""The tables of a survey, format 1."""

import pyarrow as pa

from carcensus.vision.detections import EMBEDDING_SIZE

FORMAT_VERSION = 1
STATUSES = ("ok", "failed", "duplicate", "skipped")

IMAGES = pa.schema(
    [
        ("path", pa.string()),
        ("image_id", pa.string()),  # from the content; null where the file could not be read
        ("status", pa.string()),
        ("reason", pa.string()),
        ("media", pa.string()),  # photo, panorama, dashcam (a sampled frame) or footage (a stretch)
        ("lat", pa.float64()),
        ("lon", pa.float64()),
        ("heading_deg", pa.float32()),
        ("taken_at", pa.timestamp("ms")),  # the local clock
        ("utc_offset_min", pa.int16()),  # null where the zone is unknown
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("sequence", pa.string()),
        ("creator", pa.string()),
        ("licence", pa.string()),
        ("camera", pa.string()),
        ("start_s", pa.float64()),  # video: where in the file this row begins
        ("end_s", pa.float64()),
        ("file_id", pa.string()),  # from the whole file's content; a photo's image_id
        ("file_stamp", pa.int64()),  # digest of size and modification time, to notice a change unread
        ("manifest_stamp", pa.int64()),  # digest of what a manifest said of the file
    ]
)

CARS = pa.schema(
    [
        ("car_id", pa.string()),
        ("image_id", pa.string()),
        ("track_id", pa.string()),  # footage only
        ("time_s", pa.float64()),  # video: the frame's time in the file
        ("x1", pa.float32()),
        ("y1", pa.float32()),
        ("x2", pa.float32()),
        ("y2", pa.float32()),
        ("size_px", pa.float32()),
        ("azimuth_deg", pa.float32()),  # clockwise from the centre column
        ("distance_m", pa.float32()),  # from the box's height; rough
        ("p_car", pa.float32()),
        ("kind", pa.string()),
        ("named", pa.bool_()),
        ("quality", pa.float32()),
        ("top_classes", pa.list_(pa.int32())),  # rows of the survey's catalog; empty unless named
        ("top_p", pa.list_(pa.float32())),  # before any fleet prior
        ("rest_p", pa.float32()),
        ("colour_p", pa.list_(pa.float32())),  # in the order of COLOURS; empty where unknown
        ("thumbnail", pa.binary()),  # JPEG; null where the vehicle was too small to look at
        ("embedding", pa.binary()),  # EMBEDDING_BYTES of little-endian float16, or null
    ]
)
EMBEDDING_BYTES = 2 * EMBEDDING_SIZE

TRACKS = pa.schema(
    [
        ("track_id", pa.string()),  # the same in every stretch and file that the vehicle crosses
        ("image_id", pa.string()),
        ("time_s", pa.float64()),
        ("x1", pa.float32()),
        ("y1", pa.float32()),
        ("x2", pa.float32()),
        ("y2", pa.float32()),
        ("p_car", pa.float32()),
        ("kind", pa.string()),
    ]
)

TABLES = {"images": IMAGES, "cars": CARS, "tracks": TRACKS}


def conform(table: str, rows: pa.Table) -> pa.Table:
    """`rows` with exactly the table's columns and types. Columns that it lacks are null."""
    schema = TABLES[table]
    columns = [rows[name] if name in rows.column_names else pa.nulls(len(rows)) for name in schema.names]
    return pa.table(columns, names=schema.names).cast(schema)

"""Point layers as Mapbox vector tiles, written from the specification and not by the reader's library."""

import math

EXTENT = 4096


def tile_position(lat, lon, z, x, y):
    across = (lon + 180) / 360 * 2**z - x
    down = (0.5 - math.log(math.tan(math.pi / 4 + math.radians(lat) / 2)) / (2 * math.pi)) * 2**z - y
    return round(across * EXTENT), round(down * EXTENT)


def encode_tile(layers):
    """`layers` maps each name to pairs of a position and its properties."""
    return b"".join(_message(3, _layer(name, features)) for name, features in layers.items())


def _layer(name, features):
    keys, values, body = {}, {}, b""
    for position, properties in features:
        tags = [
            index
            for key, value in properties.items()
            for index in (keys.setdefault(key, len(keys)), values.setdefault(_value(value), len(values)))
        ]
        move_to = [9, *((step << 1) ^ (step >> 31) for step in position)]
        body += _message(2, _message(2, _packed(tags)) + _number(3, 1) + _message(4, _packed(move_to)))
    body += b"".join(_message(3, key.encode()) for key in keys) + b"".join(_message(4, v) for v in values)
    return _number(15, 2) + _message(1, name.encode()) + body + _number(5, EXTENT)


def _value(value):
    if isinstance(value, str):
        return _message(1, value.encode())
    return _number(7 if isinstance(value, bool) else 4, value)


def _message(field, payload):
    return _packed([field << 3 | 2, len(payload)]) + payload


def _number(field, value):
    return _packed([field << 3, value])


def _packed(numbers):
    out = bytearray()
    for number in numbers:
        *low, last = ((number >> shift) & 127 for shift in range(0, max(number.bit_length(), 1), 7))
        out += bytes([*(part | 128 for part in low), last])
    return bytes(out)

"""Strips the fine detail from a progressive JPEG, so that a reduced decode is faster.

At an eighth of the size, each block becomes its mean. The decoder still unpacks every scan, though
most hold only detail that it then throws away. Leaving those out halves its time.
"""

import re

# Inside a scan, 0xFF is followed only by a stuffed zero or a restart marker. More 0xFF is padding.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START_OF_IMAGE, _START_OF_SCAN, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"


def coarse_scans(jpeg: bytes) -> bytes:
    """The file without its fine scans.

    A truncated file is returned as it is, for Pillow to refuse.
    """
    kept, marker = [_START_OF_IMAGE], _MARKER.search(jpeg, len(_START_OF_IMAGE))
    while marker and marker[0] != _END_OF_IMAGE:
        header_end = marker.end() + int.from_bytes(jpeg[marker.end() : marker.end() + 2])
        if not (following := _MARKER.search(jpeg, header_end)):
            break
        if marker[0] != _START_OF_SCAN or _is_coarse(*jpeg[header_end - 3 : header_end]):
            kept.append(jpeg[marker.start() : following.start()])
        marker = following
    return b"".join([*kept, _END_OF_IMAGE]) if marker and marker[0] == _END_OF_IMAGE else jpeg


def _is_coarse(first_coefficient: int, _last: int, bit_positions: int) -> bool:
    """Keeps the block means and the first detail.

    Without any detail, libjpeg-turbo blurs the means.
    """
    refines = bit_positions >> 4
    return first_coefficient == 0 or (first_coefficient == 1 and not refines)

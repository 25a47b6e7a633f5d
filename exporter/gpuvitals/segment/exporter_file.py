"""The exporter's file in the segment folder: its lock, and the readings for `gpuvitals.gpus()`.

The file is named `exporter-<random>.lock`, and the exporter holds its write lock while it runs. It
contains "gpuvread", three little-endian 32-bit integers (the version, which is 1, and the length
and the CRC-32 of the payload), and the payload. That is the JSON of
`sources/pipelines/gpu_payload.py`.

A reader believes the file only if root, the folder's owner or the reader's own user made it. The
file stays after the exporter stops, to show that the segments have been counted.
"""

import os
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuvitals.segment import files

PREFIX = "exporter-"
SUFFIX = ".lock"
MAX_BYTES = 1 << 20

_MAGIC = b"gpuvread"
_VERSION = 1
_HEADER = struct.Struct("<8sIII")


class ExporterFile(NamedTuple):
    name: str
    running: bool
    trusted: bool
    """Made by root, by the folder's owner or by our own user. Anyone can make a file there."""


def is_exporter_file(name: str) -> bool:
    return name.startswith(PREFIX) and name.endswith(SUFFIX)


def find_all(folder: str, names: Iterable[str]) -> Iterator[ExporterFile]:
    for name in filter(is_exporter_file, names):
        try:
            descriptor = files.open_existing(os.path.join(folder, name))
        except OSError as error:
            files.raise_if_not_ours(error)
            continue
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                continue
            trusted = status.st_uid in (0, os.geteuid(), os.stat(folder).st_uid)
            found = ExporterFile(name, files.has_writer(descriptor), trusted)
        finally:
            os.close(descriptor)
        yield found


def frame(payload: bytes) -> bytes:
    return _HEADER.pack(_MAGIC, _VERSION, len(payload), zlib.crc32(payload)) + payload


def read_payload(descriptor: int) -> bytes | None:
    """The payload, or None if there is none yet, it is half written, or it has another version."""
    data = os.pread(descriptor, 8192, 0)
    if len(data) < _HEADER.size:
        return None
    magic, version, size, checksum = _HEADER.unpack_from(data)
    if (magic, version) != (_MAGIC, _VERSION) or size > MAX_BYTES:
        return None
    if len(data) < _HEADER.size + size:
        data = os.pread(descriptor, _HEADER.size + size, 0)
    payload = data[_HEADER.size : _HEADER.size + size]
    return payload if zlib.crc32(payload) == checksum else None

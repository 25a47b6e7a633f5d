"""Gzip that compresses only the parts of a response that have changed."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"


@dataclass(slots=True)
class Chunk:
    parts: Sequence[bytes]
    deflated: bytes | None = None


def plain(chunks: Sequence[Chunk]) -> list[bytes]:
    return [part for chunk in chunks for part in chunk.parts]


def gzipped(chunks: Sequence[Chunk]) -> list[bytes]:
    """One gzip stream. After a full flush no block refers back, so blocks can be kept and mixed."""
    # A line resembles the last few, so a small window is enough, and it is cleared at each flush.
    compressor = zlib.compressobj(1, wbits=-12, memLevel=5)
    parts, checksum, size = [_GZIP_HEADER], 0, 0
    for chunk in chunks:
        if chunk.deflated is None:
            blocks = [*map(compressor.compress, chunk.parts), compressor.flush(zlib.Z_FULL_FLUSH)]
            chunk.deflated = b"".join(blocks)
        parts.append(chunk.deflated)
        for part in chunk.parts:
            checksum = zlib.crc32(part, checksum)
            size += len(part)
    parts += compressor.flush(), struct.pack("<II", checksum, size % 2**32)
    return parts

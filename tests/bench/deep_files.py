"""Files of more than 8 bits a channel, most of which Pillow cannot write.

Each entry makes a file's bytes from an array of brightness, in which 0 is black and 1 is white.
"""

import io
import struct
import zlib

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag


def tiff(values, dtype, *, bits=None, **tags):
    """`bits` packs the samples into that many bits each. The keywords are TIFF tags."""
    dtype = np.dtype(dtype)
    data = values.astype(dtype).tobytes()
    if bits:
        each_bit = values.astype(int)[..., None] >> np.arange(bits)[::-1] & 1
        data = np.packbits(each_bit.reshape(len(values), -1), axis=1).tobytes()
    if tags.get("Compression") == 8:
        data = zlib.compress(data)
    header = b"MM\0*\0\0\0\x08" if dtype.byteorder == ">" else b"II*\0\x08\0\0\0"
    directory, channels = TiffImagePlugin.ImageFileDirectory_v2(header), np.size(values[0, 0])
    usual = {
        "ImageWidth": values.shape[1],
        "ImageLength": values.shape[0],
        "BitsPerSample": (bits or 8 * dtype.itemsize,) * channels,
        "SampleFormat": ("uif".index(dtype.kind) + 1,) * channels,
        "SamplesPerPixel": channels,
        "PhotometricInterpretation": 2 if channels == 3 else 1,
        "StripOffsets": 0,  # Pillow counts it from the end of the directory.
        "StripByteCounts": len(data),
    }
    for name, value in (usual | tags).items():
        directory[Tag[name].value] = value
    return header + directory.tobytes(len(header)) + data


def png(values):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBB3x", values.shape[1], len(values), 16, 2 * (values.ndim == 3))
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def pgm(values, maxval):
    return b"P5 %d %d %d\n" % (*values.shape[::-1], maxval) + values.astype(">u2").tobytes()


def pfm(values):
    Image.fromarray(values.astype("f4")).save(file := io.BytesIO(), "PPM")
    return file.getvalue()


def color(grey):
    return np.dstack([grey] * 3)


def with_one(value, grey):
    changed = grey.copy()
    changed[3, 3] = value
    return changed


READABLE = {
    "16-bit.png": lambda grey: png(grey * 65535),
    "16-bit.tif": lambda grey: tiff(grey * 65535, "<u2"),
    "16-bit-big-endian.tif": lambda grey: tiff(grey * 65535, ">u2"),
    "16-bit-inverted.tif": lambda grey: tiff(
        (1 - grey) * 65535, "<u2", PhotometricInterpretation=0
    ),
    "12-bit.tif": lambda grey: tiff(grey * 4095, "<u2", bits=12),
    "12-bit-big-endian.tif": lambda grey: tiff(grey * 4095, ">u2", bits=12),
    "12-bit-compressed.tif": lambda grey: tiff(grey * 4095, ">u2", bits=12, Compression=8),
    "10-of-16-stated.tif": lambda grey: tiff(grey * 1023, ">u2", MaxSampleValue=1023),
    "12-of-16-stated.tif": lambda grey: tiff(grey * 4095, "<u2", MaxSampleValue=4095),
    "signed-stated.tif": lambda grey: tiff(grey * 16383, "<i2", SMaxSampleValue=16383),
    "32-bit-stated.tif": lambda grey: tiff(grey * 65535, "<u4", MaxSampleValue=65535),
    "maxval-4095.pgm": lambda grey: pgm(grey * 4095, 4095),
    "maxval-65535.pgm": lambda grey: pgm(grey * 65535, 65535),
    "float.tif": lambda grey: tiff(grey, "<f4"),
    "float.pfm": pfm,
    "float-big-endian.tif": lambda grey: tiff(grey, ">f4"),
    "float-stated.tif": lambda grey: tiff(grey * 255, "<f4", SMaxSampleValue=255.0),
    "float-with-idle-tag.tif": lambda grey: tiff(grey, "<f4", MaxSampleValue=255),
}

# With a part of the reason for each.
SKIPPED = {
    "float-255.tif": (lambda grey: tiff(grey * 255, "<f4"), "from 0 to 255, outside 0 to 1"),
    "hdr.tif": (lambda grey: tiff(grey * 40, "<f4", SMaxSampleValue=40.0), "from 0 to 40, outside"),
    "negative.tif": (lambda grey: tiff(grey * 2 - 1, "<f4"), "from -1 to 1, outside 0 to 1"),
    "nan.tif": (lambda grey: tiff(with_one(np.nan, grey), "<f4"), "NaN or infinite"),
    "infinite.tif": (lambda grey: tiff(with_one(np.inf, grey), "<f4"), "NaN or infinite"),
    "10-of-16.pgm": (lambda grey: pgm(grey * 1023, 65535), "only 10 of its 16 bits"),
    "12-of-16.tif": (lambda grey: tiff(grey * 4095, ">u2"), "only 12 of its 16 bits"),
    "12-of-16-idle-tag.tif": (
        lambda grey: tiff(grey * 4095, "<u2", MaxSampleValue=65535),
        "only 12 of its 16 bits",
    ),
    "14-of-16.png": (lambda grey: png(grey * 16383), "only 14 of its 16 bits"),
    "8-of-16-color.tif": (lambda grey: tiff(color(grey) * 255, "<u2"), "only 8 of its 16 bits"),
    "12-of-16-color.png": (lambda grey: png(color(grey) * 4095), "only 12 of its 16 bits"),
    "signed.tif": (lambda grey: tiff(grey * 900, "<i2"), "does not say which value is white"),
    "32-bit.tif": (lambda grey: tiff(grey * 4e9, "<u4"), "does not say which value is white"),
    "signed-8.tif": (lambda grey: tiff(grey * 200 - 100, "i1"), "8-bit signed samples"),
    "14-bit.tif": (lambda grey: tiff(grey * 16383, "<u2", bits=14), "14-bit unsigned samples"),
    "float-color.tif": (lambda grey: tiff(color(grey), "<f4"), "3-channel TIFF of 32-bit floating"),
    "float-swapped.tif": (lambda grey: tiff(grey, ">f4", Compression=8), "big-endian and compr"),
    "planes.tif": (
        lambda grey: tiff(color(grey) * 65535, "<u2", PlanarConfiguration=2),
        "in separate planes",
    ),
    "dng.tif": (lambda grey: tiff(grey * 255, "u1", DNGVersion=b"\1\4\0\0"), "raw files"),
}

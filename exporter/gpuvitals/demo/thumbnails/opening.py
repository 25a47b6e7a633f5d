"""Opens a photograph's file, or says why its header rules it out.

These TIFFs are refused because Pillow cannot read them, or reads them wrongly: colour with
floating-point, signed or 12-bit samples; packed 10- and 14-bit; 16- and 64-bit floating-point;
8-bit signed; uncompressed 16-bit colour in separate planes; and signed or floating-point files that
are both big-endian and compressed.
"""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
MAX_PIXELS = 250_000_000
"""Above the 200 megapixels of the largest phone cameras. Decoded, it takes 1 GB."""
HEIC_REASON = "Pillow cannot read HEIC; export it as JPEG"
RAW_REASON = "Pillow cannot read a camera's raw files; export it as JPEG"
_HEIC_START = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|mif1.*heic)", re.DOTALL)
_NUMBER_KINDS = {1: "unsigned", 2: "signed", 3: "floating-point"}

# Pillow's own check stays on, since the GIF and WebP readers allocate before `open` returns.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# Its warnings are about that limit, which we report, or about damaged metadata, which it skips.
warnings.filterwarnings("ignore", module=r"PIL\.")
# 12-bit samples are packed alike in both byte orders, but Pillow lists only the little-endian one.
TiffImagePlugin.OPEN_INFO.setdefault((b"MM", 1, (1,), 1, (12,), ()), ("I;16", "I;12"))


class UnusableImageError(Exception):
    """The file may be sound, but we cannot make a true thumbnail of it. The message says why."""


@contextmanager
def open_photograph(file: Path | io.BytesIO) -> Iterator[Image.Image]:
    """The image with its header read, and its pixels not yet decoded."""
    Image.init()
    try:
        image = Image.open(file, formats=[name for name in FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError as error:
        # Pillow raises this from twice the limit on, and gives the size only in its message.
        raise _too_large(int(re.findall(r"\d+", str(error))[0])) from None
    except UnidentifiedImageError:
        with file.open("rb") if isinstance(file, Path) else file as stream:
            if reason := _why_unidentified(stream):
                raise UnusableImageError(reason) from None
        raise
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(image.width * image.height)
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            _check_tiff(image.tag_v2)
        yield image


def _too_large(pixels: int) -> UnusableImageError:
    return UnusableImageError(
        f"it has {math.ceil(pixels / 1e6):,} megapixels, and the limit is {MAX_PIXELS // 10**6}"
    )


def _check_tiff(tags: TiffImagePlugin.ImageFileDirectory_v2) -> None:
    """Refuses what Pillow would open, and then decode as another picture."""
    if ExifTags.Base.DNGVersion in tags:  # Its first image is a small preview.
        raise UnusableImageError(RAW_REASON)
    bits = tags.get(ExifTags.Base.BitsPerSample, (1,))
    unsigned = tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 1
    compressed = tags.get(ExifTags.Base.Compression, 1) != 1
    planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(bits) > 1
    if bits[0] == 8 and not unsigned:
        raise UnusableImageError(_unreadable_tiff(tags))
    if bits[0] > 8 and planar and not compressed:
        raise UnusableImageError(_unreadable_tiff(tags, " in separate planes"))
    if not unsigned and compressed and tags.prefix == b"MM":
        raise UnusableImageError(_unreadable_tiff(tags, ", big-endian and compressed"))


def _why_unidentified(stream: IO[bytes]) -> str | None:
    """A reason for files that are images, though Pillow does not take them for any."""
    stream.seek(0)
    start = stream.read(32)
    if _HEIC_START.match(start):
        return HEIC_REASON
    if start.startswith(b"\xff\xd8\xff"):
        return "a JPEG whose header is damaged, or which has more than 8 bits a channel"
    with suppress(Exception):  # Most files that come this far have no TIFF header to parse.
        tags = TiffImagePlugin.ImageFileDirectory_v2(start[: 16 if start[2] == 43 else 8])
        stream.seek(tags.next)
        tags.load(stream)
        return RAW_REASON if ExifTags.Base.DNGVersion in tags else _unreadable_tiff(tags)
    return None


def _unreadable_tiff(tags: TiffImagePlugin.ImageFileDirectory_v2, layout: str = "") -> str:
    channels = tags.get(ExifTags.Base.SamplesPerPixel, 1)
    bits = tags[ExifTags.Base.BitsPerSample][0]
    kind = _NUMBER_KINDS.get(tags.get(ExifTags.Base.SampleFormat, (1,))[0], "complex or untyped")
    return (
        f"Pillow cannot read this {channels}-channel TIFF of {bits}-bit {kind} samples{layout}; "
        "export it as 8-bit RGB or grey"
    )

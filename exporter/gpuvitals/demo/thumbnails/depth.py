"""Decodes to 8 bits a channel. A deeper file is refused unless we know which value is white.

Values are scaled in proportion from black to white, with no gamma curve or tone mapping. White is:

- 65,535 in a 16-bit TIFF, PNG or PPM. The file is refused if no value reaches 16,384, unless it is
  grey and all black, since it may hold 8- to 14-bit data.
- The header's `maxval` in any other PPM or PGM.
- 4,095 in a grey 12-bit TIFF.
- 1 in a grey floating-point TIFF or PFM. The file is refused if a value is NaN or infinite.
- Only what a tag states, in a grey TIFF of signed or 32-bit integers.

A grey TIFF can state its white in `MaxSampleValue` or `SMaxSampleValue`, which then replaces these
rules. The tag counts if it is the top of a smaller bit depth and no value exceeds it.
Floating-point values within 0 to 1 keep 1 as white. A grey file is refused if its values pass black
or white by more than a tenth of the range.
"""

import math
from collections.abc import Mapping
from typing import Any, cast

from PIL import ExifTags, Image

from gpuvitals.demo.thumbnails.opening import UnusableImageError

_WHITE_OF_16_BITS = 65535
_SENSOR_BITS = (8, 10, 12, 14)
"""Depths that cameras and scanners store unscaled in 16 bits, often without saying so."""
_OVERSHOOT = 0.1
"""The share of the range by which a sharpening or resizing filter may pass black or white."""
_ADVICE = "export it with 8 bits a channel"


def load_as_8_bits(image: Image.Image) -> Image.Image:
    """The image must not be loaded yet, since loading drops what tells its depth."""
    tags: Mapping[int, Any] = getattr(image, "tag_v2", {})
    has_16_bits = _has_16_bits(image, tags)
    image.load()
    if image.mode.startswith(("I", "F")):
        return _scaled_grey(image, tags, has_16_bits)
    if has_16_bits and image.mode in ("RGB", "RGBA"):
        # Pillow has kept only the high byte of each sample, so there is too little left to scale.
        ranges = cast("tuple[tuple[int, int], ...]", image.getextrema())
        _check_fills_16_bits(max(high for _, high in ranges[:3]) * 256 + 255)
    return image


def _has_16_bits(image: Image.Image, tags: Mapping[int, Any]) -> bool:
    """Whether the file stores unsigned samples whose range it gives as 0 to 65,535."""
    if image.format == "TIFF":
        bits = tags.get(ExifTags.Base.BitsPerSample, (1,))[0]
        return bool(bits == 16 and tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 1)
    if image.format not in ("PNG", "PPM"):
        return False
    # The decoder's argument is a raw mode, or for PPM a raw mode and the header's maxval.
    return any(
        str(argument).endswith(";16B") or argument[-1] == _WHITE_OF_16_BITS
        for *_, argument in getattr(image, "tile", ())
    )


def _scaled_grey(image: Image.Image, tags: Mapping[int, Any], has_16_bits: bool) -> Image.Image:
    values = image if image.mode == "F" else image.convert("I")
    # The extremes can miss a NaN, but the mean cannot.
    if image.mode == "F" and not math.isfinite(
        cast(float, values.reduce(values.size).getpixel((0, 0)))
    ):
        raise UnusableImageError(f"some of its values are NaN or infinite; {_ADVICE}")
    low, high = cast("tuple[float, float]", values.getextrema())
    stated = _stated_white(tags, high)
    if image.mode == "F" and (high <= 1 + _OVERSHOOT or not stated):
        white = 1
    elif stated:
        white = stated
    elif has_16_bits:
        _check_fills_16_bits(high)
        white = _WHITE_OF_16_BITS
    elif image.format == "PPM":  # Pillow has scaled it by its maxval.
        white = _WHITE_OF_16_BITS
    elif tags.get(ExifTags.Base.BitsPerSample) == (12,):
        white = 4095
    else:
        raise UnusableImageError(
            f"its samples are signed or 32-bit integers, and it does not say which value is white; "
            f"{_ADVICE}"
        )
    if low < -_OVERSHOOT * white or high > (1 + _OVERSHOOT) * white:
        raise UnusableImageError(
            f"its values run from {low:g} to {high:g}, outside 0 to {white}, "
            f"and it does not say which are black and white; {_ADVICE}"
        )
    # Pillow turns a white-is-zero TIFF round only if it has 8 bits or fewer.
    inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    scale, offset = (-255 / white, 255.5) if inverted else (255 / white, 0.5)
    grey = values.point(lambda value: value * scale + offset).convert("L")
    if grey.info.pop("transparency", None) is not None:  # It names a 16-bit value.
        grey.putalpha(_alpha(values, image.info["transparency"]))
    return grey


def _alpha(values: Image.Image, transparent: int) -> Image.Image:
    return values.point([255 * (value != transparent) for value in range(65536)], "L")


def _stated_white(tags: Mapping[int, Any], brightest: float) -> int | None:
    """The TIFF's stated maximum, if it is the top of a bit depth.

    Any other stated maximum is only the value of the brightest pixel.
    """
    signed = tags.get(ExifTags.Base.SampleFormat) == (2,)
    # Writers fill in the container's own maximum whatever the data is, so that says nothing.
    depths = range(8, tags.get(ExifTags.Base.BitsPerSample, (0,))[0] - signed)
    for tag in (ExifTags.Base.SMaxSampleValue, ExifTags.Base.MaxSampleValue):
        stated = max(value) if isinstance(value := tags.get(tag, 0), tuple) else value
        if stated in [2**bits - 1 for bits in depths] and brightest <= stated:
            return int(stated)
    return None


def _check_fills_16_bits(brightest: float) -> None:
    for bits in _SENSOR_BITS:
        if 0 < brightest < 2**bits:
            raise UnusableImageError(
                f"its values fill only {bits} of its 16 bits, so it may be {bits}-bit data "
                f"or a very dark picture; {_ADVICE}"
            )

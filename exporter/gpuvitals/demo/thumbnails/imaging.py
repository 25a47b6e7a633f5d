"""What each stage does to one photograph.

A thumbnail is a JPEG, and is never larger than the photograph. EXIF rotation is applied, and a file
with several pictures gives its first. CMYK becomes RGB, through its profile if it has one, and Lab
becomes sRGB. Other colour profiles are kept. What is transparent turns white, and grey stays grey.
"""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from gpuvitals.demo.thumbnails.depth import load_as_8_bits
from gpuvitals.demo.thumbnails.opening import open_photograph
from gpuvitals.demo.thumbnails.progressive import coarse_scans

JPEG_QUALITY = 90
# The decoder shrinks by averaging blocks, which is coarser than the filter. So it stops at no less
# than this many times the thumbnail's size, and the filter does the rest.
_REDUCED_MARGIN = 1.5
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Picture:
    """Pixels on their way through the stages, with what the file said about them."""

    image: Image.Image
    box: tuple[float, float]
    """Width and height that the photograph covers: a reduced decode rounds the image's size up."""
    target: tuple[int, int]
    upright: Image.Transpose | None
    color_profile: bytes | None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to make a thumbnail. The defaults are the exact way."""

    size: int = 256
    """The longer side, in pixels."""
    filter: Image.Resampling = Image.Resampling.LANCZOS
    reduced: bool = False
    """Let the JPEG decoder shrink by up to 8 as it decodes."""
    tiles: int = 1
    """Resize this many strips at once, on threads."""

    def decode(self, file: Path | io.BytesIO) -> Picture:
        with open_photograph(file) as image:
            full_width = image.width
            scale = min(1.0, self.size / max(image.size))
            width, height = (max(1, round(side * scale)) for side in image.size)
            wanted = round(width * _REDUCED_MARGIN), round(height * _REDUCED_MARGIN)
            draft = image.draft(None, wanted) if self.reduced else None
            if draft and isinstance(file, Path) and _has_scans_to_spare(image, full_width):
                return self.decode(io.BytesIO(coarse_scans(file.read_bytes())))
            # Pillow is lazy: without this, the resize would be charged with the decoding.
            pixels = _filterable(load_as_8_bits(image))
            return Picture(
                image=pixels,
                box=draft[1][2:] if draft else image.size,
                target=(width, height),
                upright=_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1)),
                # Lab has just become sRGB, which its profile does not describe.
                color_profile=None if image.mode == "LAB" else image.info.get("icc_profile"),
            )

    def resize(self, picture: Picture) -> Picture:
        """Shrink first: turning and converting then cost a small fraction of what they would."""
        height = picture.target[1]
        if (tiles := min(self.tiles, height)) == 1:
            small = self._strip(picture, (0, height))
        else:
            small = Image.new(picture.image.mode, picture.target)
            strips = list(pairwise(height * tile // tiles for tile in range(tiles + 1)))
            # This thread takes a strip too. If it slept, its stage would seem to wait for I/O.
            with ThreadPoolExecutor(tiles - 1) as pool:
                others = pool.map(lambda rows: self._strip(picture, rows), strips[1:])
                done = [self._strip(picture, strips[0]), *others]
                for (top, _), strip in zip(strips, done, strict=True):
                    small.paste(strip, (0, top))
        if picture.upright is not None:
            small = small.transpose(picture.upright)
        if small.mode == "CMYK":
            small = _from_cmyk(small, picture.color_profile)
            picture = replace(picture, color_profile=None)
        elif small.mode in ("RGBA", "LA"):
            small = _on_white(small)
        return replace(picture, image=small, box=small.size, target=small.size, upright=None)

    def compress(self, picture: Picture) -> bytes:
        output = io.BytesIO()
        picture.image.save(output, "JPEG", quality=JPEG_QUALITY, icc_profile=picture.color_profile)
        return output.getvalue()

    def _strip(self, picture: Picture, rows: tuple[int, int]) -> Image.Image:
        """These rows of the thumbnail. The filter reads past the box, so strips leave no seam."""
        (box_width, box_height), (width, height) = picture.box, picture.target
        top, bottom = rows
        box = 0, box_height * top / height, box_width, box_height * bottom / height
        return picture.image.resize((width, bottom - top), self.filter, box)


def explain(error: Exception) -> str:
    """Why a photograph failed, without its path."""
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a known format"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _has_scans_to_spare(drafted: Image.Image, full_width: int) -> bool:
    return bool(drafted.info.get("progressive")) and drafted.width == -(-full_width // 8)


def _filterable(image: Image.Image) -> Image.Image:
    """The image in a mode that the filters take, which has no palette."""
    if image.has_transparency_data:
        mode = "LA" if image.mode in ("1", "L", "LA", "La") else "RGBA"
    else:
        mode = {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    return image if image.mode == mode else image.convert(mode)


def _on_white(image: Image.Image) -> Image.Image:
    background = Image.new(image.mode.removesuffix("A"), image.size, "white")
    background.paste(image, mask=image.getchannel("A"))
    return background


def _from_cmyk(image: Image.Image, color_profile: bytes | None) -> Image.Image:
    if color_profile:
        try:
            inks, screen = io.BytesIO(color_profile), ImageCms.createProfile("sRGB")
            if converted := ImageCms.profileToProfile(image, inks, screen, outputMode="RGB"):
                return converted
        except ImageCms.PyCMSError:
            pass  # With a broken profile, fall back to a less accurate conversion.
    return image.convert("RGB")

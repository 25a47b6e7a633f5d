"""Finds the user's photographs, or paints some."""

import os
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageChops, ImageDraw, ImageOps

from gpuvitals.demo.thumbnails.opening import FORMATS, HEIC_REASON, RAW_REASON
from gpuvitals.settings import SetupError

_Color = tuple[int, ...]
_RAW_EXTENSIONS = ".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"
_REASON_BY_EXTENSION = {
    **dict.fromkeys((".heic", ".heif", ".hif"), HEIC_REASON),
    **dict.fromkeys(_RAW_EXTENSIONS, RAW_REASON),
    ".avif": "this Pillow cannot read AVIF; install version 11.3 or later",
    ".jxl": "Pillow cannot read JPEG XL; export it as JPEG",
}


class Contents(NamedTuple):
    images: list[Path]
    unsupported: dict[str, str]
    """The reason, by the path of the first photograph of each format that we cannot read."""


def find(folder: Path) -> list[Path]:
    return search(folder).images


def search(folder: Path) -> Contents:
    """Every image under the folder, by its extension in any case.

    Hidden files and files that are not images are passed over. Formats that Pillow cannot read take
    no place among the images.
    """
    extensions = {ext for ext, name in Image.registered_extensions().items() if name in FORMATS}
    images, by_reason = [], defaultdict(list)
    for path in _files(folder):
        if (extension := path.suffix.lower()) in extensions:
            images.append(path)
        elif extension in _REASON_BY_EXTENSION:
            by_reason[_REASON_BY_EXTENSION[extension]].append(path)
    # A phone's folder may hold thousands of one format, which deserve one line between them.
    unsupported = {
        str(first): f"{reason} ({len(others):,} more like it)" if others else reason
        for reason, (first, *others) in by_reason.items()
    }
    if not images:
        causes = "; ".join(f"{path}: {reason}" for path, reason in unsupported.items())
        if causes:
            raise SetupError(f"no readable images in {folder}; {causes}")
        raise SetupError(f"no images in {folder}: the formats are {', '.join(FORMATS)}")
    return Contents(images, unsupported)


def _files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise SetupError(f"cannot read the image folder {folder}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(os.path.isfile, found))


def paint(folder: Path, count: int, size: tuple[int, int]) -> Iterator[Path]:
    """JPEGs of invented landscapes, the same on every run."""
    for seed in range(count):
        path = folder / f"landscape-{seed}.jpg"
        _landscape(random.Random(seed), size).save(path, quality=90)
        yield path


def _landscape(rng: random.Random, size: tuple[int, int]) -> Image.Image:
    """Ridges under a sky, with grain at several scales to compress as a photograph does."""
    width, height = size

    def color(low: int, high: int) -> _Color:
        return tuple(rng.randint(low, high) for _ in "RGB")

    sky = ImageOps.colorize(Image.linear_gradient("L"), color(60, 160), color(190, 240))
    image = sky.resize(size, Image.Resampling.BILINEAR)
    canvas = ImageDraw.Draw(image)
    for ridge in range(5):
        level, outline = height * (0.35 + 0.13 * ridge), [(0.0, float(height))]
        for step in range(201):
            level += rng.gauss(0, height / 150)
            outline.append((width * step / 200, level))
        canvas.polygon([*outline, size], fill=color(130 - 25 * ridge, 170 - 25 * ridge))
    for coarseness, strength in ((32, 24), (6, 20), (1, 12)):
        cells = -(-width // coarseness), -(-height // coarseness)
        grain = Image.frombytes("L", cells, rng.randbytes(cells[0] * cells[1]))
        grain = grain.point([value * strength // 255 for value in range(256)])
        grain = grain.resize(size, Image.Resampling.BILINEAR).convert("RGB")
        image = ImageChops.add(image, grain, offset=-strength // 2)
    return image

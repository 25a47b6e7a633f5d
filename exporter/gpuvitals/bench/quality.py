"""How far a recipe's thumbnails are from the exact resize, before either is compressed."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageChops, ImageStat

from gpuvitals.demo.thumbnails.imaging import Recipe


def psnr(image: Image.Image, exact: Image.Image) -> float:
    """Peak signal-to-noise ratio in decibels: higher is closer, and identical is infinite."""
    errors = ImageStat.Stat(ImageChops.difference(image, exact)).rms
    mean_square = sum(error**2 for error in errors) / len(errors)
    return 10 * math.log10(255**2 / mean_square) if mean_square else math.inf


class Comparison(NamedTuple):
    pixels: float
    """The number of pixels in the photograph."""
    psnr_db: dict[Recipe, float]


def compare(path: Path, exact: Recipe, recipes: Iterable[Recipe]) -> Comparison:
    """Raises whatever Pillow does if the photograph is unreadable."""
    whole = exact.decode(path)
    thumbnails = {
        recipe: recipe.resize(recipe.decode(path) if recipe.reduced else whole).image
        for recipe in {exact, *recipes}
    }
    return Comparison(
        math.prod(whole.box),
        {recipe: psnr(image, thumbnails[exact]) for recipe, image in thumbnails.items()},
    )

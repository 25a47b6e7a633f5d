"""Chooses the photographs to measure with, and finds what each recipe does to their quality."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuvitals.bench import quality
from gpuvitals.demo.thumbnails.imaging import Recipe, explain
from gpuvitals.settings import SetupError


class Sample(NamedTuple):
    images: list[Path]
    unreadable: dict[str, str]
    megapixels: float
    worst_psnr_db: dict[Recipe, float]

    def sha256(self) -> str:
        """A digest of the contents only, so that a baseline stays valid if the folder is moved."""
        digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in self.images)
        return hashlib.sha256(b"".join(digests)).hexdigest()


def spread(images: Sequence[Path], count: int) -> list[Path]:
    """At most `count` images, evenly spaced, because neighbours tend to come from one camera."""
    count = min(count, len(images))
    return [images[number * len(images) // count] for number in range(count)]


def examine(
    images: Sequence[Path], exact: Recipe, recipes: Collection[Recipe], advance: Callable[[], None]
) -> Sample:
    compared, unreadable = {}, {}
    for path in images:
        try:
            compared[path] = quality.compare(path, exact, recipes)
        except Exception as error:  # Decoders raise exceptions of every type.
            unreadable[str(path)] = explain(error)
        advance()
    if not compared:
        first, reason = next(iter(unreadable.items()))
        raise SetupError(f"none of the {len(images)} sampled images can be read; {first}: {reason}")
    return Sample(
        list(compared),
        unreadable,
        sum(each.pixels for each in compared.values()) / len(compared) / 1e6,
        {recipe: min(each.psnr_db[recipe] for each in compared.values()) for recipe in recipes},
    )

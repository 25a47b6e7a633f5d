"""The ways in which the benchmark runs the reference pipeline.

Threads help because Pillow releases the GIL. Between processes, only paths and thumbnails pass.
"""

from typing import Literal, NamedTuple

REFERENCE = "synchronous"
"""The variant that the others are compared with."""


class Variant(NamedTuple):
    description: str
    runner: Literal["loop", "staged", "threads", "processes", "pinned"] = "loop"
    tiled: bool = False
    reduced: bool = False
    filter: str = "LANCZOS"


# All but the last change one thing, so that each row says what that change is worth.
VARIANTS = {
    REFERENCE: Variant("One photograph at a time, decoded in full and resized with Lanczos"),
    "staged": Variant("Threads for each stage, with bounded queues between them", "staged"),
    "threads": Variant("Each thread takes a photograph through all stages", "threads"),
    "processes": Variant("Each process takes a photograph through all stages", "processes"),
    "pinned": Variant("As processes, with each held to one core", "pinned"),
    "tiled": Variant("One photograph at a time, resized as strips on threads", tiled=True),
    "reduced": Variant(
        "The JPEG decoder shrinks by up to 8 as it decodes; other formats gain nothing",
        reduced=True,
    ),
    "bilinear": Variant("A cheaper filter in place of Lanczos", filter="BILINEAR"),
    "reduced-threads": Variant("Reduced decoding, on threads", "threads", reduced=True),
}

"""Writes photographs of several sizes into the current folder."""

import random
from pathlib import Path

from make_inputs import write_photo

USUAL = {"vga.jpg": (640, 480), "svga.jpg": (800, 600), "xga.jpg": (1024, 768)}
LARGE = {"phone.jpg": (4032, 3024), "camera.jpg": (4896, 3264)}


def choose():
    """A photograph's path, and whether it is one of the large ones. One in 20 is."""
    large = random.randrange(20) == 0
    return Path(random.choice(list(LARGE if large else USUAL))), large


if __name__ == "__main__":
    random.seed(0)
    for name, size in (USUAL | LARGE).items():
        write_photo(name, *size)

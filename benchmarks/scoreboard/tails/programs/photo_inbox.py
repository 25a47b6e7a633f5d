"""A thread pool makes previews with Pillow. It has no gpuvitals code, and so no end-to-end item.

Most photographs are under 1 megapixel, and one in 20 has 12 or 16.
"""

import io
from concurrent.futures import ThreadPoolExecutor

import make_photos
import planted
from PIL import Image


def make_preview(path, large):
    with Image.open(path) as photo:
        photo.resize((320, 240), Image.Resampling.BICUBIC).save(io.BytesIO(), "JPEG")
    planted.note(large)


with ThreadPoolExecutor(4) as pool:
    for _ in planted.arrivals(15):
        pool.submit(make_preview, *make_photos.choose())

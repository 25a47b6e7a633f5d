"""A pool makes previews. scikit-image's anti-aliased resize takes most of each task."""

import io

import options
from meter import Meter
from PIL import Image
from skimage.io import imread
from skimage.transform import resize
from skimage.util import img_as_ubyte


def shrink(pixels):
    return resize(pixels, (240, 320), anti_aliasing=True)


def make_preview(path):
    preview = Image.fromarray(img_as_ubyte(shrink(imread(path))))
    output = io.BytesIO()
    preview.save(output, "JPEG")
    return output.tell()


def main():
    meter = Meter()
    with options.executor(options.parse()) as pool:
        for _ in pool.map(make_preview, ["large.jpg"] * 3000):
            if not meter.count():
                break
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()

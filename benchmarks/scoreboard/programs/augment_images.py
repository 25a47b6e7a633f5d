"""A pool augments images. The elastic warp of albumentations takes most of each task."""

import albumentations
import cv2
import options
from meter import Meter

cv2.setNumThreads(1)
AUGMENTATIONS = albumentations.Compose(
    [
        albumentations.HorizontalFlip(),
        albumentations.ElasticTransform(alpha=40, p=1),
        albumentations.Resize(256, 256),
    ]
)


def augment(pixels):
    return AUGMENTATIONS(image=pixels)["image"]


def prepare(path):
    return augment(cv2.imread(path)).shape


def main():
    meter = Meter()
    with options.executor(options.parse()) as pool:
        for _ in pool.map(prepare, ["medium.jpg"] * 3000):
            if not meter.count():
                break
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()

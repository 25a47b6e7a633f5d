"""A loop straight over a WebDataset, with no DataLoader. Each sample waits for slow storage."""

import time

import numpy as np
import options
import webdataset
from meter import Meter


def read_annotation(sample):
    # The sleep stands in for a small file on a network mount.
    time.sleep(0.016)
    return np.asarray(sample["jpg"].resize((64, 64))), 0


def train_on(images):
    # The sleep stands in for a GPU.
    time.sleep(0.012)


def main():
    args = options.parse()
    shards = webdataset.WebDataset("shard-{0..3}.tar", resampled=True, shardshuffle=False)
    batches = shards.decode("pil").map(read_annotation).batched(8)
    if args.workers:
        batches = webdataset.WebLoader(batches, batch_size=None, num_workers=args.workers)
    meter = Meter()
    for images, _ in batches:
        train_on(images)
        if not meter.count(len(images)):
            break


if __name__ == "__main__":
    main()

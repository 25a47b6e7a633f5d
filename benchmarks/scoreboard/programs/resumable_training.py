"""A StatefulDataLoader on slow storage limits the loop. A long save follows, which is no step."""

import time

import numpy as np
import options
import torch
from meter import Meter
from PIL import Image
from torchdata.stateful_dataloader import StatefulDataLoader


def open_remote(name):
    # The sleep stands in for a network mount.
    time.sleep(0.016)
    return Image.open(name)


class Photos(torch.utils.data.Dataset):
    def __len__(self):
        return 50_000

    def __getitem__(self, index):
        return np.array(open_remote("small.jpg").resize((64, 64)))


def train_on(images):
    # The sleep stands in for a GPU.
    time.sleep(0.012)


def save_and_upload(state):
    torch.save(state, "final.pt")
    time.sleep(7)


def main():
    loader = StatefulDataLoader(Photos(), batch_size=8, num_workers=options.parse().workers)
    meter = Meter()
    for images in loader:
        train_on(images)
        if not meter.count(len(images)):
            break
    save_and_upload({"loader": loader.state_dict()})


if __name__ == "__main__":
    main()

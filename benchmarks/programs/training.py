"""Trains a network of four convolutions on batches of 32 images of 32 by 32 pixels.

One DataLoader worker crops, flips and normalises the images. Each line of input asks for an epoch
of so many steps, and the answer is the CPU time of the work in both processes.
"""

import random
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, default_collate

from benchmarks.programs.metering import Meter

BATCH = 32
meter = Meter()


class Images(Dataset):
    def __init__(self) -> None:
        self.padded = torch.randint(256, (4096, 3, 40, 40), dtype=torch.uint8)

    @meter.around
    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        top, left = random.randrange(9), random.randrange(9)
        image = self.padded[index % len(self.padded), :, top : top + 32, left : left + 32]
        if random.random() < 0.5:
            image = image.flip(2)
        return (image / 255 - 0.5) / 0.25, index % 10


def collate(samples: list[tuple[torch.Tensor, int]]) -> tuple[torch.Tensor, torch.Tensor, float]:
    return *meter.around(default_collate)(samples), meter.take()


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128), (128, 128)):
        layers += nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs)
        layers += nn.ReLU(), nn.MaxPool2d(2)
    layers += nn.Flatten(), nn.Linear(512, 10)
    # `gpuvitals run` wraps each call of a layer, so only what is inside that call is work.
    for layer in layers:
        layer.forward = meter.around(layer.forward)
    return nn.Sequential(*layers)


def main() -> None:
    torch.set_num_threads(1)  # Further threads would spin, and that would count as work.
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    order: list[int] = []
    loader = DataLoader(
        Images(), BATCH, sampler=order, num_workers=1, collate_fn=collate, persistent_workers=True
    )

    @meter.around
    def learn(scores: torch.Tensor, labels: torch.Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()

    for steps in map(int, sys.stdin):
        order[:] = random.sample(range(steps * BATCH), steps * BATCH)
        loading = 0.0
        for images, labels, seconds in loader:
            learn(model(images), labels)
            loading += seconds
        print(meter.take() + loading, flush=True)


main()

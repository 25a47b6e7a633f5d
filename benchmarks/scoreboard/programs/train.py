"""A loop that is run twice at once: one job has slow samples, and the other a slow step."""

import time

import options
import torch
from meter import Meter


class Samples(torch.utils.data.Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 50_000

    def __getitem__(self, index):
        return read_sample(self.seconds)


def read_sample(seconds):
    time.sleep(seconds)
    return torch.zeros(8)


def train_on(batch, seconds):
    time.sleep(seconds)


def main():
    args = options.parse(sample_seconds=0.03, step_seconds=0.008)
    samples = Samples(args.sample_seconds)
    meter = Meter()
    for batch in torch.utils.data.DataLoader(samples, batch_size=4, num_workers=args.workers):
        train_on(batch, args.step_seconds)
        if not meter.count(len(batch)):
            break


if __name__ == "__main__":
    main()

"""A plain PyTorch loop that saves far too often: each save holds a large frozen embedding."""

import options
import torch
from meter import Meter
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

STEPS_BETWEEN_SAVES = 10
WORDS = 200_000


def save_progress(model, optimizer):
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "latest.pt")


def main():
    embedding = nn.EmbeddingBag(WORDS, 128).requires_grad_(False)
    head = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 4))
    model = nn.Sequential(embedding, head)
    optimizer = torch.optim.SGD(head.parameters(), lr=0.01, momentum=0.9)
    texts = TensorDataset(torch.randint(WORDS, (400_000, 16)), torch.randint(4, (400_000,)))
    loader = DataLoader(texts, batch_size=32, shuffle=True, num_workers=options.parse().workers)
    meter = Meter()
    for step, (words, labels) in enumerate(loader, 1):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(words), labels).backward()
        optimizer.step()
        if step % STEPS_BETWEEN_SAVES == 0:
            save_progress(model, optimizer)
            if not meter.count(STEPS_BETWEEN_SAVES * len(labels)):
                break


if __name__ == "__main__":
    main()

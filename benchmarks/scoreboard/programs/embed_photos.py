"""Batch inference with no DataLoader. The ResNet takes far longer than the images do."""

import torch
from meter import Meter
from torchvision.io import decode_image
from torchvision.models import resnet34
from torchvision.transforms.v2 import functional


def load_batch(paths):
    images = [functional.resize(decode_image(path), [224, 224]) for path in paths]
    return torch.stack(images) / 255


@torch.no_grad()
def embed(model, batch):
    return model(batch).numpy()


def main():
    model = resnet34(num_classes=128).eval()
    meter = Meter()
    with open("embeddings.bin", "wb") as output:
        while True:
            vectors = embed(model, load_batch(["small.jpg"] * 4))
            output.write(vectors.tobytes())
            if not meter.count(len(vectors)):
                break


if __name__ == "__main__":
    main()

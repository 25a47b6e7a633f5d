"""Hugging Face's Trainer on a tiny ViT. A median filter in the dataset takes most of the time."""

import numpy as np
import options
import torch
from meter import Meter
from PIL import Image, ImageFilter
from transformers import (
    Trainer,
    TrainerCallback,
    TrainingArguments,
    ViTConfig,
    ViTForImageClassification,
)

BATCH = 4


def denoise(image):
    return image.filter(ImageFilter.MedianFilter(3))


class Scans(torch.utils.data.Dataset):
    def __len__(self):
        return 50_000

    def __getitem__(self, index):
        image = denoise(Image.open("small.jpg")).resize((32, 32))
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255
        return {"pixel_values": pixels, "labels": index % 2}


class CountSteps(TrainerCallback):
    def __init__(self):
        self.meter = Meter()

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = not self.meter.count(BATCH)


def main():
    # The other cores are for the loader.
    torch.set_num_threads(1)
    config = ViTConfig(
        image_size=32,
        patch_size=8,
        hidden_size=64,
        intermediate_size=128,
        num_attention_heads=2,
        num_hidden_layers=2,
    )
    arguments = TrainingArguments(
        "vit",
        dataloader_num_workers=options.parse().workers,
        disable_tqdm=True,
        per_device_train_batch_size=BATCH,
        report_to="none",
        save_strategy="no",
        use_cpu=True,
    )
    model = ViTForImageClassification(config)
    Trainer(model, arguments, train_dataset=Scans(), callbacks=[CountSteps()]).train()


if __name__ == "__main__":
    main()

"""Lightning, where most of an epoch is not training.

With `--slow validation` that is a validation loader on slow storage, and with `--slow checkpoint`
the upload of each epoch's checkpoint. Sleeps stand in for the storage and for a GPU.
"""

import time

import lightning
import options
import torch
from meter import Meter
from torch.utils.data import DataLoader, Dataset

TRAINING_SAMPLES = 128


class CachedSamples(Dataset):
    def __init__(self, length):
        self.rows = torch.randn(length, 32)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def read_archived(row):
    time.sleep(0.022)
    return row


class ArchivedSamples(CachedSamples):
    def __getitem__(self, index):
        return read_archived(self.rows[index])


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(32, 8), torch.nn.Linear(8, 32))

    def training_step(self, batch):
        time.sleep(0.035)
        return torch.nn.functional.mse_loss(self.layers(batch), batch)

    def validation_step(self, batch):
        time.sleep(0.004)
        return torch.nn.functional.mse_loss(self.layers(batch), batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def upload(path):
    time.sleep(1.3)


class UploadCheckpoint(lightning.Callback):
    def on_train_epoch_end(self, trainer, module):
        trainer.save_checkpoint("epoch.ckpt")
        upload("epoch.ckpt")


class CountEpochs(lightning.Callback):
    def __init__(self):
        self.meter = Meter(warm_up=0)

    def on_train_epoch_end(self, trainer, module):
        trainer.should_stop = not self.meter.count(TRAINING_SAMPLES)


def loader_of(samples, workers):
    return DataLoader(samples, batch_size=8, num_workers=workers, persistent_workers=workers > 0)


def main():
    args = options.parse(validation_workers=0, slow="validation")
    validation = ArchivedSamples(64) if args.slow == "validation" else CachedSamples(32)
    uploads = [UploadCheckpoint()] if args.slow == "checkpoint" else []
    trainer = lightning.Trainer(
        accelerator="cpu",
        callbacks=[*uploads, CountEpochs()],
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
        logger=False,
        max_epochs=1000,
    )
    trainer.fit(
        Autoencoder(),
        loader_of(CachedSamples(TRAINING_SAMPLES), args.workers),
        loader_of(validation, args.validation_workers),
    )


if __name__ == "__main__":
    main()

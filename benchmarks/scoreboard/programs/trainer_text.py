"""Hugging Face's Trainer on a small BERT. The text is already tokens, so the step is the limit."""

import options
import torch
from meter import Meter
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

BATCH = 8


class CountSteps(TrainerCallback):
    def __init__(self):
        self.meter = Meter()

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = not self.meter.count(BATCH)


def fine_tune(model, reviews, workers):
    arguments = TrainingArguments(
        "bert",
        dataloader_num_workers=workers,
        disable_tqdm=True,
        per_device_train_batch_size=BATCH,
        report_to="none",
        save_strategy="no",
        use_cpu=True,
    )
    Trainer(model, arguments, train_dataset=reviews, callbacks=[CountSteps()]).train()


def main():
    config = BertConfig(
        vocab_size=2000,
        hidden_size=256,
        intermediate_size=1024,
        num_attention_heads=4,
        num_hidden_layers=3,
    )
    tokens = torch.randint(config.vocab_size, (8000, 64))
    reviews = [{"input_ids": row, "labels": number % 2} for number, row in enumerate(tokens)]
    fine_tune(BertForSequenceClassification(config), reviews, options.parse().workers)


if __name__ == "__main__":
    main()

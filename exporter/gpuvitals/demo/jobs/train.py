"""A training job of four ranks, on simulated GPUs. Its loaders and steps only take their time."""

import multiprocessing
import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Barrier

import gpuvitals
from gpuvitals.demo.jobs.pools import PoolReader
from gpuvitals.demo.node import TRAINING, TRAINING_GPUS, uuid_of
from gpuvitals.demo.script import Script
from gpuvitals.demo.workspace import end_with_parent


def batches(script: Script) -> Iterator[None]:
    while True:
        time.sleep(script.node().training.load_seconds * random.lognormvariate(0, 0.1))
        yield


def backward(seconds: float, barrier: Barrier) -> None:
    """As on CUDA, the wait for its own GPU and that for the other ranks are one call."""
    time.sleep(seconds)
    barrier.wait()


def log_metrics() -> None:
    threading.Event().wait()


def train(script: Script, rank: int, barrier: Barrier) -> None:
    index = TRAINING_GPUS[rank]
    os.environ.update(
        SLURM_JOB_ID=str(TRAINING.slurm_job),
        SLURM_PROCID=str(rank),
        SLURM_NTASKS=str(barrier.parties),
    )
    gpuvitals.watch_allocator(PoolReader([index], lambda: script.node().training.pool))
    pipe = gpuvitals.Pipeline("training")
    pipe.stage("step", gpu=uuid_of(index))
    for step, _ in enumerate(pipe.iterate("dataloader", batches(script))):
        training = script.node().training
        if training.hung_gpu == index and step > 2:
            log_metrics()
        backward(training.step_seconds * random.lognormvariate(0, 0.03), barrier)


def main() -> None:
    script = Script.loads(sys.argv[1])
    barrier = multiprocessing.get_context("fork").Barrier(len(TRAINING_GPUS))
    rank = next((rank for rank in range(1, barrier.parties) if os.fork() == 0), 0)
    end_with_parent()
    train(script, rank, barrier)


if __name__ == "__main__":
    main()

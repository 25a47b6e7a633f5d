"""`torchrun ... planted.py FAULT [--spin]`: a DDP job that is healthy, and then has one fault.

The last rank has it, except that a pause is rank 0's. With `--spin`, ranks wait as they do on CUDA.
It prints PLANTED when the fault begins, and then how many times slower the steps have become.
"""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import cuda_like
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

HEALTHY_STEPS = 60
KERNEL_SECONDS = 0.04
EXTRA_SECONDS = 0.12
BATCH = 4

fault, spin = sys.argv[1], "--spin" in sys.argv
dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
odd = rank == (0 if fault in ("checkpoint", "validation", "compile") else size - 1)
network = torch.nn.Linear(64, 8)
model = torch.nn.parallel.DistributedDataParallel(network)
metrics_lock = threading.Lock()


class Samples(Dataset):
    def __len__(self):
        return 10**5

    def __getitem__(self, index):
        while odd and fault == "first-epoch" and index == BATCH:
            Path(__file__).read_bytes()
            time.sleep(0.01)
        slow = odd and fault == "loader" and index >= HEALTHY_STEPS * BATCH
        time.sleep((KERNEL_SECONDS + EXTRA_SECONDS) / BATCH if slow else 0.001)
        return torch.zeros(64)


def set_gpu(*lines):
    if state := os.environ.get("SIMULATED_GPU_STATE"):
        with open(state, "a") as file:
            file.write("".join(f"gpu.{rank}.{line}\n" for line in lines))


def set_port(state):
    folder = Path(os.environ["GPUVITALS_PATH_SYSFS"], "class/infiniband/mlx5_0/ports/1")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rate").write_text("400 Gb/sec (4X NDR)\n")
    (folder / "state").write_text(f"{state}\n")


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def augment():
    time.sleep(EXTRA_SECONDS)


def log_metrics():
    if fault == "collectives":
        dist.barrier()
    with metrics_lock:
        metrics_lock.acquire()


def read_manifest():
    os.read(os.pipe()[0], 1)


def save_checkpoint():
    while True:
        with open(os.devnull, "wb") as file:
            file.write(bytes(2**20))
        time.sleep(0.5)


def validate():
    with torch.no_grad():
        for batch in DataLoader(Samples(), batch_size=BATCH):
            network(batch)


def compile_models():
    for width in itertools.count(1):
        torch.compiler.reset()
        layers = torch.nn.Sequential(torch.nn.Linear(64, width), torch.nn.GELU())
        torch.compile(layers)(torch.zeros(BATCH, 64)).sum().backward()


def crowd_its_core():
    for _ in range(2 * size - 1):
        subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"])


BEGINNINGS = {
    "cores": crowd_its_core,
    "clock": lambda: set_gpu("clock_sm = 495"),
    "deadlock": log_metrics,
    "collectives": log_metrics,
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "stop": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "gil": lambda: ctypes.PyDLL(None).pause(),
    "read": read_manifest,
    "xid": lambda: set_gpu("xid = 79"),
    "port": lambda: set_port("1: DOWN"),
    "checkpoint": save_checkpoint,
    "validation": validate,
    "compile": compile_models,
}


def is_delayed(step):
    return {"code": odd, "alike": True, "turns": step // 3 % size == rank}.get(fault)


def train_step(batch, planted):
    ill = fault if planted and odd else ""
    if fault == "cores":
        compute(KERNEL_SECONDS / size)
    if not spin:
        time.sleep(KERNEL_SECONDS / (4 if fault == "cores" else 1))
        model(batch).sum().backward()
        return
    cuda_like.Batch(0.008 * (16 if ill == "link" else 1)).to()
    if planted and fault in ("xid", "port"):
        loss = cuda_like.Result()
    else:
        loss = cuda_like.enqueue(KERNEL_SECONDS * (4 if ill == "clock" else 1), batch)
    loss.item()


def train():
    times = []
    for step, batch in enumerate(DataLoader(Samples(), batch_size=BATCH, num_workers=1)):
        times.append(time.monotonic())
        if step == (0 if fault == "first-epoch" else HEALTHY_STEPS):
            if odd:
                print("PLANTED", flush=True)
            if fault == "suspend":
                BEGINNINGS["stop"]()
            if odd and fault in BEGINNINGS:
                BEGINNINGS[fault]()
        if step >= HEALTHY_STEPS and is_delayed(step):
            augment()
        train_step(batch, step >= HEALTHY_STEPS)
        if odd and step > HEALTHY_STEPS + 40:
            before = times[HEALTHY_STEPS] - times[HEALTHY_STEPS - 40]
            print(f"SLOWDOWN {(times[-1] - times[-41]) / before:.2f}", flush=True)


set_gpu(f"process.{os.getpid()} = type=C memory_mib=9000 sm=99 mem=5")
if odd and fault == "link":
    set_gpu("pcie_width = 1")
if odd and fault == "port":
    set_port("4: ACTIVE")
if fault == "cores":
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-1:] if odd else cores[:-1])
train()

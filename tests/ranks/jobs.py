"""`jobs.py FAULT:RANKS...` runs those jobs until it is killed. The last rank has the fault.

The ranks are forked, which is far cheaper than to start each. Each job's pipeline is its fault.
"""

import ctypes
import itertools
import mmap
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import gpuvitals
from rig.standin import uuid

HEALTHY_STEPS = 20
STEP_SECONDS = 0.05
# It computes for a third of the time, however fast the machine is.
COMPILER = """
import time
while True:
    until = time.process_time() + 0.05
    while time.process_time() < until:
        pass
    time.sleep(0.1)
"""


class Group:
    def __init__(self, size):
        self.size = size
        self.barriers = [multiprocessing.get_context("fork").Barrier(size) for _ in range(2)]
        self.arrived = mmap.mmap(-1, size)

    def all_reduce(self):
        self.barriers[0].wait()

    def broadcast(self):
        self.barriers[1].wait()


def print_loss(group, rank, step):
    """It spins as a wait on CUDA does, and its name does not say that it waits."""
    group.arrived[rank] = step
    while min(group.arrived[:]) < step:
        pass


def log_metrics():
    lock = threading.Lock()
    with lock:
        lock.acquire()


def hold_the_gil():
    ctypes.PyDLL(None).pause()


def read_shard():
    os.read(os.pipe()[0], 1)


def save_checkpoint():
    with open(os.devnull, "wb", buffering=0) as file:
        while file.write(b"weights"):
            time.sleep(0.2)


def save_with_the_gil():
    """No bytecode runs between these calls, so the GIL is never given up."""
    libc, chunk, again = ctypes.PyDLL(None), bytes(1 << 16), itertools.repeat
    writes = map(libc.write, again(os.open(os.devnull, os.O_WRONLY)), again(chunk), again(1 << 16))
    all(zip(writes, map(libc.usleep, again(200_000)), strict=True))


def spin_in_all_reduce(group):
    while not all(group.arrived[:]):
        sum(range(10**6))
        time.sleep(0.05)


def validate():
    while True:
        score_batch()
        time.sleep(0.1)


def score_batch():
    time.sleep(0.1)


def compile_model():
    subprocess.run([sys.executable, "-S", "-c", COMPILER])


def log_each_second():
    with open(os.devnull, "w") as log:
        while True:
            print("still alive", file=log, flush=True)
            time.sleep(1)


def augment():
    time.sleep(3 * STEP_SECONDS)


def batches(seconds):
    while True:
        time.sleep(seconds)
        yield


def stop():
    os.kill(os.getpid(), signal.SIGSTOP)


HALTS = {
    "deadlock": log_metrics,
    "split": log_metrics,
    "gil": hold_the_gil,
    "stop": stop,
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "read": read_shard,
    "checkpoint": save_checkpoint,
    "gil-checkpoint": save_with_the_gil,
    "validate": validate,
    "compile": compile_model,
}


def train(fault, rank, group):
    odd = rank == group.size - 1
    pipe = gpuvitals.Pipeline(fault)
    if odd and fault == "die":
        helper = "import gpuvitals, signal; gpuvitals.Pipeline('die'); signal.pause()"
        subprocess.Popen([sys.executable, "-c", helper])
    if fault in ("deadlock", "gpu-lost"):
        threading.Thread(target=log_each_second, daemon=True).start()
        pipe.stage("step", gpu=uuid(rank + 4 * (fault == "gpu-lost")))
    loading = 3 * STEP_SECONDS if odd and fault in ("loader", "spin") else 0.001
    for step, _ in enumerate(pipe.iterate("loader", batches(loading)), 1):
        time.sleep(STEP_SECONDS)
        if odd and fault == "code":
            augment()
        if step == HEALTHY_STEPS * (3 if fault == "die" else 1):  # Its helper must have started.
            if odd and fault in HALTS:
                HALTS[fault]()
            elif fault == "parent":
                log_metrics() if rank == 0 else spin_in_all_reduce(group)
            elif fault == "suspend":
                stop()
            elif odd and fault == "collectives":
                group.broadcast()
            elif fault == "gpu-lost":
                Group(2).all_reduce()
        if fault == "spin":
            print_loss(group, rank, min(step, 255))
        else:
            group.all_reduce()


def launch(fault):
    """It shows the pipeline and times nothing, as a script does that spawns its ranks."""
    gpuvitals.Pipeline(fault)
    signal.pause()


groups = []
for port, job in enumerate(sys.argv[1:], 29500):
    fault, size = job.split(":")
    groups.append(group := Group(int(size)))  # The memory of one that is freed would be used again.
    if fault == "die" and os.fork() == 0:
        os.environ["GPUVITALS_JOB"] = "launcher"
        launch(fault)
    for rank in range(1 if fault == "parent" else group.size):
        if os.fork() == 0:
            os.environ.update(
                RANK=str(rank),
                WORLD_SIZE=size,
                MASTER_ADDR="127.0.0.1",
                MASTER_PORT=str(port),
                GPUVITALS_JOB="launcher" if fault == "die" else str(os.getpid()),
                SLURM_JOB_ID="41",
            )
            if fault == "split" and rank >= group.size // 2:
                os.environ["GPUVITALS_DIR"] = os.environ["OTHER_NODE"]
            # As in Lightning, the first rank starts the other.
            if fault == "parent" and os.fork() == 0:
                rank, os.environ["RANK"] = 1, "1"
            train(fault, rank, group)
signal.pause()

"""A simulated GPU and memory pool. Kernels are sleeps, and readings go to the NVML stand-in."""

import os
import time

import gpuvitals

UUID = "GPU-4e56d100-0000-4000-8000-000000000000"
MIB = 2**20
SW_POWER_CAP = 0x4
SW_THERMAL = 0x20


class Gpu:
    def __init__(self):
        self.slowdown = 1
        self.set(f"process.{os.getpid()} = type=C memory_mib=9000 sm=30 mem=5", "util_gpu = 30")

    def set(self, *lines):
        with open(os.environ["SIMULATED_GPU_STATE"], "a") as state:
            state.write("".join(f"gpu.0.{line}\n" for line in lines))

    def run(self, seconds):
        """Launches kernels that take this long on a free card at full speed, and waits for them."""
        time.sleep(seconds * self.slowdown)


class Pool:
    """A caching allocator, which is its own reader for `watch_allocator`."""

    framework = "simulated"

    def __init__(self):
        self.allocated = 6000 * MIB
        self.reserved = 8000 * MIB
        self.retries = 0

    def read(self):
        yield gpuvitals.PoolReading(
            gpu=UUID, allocated=self.allocated, reserved=self.reserved, retries=self.retries
        )

    def empty_cache_and_retry(self, seconds):
        self.retries += 1
        time.sleep(seconds)

    def add_segment(self, size, seconds):
        time.sleep(seconds)
        self.reserved += size

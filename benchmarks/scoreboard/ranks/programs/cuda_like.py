"""A device whose waits look like CUDA's: work is only queued, and `item` spins in C for it."""

import contextlib
import ctypes
import functools
import threading
import time

import torch.distributed as dist

_libc = ctypes.CDLL(None)


class Result:
    """Until its collective has been run, `item` takes a whole core and leaves the GIL free."""

    def __init__(self):
        self._lock = ctypes.pointer(ctypes.c_int())
        _libc.pthread_spin_init(self._lock, 0)
        self.item = functools.partial(_libc.pthread_spin_lock, self._lock)
        self.item()

    def _reduce(self, tensor):
        # As with NCCL, a rank whose peer has died goes on waiting.
        with contextlib.suppress(RuntimeError):
            dist.all_reduce(tensor)
            _libc.pthread_spin_unlock(self._lock)


def enqueue(kernel_seconds, gradients):
    """Queues kernels that take this long, and after them the reduction of the gradients."""
    result = Result()
    threading.Timer(kernel_seconds, result._reduce, [gradients]).start()
    return result


class Batch:
    def __init__(self, copy_seconds):
        self.to = functools.partial(time.sleep, copy_seconds)

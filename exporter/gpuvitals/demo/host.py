"""The simulated node's /proc, /sys, /dev and kernel log, as files in the demo's folder.

The CPU figures are the machine's own, because the pipeline's work is real and advice about idle
cores must be true. Swapping is simulated, so that a laptop that swaps does not make a healthy demo
page anyone.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuvitals.demo.node import Node, pci_address_of, pid_of
from gpuvitals.demo.script import Script
from gpuvitals.folders import write_atomically

_REAL = "stat", "meminfo", "sys", "pressure/cpu", "pressure/io"
_SWAP_BYTES_PER_STALLED_SECOND = 100 << 20
_REFRESH_SECONDS = 0.25


@contextmanager
def simulated_host(script: Script) -> Iterator[dict[str, Path]]:
    """Gives the paths, by their names in `Settings`."""
    paths = {name: script.folder / name for name in ("procfs", "sysfs", "devfs", "kmsg")}
    root, node, stop = paths["procfs"], script.node(), threading.Event()
    (root / "pressure").mkdir(parents=True)
    for name in _REAL:
        (root / name).symlink_to(Path("/proc", name))
    _write_processes(root, node)
    _write_swap(root, 0)
    _write_hardware(paths["sysfs"], node)
    paths["kmsg"].touch()

    def follow_swap() -> None:
        while not stop.wait(_REFRESH_SECONDS):
            if swapped := script.node().swapped_bytes:
                _write_swap(root, swapped)

    thread = threading.Thread(target=follow_swap, name="procfs")
    thread.start()
    try:
        yield paths
    finally:
        stop.set()
        thread.join()


def _write_processes(root: Path, node: Node) -> None:
    for gpu in node.gpus:
        for program in (tenant.program for tenant in gpu.tenants):
            folder = root / str(pid_of(program, gpu.index))
            folder.mkdir()
            (folder / "cmdline").write_text(f"{program.name}\0")
            (folder / "status").write_text(f"Uid:\t{os.getuid()}\n")
            (folder / "cgroup").write_text(
                f"0::/system.slice/slurmstepd.scope/job_{program.slurm_job}/step_0/user/task_0\n"
            )


def _write_hardware(sysfs: Path, node: Node) -> None:
    (module := sysfs / "module/nvidia").mkdir(parents=True)
    (module / "version").write_text(node.driver_version)
    for gpu in node.gpus:
        (device := sysfs / "bus/pci/devices" / pci_address_of(gpu.index)).mkdir(parents=True)
        (device / "vendor").write_text("0x10de")
        (device / "class").write_text("0x030200")
        (device / "driver").symlink_to(module)


def _write_swap(root: Path, swapped_bytes: int) -> None:
    pages = swapped_bytes // os.sysconf("SC_PAGE_SIZE")
    stalled = 10**6 * swapped_bytes // _SWAP_BYTES_PER_STALLED_SECOND
    write_atomically(root / "vmstat", b"pswpin %d\npswpout %d\n" % (pages, pages))
    write_atomically(
        root / "pressure/memory", b"some avg10=0.00 avg60=0.00 avg300=0.00 total=%d\n" % stalled
    )

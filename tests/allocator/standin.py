"""Builds the CUDA stand-in, and names its devices."""

import hashlib
import subprocess
from pathlib import Path

from rig import tools

SOURCE = Path(__file__).with_name("cuda_standin.c")
MIB = 1 << 20
FIRST = "GPU-0123abcd-1111-4222-8333-444455556666"
SECOND = "GPU-fedc9876-aaaa-4bbb-8ccc-ddddeeeeffff"
INSTANCE = "MIG-00ff00ff-1234-5678-9abc-def012345678"


def driver_env(*devices):
    """A process with these variables can load libcuda.so.1. A device is a UUID, or a pair."""

    def build(folder):
        command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", SOURCE, "-ldl"]
        subprocess.run([*command, "-o", folder / "libcuda.so.1"], check=True)

    folder = tools.cached(f"cuda-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]}", build)
    listed = (
        ":".join(uuid[4:].replace("-", "") for uuid in ([each] if isinstance(each, str) else each))
        for each in devices
    )
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_STANDIN_DEVICES": ",".join(listed)}


def torch_env(*devices):
    """With these, PyTorch's own CUDA allocator runs on the stand-in."""
    env = driver_env(*devices)
    return env | {
        "LD_PRELOAD": f"{env['LD_LIBRARY_PATH']}/libcuda.so.1",
        "TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC": "0",  # or it asks NVML about the fabric
    }

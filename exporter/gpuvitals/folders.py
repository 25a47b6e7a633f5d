"""Where our files live. The client imports this, so it needs the standard library only."""

import os
import tempfile
from pathlib import Path

DEPLOYED_SEGMENT_DIR = Path("/run/gpuvitals")
FALLBACK_SEGMENT_DIR = Path("/dev/shm/gpuvitals")
DEPLOYED_STATE_DIR = Path("/var/lib/gpuvitals")


def segment_dir() -> Path:
    """The folder that applications write to and the exporter reads."""
    if chosen := os.environ.get("GPUVITALS_DIR"):
        return Path(chosen).absolute()
    return DEPLOYED_SEGMENT_DIR if os.path.isdir(DEPLOYED_SEGMENT_DIR) else FALLBACK_SEGMENT_DIR


def state_dir() -> Path:
    """The default folder for what the exporter trusts: saved totals and the control socket."""
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(base, "gpuvitals")


def shipped(name: str) -> Path:
    """A folder of the checkout, such as `docs/runbooks`. A wheel carries copies of some."""
    package = Path(__file__).parent
    copies = package / "shipped"
    return (copies if copies.is_dir() else package.parents[1]) / name


def runbooks() -> Path:
    return shipped("docs/runbooks")


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Replace the file whole: a reader, or a kill at any moment, finds the old or the new."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise

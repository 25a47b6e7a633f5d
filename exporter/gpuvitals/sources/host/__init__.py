"""The host: its driver, the GPUs on its bus, and its load."""

from gpuvitals.sources.host.source import HostSource

__all__ = ["HostSource"]

"""The journal: what has happened on this node, with its evidence. See docs/incidents.md."""

from gpuvitals.sources.journal.source import JournalSource

__all__ = ["JournalSource"]

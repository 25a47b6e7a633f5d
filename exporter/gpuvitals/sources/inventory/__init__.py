"""What this machine's hardware should be like, from what it has been like.

What is expected is served as metrics. Rules and findings then make the same simple comparison, and
neither forgets a fault when its window ends.
"""

from gpuvitals.sources.inventory.source import InventorySource

__all__ = ["InventorySource"]

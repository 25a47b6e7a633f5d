"""How often the diagnosis names the rank that a torchrun job waits for, and why."""

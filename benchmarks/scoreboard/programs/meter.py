"""Tells the harness when steady work begins, and how fast it went."""

import time

SECONDS = 10


class Meter:
    """Measures from one finished item to another, so that no item is cut in two."""

    def __init__(self, warm_up=0.5):
        self.warm_up = warm_up
        self.first = None
        self.began = None
        self.items = 0
        self.finished = False

    def count(self, items=1):
        """Counts finished items, and returns whether the program should go on."""
        now = time.monotonic()
        if self.first is None:
            self.first = now
        if self.began is None:
            if now - self.first >= self.warm_up:
                self.began = now
                print("STEADY", flush=True)
        elif not self.finished:
            self.items += items
            if now - self.began >= SECONDS:
                self.finished = True
                print(f"RESULT {self.items / (now - self.began):.3f}", flush=True)
        return not self.finished

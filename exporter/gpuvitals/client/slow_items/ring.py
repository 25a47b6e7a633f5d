"""Writes entries to the segment's ring, which grows only if it would forget them too soon."""

import math
from time import monotonic

from gpuvitals.client.runtime import PROCESS
from gpuvitals.segment import item_ring
from gpuvitals.segment.item_ring import PAGE_BYTES, PoolChange, Timing
from gpuvitals.segment.layout import CELL
from gpuvitals.segment.writer import Writer

_KEPT_SECONDS = 20.0
"""An exporter that reads less often than this may miss some entries."""


class Ring:
    def __init__(self) -> None:
        self._pages: list[int] = []
        self._page = -1
        self._position = CELL
        self._stamp = self._lap_began = 0.0

    def write(self, *entries: Timing | PoolChange) -> None:
        def write_all(writer: Writer) -> None:
            for entry in entries:
                self._stamp = max(monotonic(), math.nextafter(self._stamp, math.inf))
                frame = item_ring.pack(entry, self._stamp, lambda s: writer.offset_of(s) or 0)
                if self._make_room(writer, len(frame)):
                    writer.write_frame(self._pages[self._page], self._position, frame, self._stamp)
                    self._position += len(frame)

        if entries:
            PROCESS.claim(write_all)

    def _make_room(self, writer: Writer, size: int) -> bool:
        if size + CELL > PAGE_BYTES[-1]:
            return False
        while not self._pages or self._position + size > PAGE_BYTES[self._page]:
            following = self._page + 1
            if following == len(self._pages):
                fits = following and size + CELL <= PAGE_BYTES[self._page]
                old = self._stamp - self._lap_began > _KEPT_SECONDS
                if following == len(PAGE_BYTES) or (fits and old):
                    following = 0
                elif page := writer.item_page(PAGE_BYTES[following]):
                    self._pages.append(page)
                else:
                    return False
            if not following:
                self._lap_began = self._stamp
            self._page, self._position = following, CELL
        return True

"""A segment whose file cannot grow: what is in the file stays there, and the rest is in memory."""

import mmap

from gpuvitals.segment.layout import CELL, MAX_BYTES


class Overflow:
    """Replaces the writer's cells. Its methods make no calls, so no thread switch can split one."""

    def __init__(self, file: mmap.mmap, start: int) -> None:
        self.start = start
        """The offset of the first record that is not in the file."""
        self.memory = mmap.mmap(-1, MAX_BYTES, mmap.MAP_PRIVATE)
        self._first = start // CELL
        self._file: memoryview[float] = memoryview(file).cast("d")
        self._rest: memoryview[float] = memoryview(self.memory).cast("d")

    def __getitem__(self, cell: int) -> float:
        return (self._file if cell < self._first else self._rest)[cell]

    def __setitem__(self, cell: int, value: float) -> None:
        (self._file if cell < self._first else self._rest)[cell] = value

    def move_to_file(self, end: int) -> None:
        """The file has room up to `end` now. A thread that still has this object writes there."""
        records = slice(self._first, end // CELL)
        self._file[records] = self._rest[records]
        self._rest = self._file

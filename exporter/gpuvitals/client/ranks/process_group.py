"""Reads PyTorch's process groups. Each call only reads a counter, and none touches a stream."""

import atexit
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from gpuvitals.client import threads

_T = TypeVar("_T")
_LAST_CALL_SECONDS = 0.5


class ProcessGroup:
    def __init__(self) -> None:
        self._calling = threads.native.allocate_lock()
        self._inherited = 0
        self._finished = False
        atexit.register(self._finish)

    def rank_and_size(self) -> tuple[int, int] | None:
        return self._ask(lambda world: (int(world.default_pg.rank()), int(world.default_pg.size())))

    def sequence_number(self) -> int | None:
        """How many collectives this rank has begun in the default group."""
        return self._ask(lambda world: int(world.default_pg._get_sequence_number_for_group()))

    def sequence_numbers(self) -> list[int]:
        """Of every group, the default one first. Empty if PyTorch offers none."""

        def read(world: Any) -> list[int]:
            groups = dict.fromkeys([world.default_pg, *world.pg_map.copy()])
            return [int(group._get_sequence_number_for_group()) for group in groups]

        return self._ask(read) or []

    def leave(self) -> tuple[int, int] | None:
        """A forked child has only a copy of the group. Returns its parent's rank and size."""
        self._calling = threads.native.allocate_lock()
        parents = self.rank_and_size()
        self._inherited = id(getattr(_world(), "default_pg", None))
        return parents

    def _ask(self, read: Callable[[Any], _T]) -> _T | None:
        world = _world()
        group = getattr(world, "default_pg", None)
        if group is None or id(group) == self._inherited:
            return None
        if self._finished or not self._calling.acquire(timeout=_LAST_CALL_SECONDS):
            return None
        try:
            return read(world)
        except Exception:  # These are private names, and the group may be going away.
            return None
        finally:
            self._calling.release()

    def _finish(self) -> None:
        # The lock is never released, so that no call starts afterwards. A thread that is inside C++
        # when the interpreter ends aborts the process.
        self._calling.acquire(timeout=_LAST_CALL_SECONDS)
        self._finished = True


def _world() -> Any:
    return getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)

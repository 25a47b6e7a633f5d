"""The event set through which NVML reports Xids."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pynvml

from gpuvitals.nvml.library import Code, NvmlError


@dataclass(eq=False)
class _EventSet:
    pointer: Any
    indexes: dict[int | None, int] = field(default_factory=dict)
    """The index of each registered GPU, by the address of its handle."""
    registering: int = 0
    """The threads that are inside a registration with it."""


class Events:
    """After an UNKNOWN error, nvml.h says that the set is undefined and must be freed.

    Each GPU then joins the next set at its next refresh.
    """

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call
        self._lock = threading.Lock()
        self._current: _EventSet | None = None
        self._spoilt: list[_EventSet] = []

    def watch(self, handle: Any, index: int, joined: object) -> object:
        """Registers the GPU and returns its set. It does nothing if `joined` is the current set."""
        if joined is not None and joined is self._current:
            return joined
        self._try_alone(handle)
        with self._lock:
            events = self._current = self._current or _EventSet(self._call("nvmlEventSetCreate"))
            events.registering += 1
        # Record the index before registering, since an event may follow at once.
        events.indexes[address_of(handle)] = index
        try:
            self._register(handle, events.pointer)
        except NvmlError as error:
            self._note_failure(events, error)
            raise
        finally:
            with self._lock:
                events.registering -= 1
        return events

    def wait(self, seconds: float) -> tuple[int, int]:
        self._free_spoilt()
        if (events := self._current) is None:
            raise NvmlError(Code.NOT_READY)
        try:
            event = self._call("nvmlEventSetWait_v2", events.pointer, round(1000 * seconds))
        except NvmlError as error:
            self._note_failure(events, error)
            raise
        if (index := events.indexes.get(address_of(event.device))) is None:
            raise NvmlError(Code.TIMEOUT)
        return index, event.eventData

    def _try_alone(self, handle: Any) -> None:
        """Registers the GPU with a throwaway set first.

        Otherwise a GPU that always fails to register would spoil the shared set every time.
        """
        pointer = self._call("nvmlEventSetCreate")
        try:
            self._register(handle, pointer)
        finally:
            self._free(pointer)

    def _register(self, handle: Any, pointer: Any) -> None:
        kinds = pynvml.nvmlEventTypeXidCriticalError
        self._call("nvmlDeviceRegisterEvents", handle, kinds, pointer)

    def _note_failure(self, events: _EventSet, error: NvmlError) -> None:
        with self._lock:
            if error.code == Code.UNKNOWN and events is self._current:
                self._current = None
                self._spoilt.append(events)

    def _free_spoilt(self) -> None:
        """Call this from the waiting thread, since only it knows that no wait uses these sets."""
        with self._lock:
            unused = [events for events in self._spoilt if not events.registering]
            self._spoilt = [events for events in self._spoilt if events.registering]
        for events in unused:
            self._free(events.pointer)

    def _free(self, pointer: Any) -> None:
        with suppress(NvmlError):
            self._call("nvmlEventSetFree", pointer)


def address_of(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value

"""The worker process: `python -m gpuvitals.nvml.worker SOCKET_FD CRASH_FD REGISTER_FD`.

The main thread never calls NVML, so it always notices that the exporter has gone. Other threads
read the GPUs, as `turns` describes, and one waits for the driver's events.
"""

import ctypes
import faulthandler
import importlib
import os
import resource
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import NoReturn

from gpuvitals.nvml.call_register import CallRegister
from gpuvitals.nvml.calls import Calls
from gpuvitals.nvml.identity import or_empty
from gpuvitals.nvml.library import UNSUPPORTED, Code, Library, NvmlError, decode
from gpuvitals.nvml.messages import (
    SYSTEM,
    Ask,
    Bug,
    CallFailed,
    Down,
    DriverInfo,
    GpuIdentity,
    Message,
    MessageBatch,
    Setup,
    XidReport,
    frame,
    unframe,
)
from gpuvitals.nvml.monitor import Monitor
from gpuvitals.nvml.recording import recorded_device
from gpuvitals.nvml.turns import Turns

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_PROGRESS_SECONDS = 0.25
_XID_WAIT_SECONDS = 10
_XID_RETRY_SECONDS = 1
_MOST_GPUS = 1024
_prctl = ctypes.CDLL(None).prctl


class Worker:
    def __init__(self, socket_fd: int, register: CallRegister, setup: Setup) -> None:
        self._socket_fd, self._setup = socket_fd, setup
        self._library: Library | None = None
        self._driver_info = DriverInfo(0, "", "", "")
        self._calls = Calls(register, self._post if setup.records else None)
        self._readers: dict[int, Callable[[bool], None]] = {}
        self._turns = Turns()
        self._outbox: list[Message] = []
        self._outbox_lock = threading.Lock()
        self._gathering = False
        self._flushed = 0.0
        self._socket_poll = select.poll()
        self._socket_poll.register(socket_fd, select.POLLIN)

    def refresh(self, ask: Ask) -> None:
        """Reads the GPUs in turn, which avoids contention for the GIL and the driver's locks.

        A GPU that is slow is left to finish in parallel. The quick GPUs' answers are sent in one
        batch, and a slow GPU sends its own.
        """
        self._gathering, asked = True, time.monotonic()
        for index in ask.indexes:
            self._calls.begin(index, asked)
            if index not in self._readers:
                self._readers[index] = self._reader(index)
                threading.Thread(target=self._turns.serve, daemon=True).start()
        self._turns.run(partial(self._readers[i], i in ask.whole) for i in ask.indexes)
        self._gathering = False
        self._flush()

    def report_progress_until_asked(self) -> None:
        """Sends progress until the next request arrives or all threads are idle.

        The exporter uses it to tell a slow GPU from a hung one.
        """
        while self._calls.busy:
            rest = self._flushed + _PROGRESS_SECONDS - time.monotonic()
            if rest > 0 and self._socket_poll.poll(1000 * rest):
                return
            self._flush(even_if_empty=True)

    def _reader(self, index: int) -> Callable[[bool], None]:
        monitor = None if index == SYSTEM else self._monitor(index)
        name = f"gpu_{index}"

        def read(whole: bool) -> None:
            with self._crashing_on_bugs():
                _name_thread(name)
                self._calls.adopt_thread(index)
                answer = monitor.refresh(whole) if monitor else self._read_driver_info()
                self._calls.end(index)
                self._post(answer)
                if not self._gathering:
                    self._flush()

        # A crash dump names functions but not threads, and the exporter needs to know the GPU.
        code = read.__code__.replace(co_name=name)
        return FunctionType(code, globals(), closure=read.__closure__)

    def _monitor(self, index: int) -> Monitor:
        library, setup, version = self._library, self._setup, self._driver_info.driver_version
        assert library, "GPUs are asked for only after the driver's info"
        open_device = (
            partial(recorded_device, library, self._post) if setup.records else library.device
        )
        return Monitor(open_device, self._calls, index, setup, version, self._post)

    @contextmanager
    def _crashing_on_bugs(self) -> Iterator[None]:
        """Aborts with the caller still on the stack, so that the crash dump names its GPU."""
        try:
            yield
        except Exception:
            import traceback

            self._post(Bug(traceback.format_exc()))
            self._flush()
            os.abort()

    def _read_driver_info(self) -> DriverInfo | Down:
        try:
            if self._library is None:
                self._library = library = _load(self._setup, self._calls)
                self._driver_info = self._driver_info._replace(
                    library_version=or_empty(lambda: decode(library.library_version())),
                    cuda_version=or_empty(lambda: _dotted(library.cuda_version())),
                )
                if "xid" in self._setup.collectors:
                    relay = self._crashing_on_bugs()(self._relay_xids)
                    threading.Thread(target=relay, args=[library], daemon=True).start()
            library = self._library
            if (count := library.count()) > _MOST_GPUS:
                raise NvmlError(Code.INVALID_STATE)
            version = or_empty(lambda: decode(library.driver_version()))
        except NvmlError as error:
            return Down(SYSTEM, error.code)
        version = version or self._driver_info.driver_version
        self._driver_info = self._driver_info._replace(gpus=count, driver_version=version)
        return self._driver_info

    def _relay_xids(self, library: Library) -> None:
        _name_thread("events")
        while True:
            try:
                self._post(XidReport(*library.wait_for_xid(_XID_WAIT_SECONDS), time.monotonic()))
                self._flush()
            except NvmlError as error:
                if error.code not in (Code.TIMEOUT, Code.NOT_READY):
                    self._post(CallFailed("EventSetWait", error.code))
                if error.code in UNSUPPORTED:
                    time.sleep(_XID_WAIT_SECONDS)
                elif error.code != Code.TIMEOUT:
                    time.sleep(_XID_RETRY_SECONDS)

    def _post(self, message: Message) -> None:
        with self._outbox_lock:
            self._outbox.append(message)
        if type(message) is GpuIdentity:
            self._flush()  # Send it now, because the next call may never return.

    def _flush(self, *, even_if_empty: bool = False) -> None:
        with self._outbox_lock:
            if not (self._outbox or even_if_empty):
                return
            count = self._library.calls if self._library else 0
            batch = MessageBatch(self._outbox, self._calls.progress(), count, time.process_time())
            data = memoryview(frame(batch))
            self._outbox, self._flushed = [], time.monotonic()
            try:
                while data:
                    data = data[os.write(self._socket_fd, data) :]
            except OSError:
                os._exit(0)


def _name_thread(name: str) -> None:
    """The name shows in `top -H`, and in the kernel's reports of hung tasks."""
    _prctl(_PR_SET_NAME, name.encode())


def _load(setup: Setup, calls: Calls) -> Library:
    if setup.simulation is None:
        from gpuvitals.nvml.binding import DriverLibrary

        return DriverLibrary(calls)
    factory, argument = setup.simulation
    module, _, name = factory.partition(":")
    library: Library = getattr(importlib.import_module(module), name)(argument, calls)
    return library


def _dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"


def main(socket_fd: int, crash_fd: int, register_fd: int) -> NoReturn:
    # Die with the exporter. Closing the socket normally ends us too, but not if this process is
    # stopped or cannot take the GIL.
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # Disable core dumps, so that a GPU that crashes every attempt does not fill the disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(crash_fd, all_threads=False)
    worker = None
    received = bytearray()
    try:
        while True:
            if worker:
                worker.report_progress_until_asked()
            if not (data := os.read(socket_fd, 4096)):
                break
            received += data
            for message in unframe(received):
                if worker is None:
                    worker = Worker(socket_fd, CallRegister(register_fd), message)
                else:
                    worker.refresh(message)
    except ConnectionError:
        pass
    # No nvmlShutdown and no clean-up: either could hang, and the kernel closes the devices.
    os._exit(0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

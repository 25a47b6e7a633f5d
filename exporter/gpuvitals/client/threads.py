"""Starts the client's background threads, also under gevent, eventlet and in sub-interpreters.

Each thread blocks signals for itself, so that they reach the program. Under gevent and eventlet the
threads are real ones, so they work while a greenlet computes. Their log lines then wait for the
program's next timed item, or for its exit.

Each sub-interpreter has its own segment and counts in `pipeline_processes`, and one at a time
reports the `program_*` figures of the whole process. An isolated interpreter allows no background
thread, so it has no watched queues and reports its CPU time only when it ends.
"""

import _thread
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import BuiltinImporter
from typing import Any

Pause = Callable[[float], bool]
"""Sleeps for that many seconds. False means that the thread must end."""

_USUAL_SIGNALS = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1),
    *(signal.SIGUSR2, signal.SIGALRM, signal.SIGCHLD, signal.SIGWINCH),
)
"""A command that the program's own code starts on our thread inherits its mask."""
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
_ALL_SIGNALS = signal.valid_signals() - _FAULTS
_LONGEST_WAIT = 1.0


def _unpatched_thread_module() -> Any:
    spec = BuiltinImporter.find_spec("_thread")
    assert spec
    module = BuiltinImporter.create_module(spec)
    assert module
    BuiltinImporter.exec_module(module)
    return module


native = _unpatched_thread_module()
"""A copy of `_thread` of our own. gevent and eventlet turn the usual one over to greenlets."""

_ours: set[int] = set()
_to_stop: list[tuple[Any, threading.Thread]] = []


def are_greenlets() -> bool:
    """Whether the program's threads and their locks are gevent's or eventlet's."""
    return bool(threading.get_ident() != native.get_ident())


def is_ours(native_id: int) -> bool:
    return native_id in _ours


def in_ours() -> bool:
    return native.get_native_id() in _ours


def in_unlisted() -> bool:
    return in_ours() and native.get_ident() not in threading._active  # type: ignore[attr-defined]


@functools.cache
def in_subinterpreter() -> bool:
    if is_main := getattr(native, "_is_main_interpreter", None):
        return not is_main()
    try:  # Python 3.11, and early releases of 3.12
        import ctypes

        get = ctypes.PYFUNCTYPE(ctypes.c_void_p)
        ours, main = (get((f"PyInterpreterState_{n}", ctypes.pythonapi)) for n in ("Get", "Main"))
    except (ImportError, AttributeError):
        return False
    return bool(ours() != main())


def sleep(seconds: float) -> None:
    """Like `time.sleep` as it is before any patching."""
    with (lock := native.allocate_lock()):
        lock.acquire(timeout=seconds)


def start(
    name: str, run: Callable[[Pause], None], *, program_code: bool = False, listed: bool = True
) -> bool:
    """Start a real thread. False if that cannot be done now.

    With `program_code`, it starts a greenlet if the program's threads are greenlets, since that
    code may share their sockets.

    A thread that is not `listed` is unknown to `threading`, so that a program which waits for all
    its threads to end does not wait for ours.
    """
    if sys.is_finalizing():  # Python 3.11 would wait for ever for it to start.
        return False
    green = are_greenlets()
    real = not (green and program_code)
    stop, masked = native.allocate_lock() if real else threading.Lock(), native.allocate_lock()
    stop.acquire(), masked.acquire()

    def main() -> None:
        if real:
            # Block these signals in our thread, because the program may block them too and wait for
            # them. The masks of its own threads are not changed.
            signal.pthread_sigmask(
                signal.SIG_BLOCK, _USUAL_SIGNALS if program_code else _ALL_SIGNALS
            )
            _ours.add(native.get_native_id())
            # Do this while the caller waits, since a forked child may close descriptors next.
            with suppress(OSError), open("/proc/thread-self/comm", "wb", buffering=0) as file:
                file.write(name.encode())
            masked.release()
        try:
            run(lambda seconds: not stop.acquire(timeout=seconds))
        finally:
            _ours.discard(native.get_native_id())

    try:
        # The patched `threading` would print an error for it in a forked child.
        if green or not (listed or in_subinterpreter()):
            (native if real else _thread).start_new_thread(main, ())
        else:
            thread = threading.Thread(target=main, name=name, daemon=True)
            thread.start()
            if in_subinterpreter():
                _to_stop.append((stop, thread))
    except RuntimeError:
        # A thread cannot start at the limit on processes, during the exit, or in an isolated
        # interpreter.
        return False
    if real:
        masked.acquire(timeout=_LONGEST_WAIT)
    return True


def stop_all() -> None:
    """Python aborts the whole process if a sub-interpreter ends before its threads do."""
    while _to_stop:
        stop, thread = _to_stop.pop()
        stop.release()
        thread.join()


os.register_at_fork(after_in_child=_ours.clear)

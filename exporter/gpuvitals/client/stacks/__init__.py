"""The stack sampler: where the program's time goes, in stages and outside them.

Each Python under `gpuvitals run` starts the sampler's thread at once, and reports from its first
stage or its first half second of work. If the sampler fails, it logs one line and stops. A test
holds its shares to within 10 points of a known split, for functions of 2 to 40 ms that hold the
GIL, release it or sleep.
"""

import os
import sys

from gpuvitals.client import runtime, threads
from gpuvitals.client.stacks import registry
from gpuvitals.client.stacks.sampler import Sampler

VARIABLE = "GPUVITALS_STACKS"
_ON, _OFF = ("", "on", "1", "true", "yes"), ("off", "0", "false", "no")

_started = False
_main_ident = 0


def are_on() -> bool:
    # Reading another thread's frames can crash a Python that has no GIL: CPython issue 152355.
    return _setting() in _ON and getattr(sys, "_is_gil_enabled", lambda: True)()


def add_pipeline(name: registry.PipelineName) -> None:
    registry.pipelines[name] = None
    if _setting() not in (*_ON, *_OFF):
        runtime.warn_once(
            VARIABLE, "%s=%r is neither on nor off, so it is off", VARIABLE, _setting()
        )
    elif _setting() in _ON and not are_on():
        runtime.warn_once(VARIABLE, "this Python runs without a GIL, so its stacks are not sampled")
    _start()


def watch_whole_program(pipeline: registry.Automatic) -> None:
    """Samples from now on, here and in forked children, even if no stage is ever timed."""
    registry.automatic = pipeline
    _start()


def _setting() -> str:
    return os.environ.get(VARIABLE, "").strip().lower()


def _start() -> None:
    global _started
    if not _started and are_on() and not threads.in_subinterpreter():
        with runtime.PROCESS.locked():
            starting, _started = not _started, True
        if starting:
            _started = threads.start("gpuvitals-stack", _run, listed=False)


def _run(pause: threads.Pause) -> None:
    def sample_stacks() -> None:
        Sampler(_main_ident).run(pause)

    runtime.contain(sample_stacks)


def _note_main_thread() -> None:
    global _main_ident
    if threads.native.get_native_id() == os.getpid():
        _main_ident = threads.native.get_ident()


def _after_fork() -> None:
    global _started
    _started = False
    _note_main_thread()
    if registry.automatic:
        _start()


_note_main_thread()
runtime.on_fork(_after_fork)

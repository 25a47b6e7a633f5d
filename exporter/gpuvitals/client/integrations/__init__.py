"""Metrics from the libraries that a program uses, with no change to the program."""

import functools
import importlib
import os
import sys
from collections.abc import Collection, Mapping
from types import ModuleType

from gpuvitals.client import jobs, stacks
from gpuvitals.client.import_hooks import when_imported
from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.declarations import INTEGRATIONS
from gpuvitals.client.integrations.options import Options
from gpuvitals.client.integrations.patching import Patches
from gpuvitals.client.log import warn_once
from gpuvitals.client.runtime import PROCESS

__all__ = ["instrument"]

_hooked: set[str] = set()


def instrument(
    pipeline: str | None = None,
    *,
    variant: str = "default",
    p95: Mapping[str, float] | None = None,
    p99: Mapping[str, float] | None = None,
    disable: Collection[str] = (),
    snapshot_interval: float | None = None,
) -> None:
    """Do what `gpuvitals run` does, for this process and those that it starts from now on.

    Libraries may be imported before or after. A later call replaces the options of an earlier one.

    Args:
        pipeline: The `pipeline` label. By default the program's name.
        variant: The `variant` label.
        p95: Objectives in seconds, by stage: `{"resize": 0.02}`.
        p99: The same for the 99th percentile.
        disable: Integrations to leave out, such as pillow. `gpuvitals run --help` lists them.
        snapshot_interval: As for `watch_allocator`.
    """
    disabled = (disable,) if isinstance(disable, str) else tuple(disable)
    options = Options(
        pipeline, variant, p95 or {}, p99 or {}, disabled, snapshot_interval
    ).checked()
    options.export(os.environ)
    if not jobs.current():
        os.environ[jobs.VARIABLE] = jobs.new()
        if PROCESS.reports:
            PROCESS.claim(lambda writer: writer.set_job(jobs.current()))
    _start(options)


def follow_parent() -> None:
    """Instrument a Python that is starting up below `gpuvitals run` or `instrument`."""
    PROCESS.hides_threads = True
    _start(Options.inherited())


def _start(options: Options) -> None:
    session.current = session.Session(options)
    for name, integration in INTEGRATIONS.items():
        if name not in options.disable and name not in _hooked:
            if not integration.repeats:
                _hooked.add(name)
            for module, adapter in integration.hooks.items():
                when_imported(module, functools.partial(_adapt, name, adapter))
    stacks.watch_whole_program(session.current.automatic)


def _adapt(name: str, adapter: str, module: ModuleType) -> None:
    if name in session.left_alone:
        return
    try:
        ours, _, function = adapter.partition(".")
        patches = Patches()
        getattr(importlib.import_module(f"{__name__}.{ours}"), function)(module, patches)
        patches.apply()
    except Exception as error:
        session.left_alone.add(name)
        library = module.__name__.partition(".")[0]
        version = vars(sys.modules.get(library, module)).get("__version__", "of unknown version")
        warn_once(
            f"integration {library}",
            "%s %s is not built as gpuvitals expects, so it is left alone: %s. It supports %s",
            library,
            version,
            error,
            INTEGRATIONS[name].versions,
        )

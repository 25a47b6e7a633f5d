"""Metrics from the libraries that a program uses, with no change to the program."""

import functools
import importlib
import os
import sys
from collections.abc import Collection, Mapping
from types import ModuleType

from gpuvitals.client.import_hooks import when_imported
from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.options import Options
from gpuvitals.client.integrations.patching import Patches

__all__ = ["instrument"]

# By integration: the library's modules, each with the function of ours that adapts it.
_HOOKS = {
    "pillow": {"PIL.Image": "patch_image", "PIL.ImageFile": "patch_image_file"},
    "opencv": {"cv2": "patch"},
    "torchvision": {"torchvision": "patch", "torchvision.transforms.v2.functional": "patch_v2"},
    "dataloader": {"torch.utils.data": "patch"},
    "cuda": {"torch": "watch"},
}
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
        disable: Integrations to leave out: pillow, opencv, torchvision, dataloader, cuda.
        snapshot_interval: As for `watch_allocator`.
    """
    disabled = (disable,) if isinstance(disable, str) else tuple(disable)
    options = Options(
        pipeline, variant, p95 or {}, p99 or {}, disabled, snapshot_interval
    ).checked()
    options.export(os.environ)
    _start(options)


def follow_parent() -> None:
    """Instrument a Python that is starting up below `gpuvitals run` or `instrument`."""
    _start(Options.inherited())


def _start(options: Options) -> None:
    session.current = session.Session(options)
    for integration, hooks in _HOOKS.items():
        if integration not in options.disable and integration not in _hooked:
            # The cuda integration patches nothing, so it runs again to pick up the new options.
            if integration != "cuda":
                _hooked.add(integration)
            for module, function in hooks.items():
                when_imported(module, functools.partial(_adapt, integration, function))


def _adapt(integration: str, function: str, module: ModuleType) -> None:
    if integration in session.left_alone:
        return
    try:
        # Import the client now, so that no later call in the program has to import it or fails
        # while doing so.
        importlib.import_module("gpuvitals.client.pipeline")
        patches = Patches()
        getattr(importlib.import_module(f"{__name__}.{integration}"), function)(module, patches)
        patches.apply()
    except Exception as error:
        from gpuvitals.client.log import warn_once

        session.left_alone.add(integration)
        library = module.__name__.partition(".")[0]
        version = getattr(sys.modules.get(library), "__version__", "of unknown version")
        warn_once(
            f"integration {integration}",
            "%s %s is not built as gpuvitals expects, so it is left alone: %s",
            library,
            version,
            error,
        )

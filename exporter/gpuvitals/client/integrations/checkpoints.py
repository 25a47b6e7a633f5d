"""Saving a model. It is a stage of its own, and its time is left out of the step."""

import contextlib
import functools
import sys
import threading
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.patching import Function, Patches
from gpuvitals.client.integrations.steps import this_thread


def patch_torch(module: ModuleType, patches: Patches) -> None:
    patches.wrap("save", functools.partial(_saving, "checkpoint"), module, sys.modules["torch"])


def patch_distributed(module: ModuleType, patches: Patches) -> None:
    patches.wrap("save", functools.partial(_saving, "checkpoint"), module.state_dict_saver, module)


def patch_lightning(module: ModuleType, patches: Patches) -> None:
    patches.wrap("save_checkpoint", functools.partial(_saving, "lightning"), module.Trainer)


def patch_transformers(module: ModuleType, patches: Patches) -> None:
    patches.wrap("_save_checkpoint", functools.partial(_saving, "transformers"), module.Trainer)


class _Saving(threading.local):
    active = False


_thread = _Saving()


def _saving(integration: str, original: Function) -> Function:
    @functools.wraps(original)
    def save(*args: Any, **kwargs: Any) -> Any:
        if _thread.active or not _is_checkpoint(kwargs) or not session.current.records(integration):
            return original(*args, **kwargs)
        step = this_thread.step
        try:
            _thread.active = True
            with (
                step.paused() if step else contextlib.nullcontext(),
                session.current.stage("checkpoint").time(),
            ):
                return original(*args, **kwargs)
        finally:
            _thread.active = False

    return save


def _is_checkpoint(options: dict[str, Any]) -> bool:
    """PyTorch pickles each tensor with this option off, and a dataset may cache its samples."""
    return options.get("_use_new_zipfile_serialization", True) and not this_thread.loading

"""A call of a PyTorch model outside a training loop.

Only the outermost call is timed, and not while the model is being trained. The stages `forward` and
`step` get the GPUs on which the process has allocated.
"""

import functools
import sys
import threading
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.patching import Function, Patches
from gpuvitals.client.integrations.steps import declare_gpus, this_thread


class _Calling(threading.local):
    active = False


_thread = _Calling()


def patch(torch: ModuleType, patches: Patches) -> None:
    if hasattr(torch, "nn"):
        patches.wrap("__call__", functools.partial(_calling, torch), torch.nn.Module)


def hide_from_compiler(dynamo: ModuleType, patches: Patches) -> None:
    """All models share our wrapper, so as a compiled function it would use up their recompiles."""
    wrapper = sys.modules["torch"].nn.Module.__call__
    patches.add(dynamo.eval_frame.skip_code, wrapper.__code__)


def _calling(torch: Any, original: Function) -> Function:
    is_tracing, is_grad_enabled = torch.compiler.is_dynamo_compiling, torch.is_grad_enabled
    frame_compiler = torch._C._dynamo.eval_frame.get_eval_frame_callback

    # Under `torch.compile`, only the outermost call is timed. The first test is all that it traces.
    @functools.wraps(original)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_tracing() or _thread.active or frame_compiler():
            return original(self, *args, **kwargs)
        step = this_thread.step
        trains = is_grad_enabled() and getattr(self, "training", False)
        timed = False
        if step and step.is_running:
            if trains and not step.loader.trains and _is_model(self):
                step.loader.note_training()
        elif not (trains or this_thread.loading):
            timed = session.current.records("forward") and _is_model(self)
        try:
            _thread.active = True
            if not timed:
                return original(self, *args, **kwargs)
            declare_gpus("forward")
            with session.current.stage("forward").time():
                return original(self, *args, **kwargs)
        finally:
            _thread.active = False

    return call


def _is_model(module: Any) -> bool:
    """Transforms and losses are modules too, but have no weights."""
    try:
        return next(iter(module.parameters()), None) is not None
    except Exception:  # A subclass may use the name for something else, or refuse.
        return False

"""torchvision's own codecs and tensor kernels. Its work on Pillow images is counted by Pillow."""

import functools
import math
import sys
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations.calls import timed
from gpuvitals.client.integrations.patching import Function, Patches

_CODECS = {
    "decode": ("read_image", "decode_image", "decode_jpeg", "decode_png"),
    "compress": ("encode_jpeg", "encode_png", "write_jpeg", "write_png"),
}
_NEWER_DECODERS = ("decode_gif", "decode_webp", "decode_avif", "decode_heic")


def patch(module: ModuleType, patches: Patches) -> None:
    owners = (module.io.image, module.io)
    for stage, names in _CODECS.items():
        for name in names:
            patches.wrap(name, functools.partial(_eager_only, stage), *owners)
    for name in _NEWER_DECODERS:
        if hasattr(module.io.image, name):
            patches.wrap(name, functools.partial(_eager_only, "decode"), *owners)
    patches.wrap("resize", _resizing, module.transforms._functional_tensor)


def patch_v2(module: ModuleType, patches: Patches) -> None:
    patches.wrap("resize_image", _resizing, module._geometry, module)
    # Transforms find their kernel in a table that was filled at import.
    kernels = module._utils._KERNEL_REGISTRY[module.resize]
    for image_type in (sys.modules["torch"].Tensor, module._geometry.tv_tensors.Image):
        patches.add(kernels.__setitem__, image_type, _resizing(kernels[image_type]))


def _resizing(original: Function) -> Function:
    return _eager_only("resize", original)


def _pixels(image: Any) -> int | None:
    """Of an image or a batch of them. An encoded file is a tensor of one dimension."""
    if not isinstance(image, sys.modules["torch"].Tensor) or len(shape := image.shape) < 3:
        return None
    return int(math.prod(shape[:-3]) * shape[-2] * shape[-1])


def _eager_only(stage: str, original: Function) -> Function:
    """Time a function, but let TorchScript and torch.compile see the original."""
    is_compiling = sys.modules["torch"].compiler.is_compiling
    work = timed("torchvision", stage, original, pixels=_pixels)

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return original(*args, **kwargs)
        return work(*args, **kwargs)

    vars(call)["__prepare_scriptable__"] = lambda: original
    return call

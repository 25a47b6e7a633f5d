"""OpenCV. It reports an unreadable or unwritable image by its result, and raises nothing."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations.calls import timed
from gpuvitals.client.integrations.patching import Function, Patches

_FUNCTIONS: dict[str, tuple[str, Callable[[Any], bool] | None]] = {
    "imread": ("decode", lambda image: image is None),
    "imdecode": ("decode", lambda image: image is None),
    "resize": ("resize", None),
    "imwrite": ("compress", lambda written: written is False),
    "imencode": ("compress", lambda result: isinstance(result, tuple) and not any(result[:1])),
}


def patch(module: ModuleType, patches: Patches) -> None:
    for name in _FUNCTIONS:
        patches.wrap(name, functools.partial(_Builtin, name), module)


def _pixels(image: Any) -> int | None:
    """An encoded file is an array too, of one column or one dimension."""
    shape = getattr(image, "shape", None)
    is_image = type(shape) is tuple and len(shape) > 1 and shape[1] > 1
    return shape[0] * shape[1] if shape and is_image else None


class _Builtin:
    """Like a C function, it does not bind as a method, and it pickles by name."""

    def __init__(self, name: str, original: Function) -> None:
        functools.update_wrapper(self, original)
        self.__module__ = "cv2"
        self._name = name
        stage, failed = _FUNCTIONS[name]
        self._call = timed("opencv", stage, original, failed, pixels=_pixels)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name

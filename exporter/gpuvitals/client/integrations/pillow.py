"""Pillow. It decodes at the first use of an image's pixels, and not when the file is opened.

That time goes to `decode`, and never to the call that sets it off. A file that cannot be opened is
an error of `decode`. `resize` covers `resize`, `reduce` and their callers, such as `thumbnail`.
`compress` covers `save`.
"""

import functools
from types import ModuleType
from typing import Any

from gpuvitals.client.integrations.calls import count_failure, timed
from gpuvitals.client.integrations.patching import Function, Patches


def patch_image(module: ModuleType, patches: Patches) -> None:
    patches.wrap("open", _open, module)
    for method, stage in (("resize", "resize"), ("reduce", "resize"), ("save", "compress")):
        patches.wrap(method, functools.partial(_timed, stage), module.Image)


def patch_image_file(module: ModuleType, patches: Patches) -> None:
    base = module.ImageFile
    # Pillow 11 turned `im` into a property that raises until there are pixels.
    pixels = "_im" if isinstance(getattr(base, "im", None), property) else "im"
    decoding = functools.partial(_decoding, pixels)
    patches.wrap("load", decoding, base)

    # Some formats, such as WebP and TIFF, do the work in a `load` of their own.
    def patch_format(format_class: Any) -> None:
        if "load" in vars(format_class):
            format_class.load = decoding(format_class.load)

    def init_subclass(format_class: Any, /, **kwargs: Any) -> None:
        super(base, format_class).__init_subclass__(**kwargs)
        patch_format(format_class)

    for format_class in _descendants(base):
        patches.add(patch_format, format_class)
    patches.add(setattr, base, "__init_subclass__", classmethod(init_subclass))


def _timed(stage: str, original: Function) -> Function:
    return timed("pillow", stage, original, pixels=_pixels)


def _pixels(image: Any) -> int | None:
    size = getattr(image, "_size", None)
    return size[0] * size[1] if type(size) is tuple and len(size) == 2 else None


def _descendants(base: Any) -> set[type]:
    return {found for child in base.__subclasses__() for found in (child, *_descendants(child))}


def _open(original: Function) -> Function:
    @functools.wraps(original)
    def open(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except Exception as error:
            count_failure("pillow", "decode", error)
            raise

    return open


def _decoding(pixels: str, original: Function) -> Function:
    decode = _timed("decode", original)

    # Nearly every method of an image calls this, and only the first call has work to do.
    @functools.wraps(original)
    def load(self: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(self, "tile", None) or getattr(self, pixels, None) is None:
            return decode(self, *args, **kwargs)
        return original(self, *args, **kwargs)

    return load

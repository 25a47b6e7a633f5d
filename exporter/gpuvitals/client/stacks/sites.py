"""Finds the user's own code in a stack, and the library function that it calls."""

import builtins
import functools
import os
import sys
from types import CodeType

from gpuvitals.client.stacks import bytecode
from gpuvitals.client.stacks.frames import Stack
from gpuvitals.client.thread_state import is_client
from gpuvitals.programs import program_name
from gpuvitals.segment.code import Site

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_LAUNCHERS = os.path.dirname(sys.executable or os.__file__)
_INSTALLED = ("/site-packages/", "/dist-packages/")
_GENERATED = ("<eval_with_key>", "/torchinductor_")


@functools.lru_cache(maxsize=4096)
def library_module(filename: str) -> str | None:
    """The name of the library's module that is in this file. None for the user's own code."""
    if filename.startswith("<frozen "):
        return filename.removeprefix("<frozen ").removesuffix(">")
    for folder in (*_INSTALLED, _STANDARD_LIBRARY):
        if folder in filename:
            path = filename.rpartition(folder)[2].removesuffix(".py").removesuffix("/__init__")
            return path.replace("/", ".")
    # `python -c` gives its code this name, and so do dataclasses to the methods that they make.
    made = filename == "<string>" and program_name(sys.orig_argv) != "inline"
    made = made or any(part in filename for part in _GENERATED)
    return "" if made or is_client(filename) or os.path.dirname(filename) == _LAUNCHERS else None


def is_standard(filename: str) -> bool:
    """Whether the file is part of Python itself."""
    return bool(library_module(filename)) and not any(each in filename for each in _INSTALLED)


def own_frame(stack: Stack) -> int | None:
    """The position of the innermost frame that is the user's own."""
    own = (at for at, frame in enumerate(stack) if library_module(frame[0].co_filename) is None)
    return next(own, None)


def is_importing(stack: Stack, own: int | None) -> bool:
    return any(code.co_filename == "<frozen importlib._bootstrap>" for code, *_ in stack[:own])


def site_of(stack: Stack, own: int | None) -> Site:
    """With no code of the user's on the stack, it is the innermost library function."""
    below = [frame for frame in stack[:own] if not is_client(frame[0].co_filename)]
    if own is None and not below:
        return Site()
    code, instruction, *_ = below[0] if own is None else stack[own]
    calls = ""
    if own is not None and below:
        calls = _library_function(below[::-1])
    elif own is not None:
        calls = bytecode.outline(code).callee(instruction) or ""
        if calls in (bytecode.ENTER, bytecode.NEXT) or hasattr(builtins, calls):
            calls = ""
    file = os.path.basename(code.co_filename)
    return Site(function_name(code), file, bytecode.line_of(code, instruction), calls)


def function_name(code: CodeType) -> str:
    """A comprehension or a lambda goes by the function that it is in."""
    if not code.co_name.startswith("<"):
        return code.co_name
    names = (name for name in reversed(code.co_qualname.split(".")) if not name.startswith("<"))
    return next(names, "<lambda>" if code.co_name == "<lambda>" else "<module>")


def _library_function(outermost_first: Stack) -> str:
    """The first that is public, which passes over decorators' wrappers."""
    codes = [frame[0] for frame in outermost_first]
    code = next(filter(_is_public, codes), codes[0])
    packages = filter(None, (library_module(code.co_filename) or "").split("."))
    return ".".join([*(name for name in packages if not name.startswith("_")), code.co_qualname])


def _is_public(code: CodeType) -> bool:
    name = code.co_name
    return "<" not in code.co_qualname and (not name.startswith("_") or name.endswith("__"))

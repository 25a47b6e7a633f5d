"""Tells from a rank's stack where it is, and whether it waits for the other ranks.

On CUDA a collective returns at once, and the rank spins in its next call that needs the result. Its
CPU time and its GPU's utilisation then look like work, so only the call's name shows the wait. No
stream is ever synchronised to take a measurement.
"""

import os
import re
from types import CodeType
from typing import NamedTuple

from gpuvitals.client.ranks import polling
from gpuvitals.client.stacks import bytecode, sites
from gpuvitals.client.stacks.frames import Stack
from gpuvitals.client.thread_state import is_client
from gpuvitals.segment import rank
from gpuvitals.segment.code import Site

_WAITS = re.compile(
    r"all_?(reduce|gather)|reduce_scatter|all_?to_?all|barrier|rendezvous|collective|bcast"
    r"|broadcast(?!_(to|arrays|shapes|tensors|in_dim))|synchroni[sz]e|block_until_ready"
    r"|wait_for_(everyone|others|peers|ranks|all)|(^|[._])sync$|_rebuild_buckets"
    r"|(^|\.)(backward|item|tolist|cpu|cuda|to|device_get)$",
    re.IGNORECASE,
)
_WAITS_IN_C = {"wait", "Wait", "Waitall", "Recv", "Reduce", "Gather", "Scatter", "float", "bool"}
"""Calls on PyTorch's and MPI's objects. Python's own waits have a frame in its library."""
_COLLECTIVES_MODULE = "torch.distributed.distributed_c10d"
_IO_CALLS = re.compile(
    r"(p?read|p?write|recv|send).*|open|close|flush|f(data)?sync|l?stat|listdir|scandir|rename|unlink"
    r"|connect(_ex)?|getaddrinfo|do_handshake|print|fromfile|tofile|save(_file)?|load(_file)?"
)
_IO_MODULES = re.compile(
    r"(socket|ssl|http|shutil|pathlib|tarfile|zipfile|gzip|urllib3?|requests|httpx|httpcore|grpc"
    r"|botocore|s3transfer|fsspec|h5py|safetensors|torch\.serialization"
    r"|torch\.distributed\.checkpoint)(\.|$)"
)
_MOST_KEPT = 1024


class Place(NamedTuple):
    key: int = 0
    """Differs from one place to the next, but not within a wait."""
    call: int = rank.UNKNOWN
    site: Site = Site()
    stack: tuple[Site, ...] = ()
    in_backward: bool = False

    @property
    def waits(self) -> bool:
        return self.call in (rank.WAITING, rank.POLLING)


_places: dict[tuple[tuple[int, int], ...], Place] = {}


def of(stack: Stack) -> Place:
    key = tuple([(id(code), instruction) for code, instruction, _ in stack])
    if (place := _places.get(key)) is None:
        if len(_places) >= _MOST_KEPT:
            _places.clear()
        place = _places[key] = _read(stack)
    return place


def _read(stack: Stack) -> Place:
    polled = polling.find(stack)
    stack = stack[polled.depth :] if polled else stack
    own = sites.own_frame(stack)
    site = sites.site_of(stack, own)
    frames = [_frame(code, at) for code, at, _ in stack if not is_client(code.co_filename)]
    if polled:
        frames[0] = frames[0]._replace(line=polled.line)
        site = site._replace(calls="", line=polled.line) if not own else site
    wait = _wait(stack, own, polled=bool(polled))
    if wait is not None:
        call, site = rank.WAITING, site._replace(calls=wait)
    elif polled:
        call = rank.POLLING
    else:
        call = rank.IO if _is_io(stack, own) else rank.OTHER
    return Place(hash(tuple(frames)), call, site, _shown(stack, frames), wait == "backward")


def _frame(code: CodeType, instruction: int) -> Site:
    file = os.path.basename(code.co_filename)
    return Site(sites.function_name(code), file, bytecode.line_of(code, instruction))


def _shown(stack: Stack, frames: list[Site]) -> tuple[Site, ...]:
    """The user's frames, after the innermost one of an installed library if it is in one.

    Without that one, all the ranks of a loop that a library runs would seem to be in one place.
    """
    codes = (code for code, *_ in stack if not is_client(code.co_filename))
    shown: list[Site] = []
    for code, frame in zip(codes, frames, strict=True):
        own = sites.library_module(code.co_filename) is None
        if own or not (shown or sites.is_standard(code.co_filename)):
            shown.append(frame)
    return tuple(shown[: rank.MOST_FRAMES])


def _wait(stack: Stack, own: int | None, *, polled: bool) -> str | None:
    """The name of the call that waits. It is empty if that is the user's own function.

    Frames outside the user's innermost one say nothing: a hook may do anything within `backward`.
    """
    in_own_wait = own is not None and _WAITS.search(stack[own][0].co_qualname)
    for code, *_ in reversed(stack[:own]):
        name, module = code.co_name, sites.library_module(code.co_filename)
        if _WAITS.search(name) or (module == _COLLECTIVES_MODULE and not name.startswith("_")):
            return name
        if _WAITS.search(whole := code.co_qualname.rpartition("<locals>.")[2]):
            return "" if in_own_wait else whole
    callee = "" if polled else _callee(stack)
    name = callee.rpartition(".")[2]
    if _WAITS.search(name):
        return name
    if in_own_wait:
        return ""
    in_c = name in _WAITS_IN_C and not sites.is_standard(stack[0][0].co_filename)
    return callee if in_c else None


def _is_io(stack: Stack, own: int | None) -> bool:
    modules = [sites.library_module(code.co_filename) or "" for code, *_ in stack[:own]]
    # A queue between processes is a pipe, but a wait on it is a wait for another process.
    if any(module.startswith("multiprocessing.") for module in modules[:1]):
        return False
    name = _callee(stack).rpartition(".")[2]
    return bool(_IO_CALLS.fullmatch(name)) or any(map(_IO_MODULES.match, modules))


def _callee(stack: Stack) -> str:
    code, instruction, _ = stack[0]
    return bytecode.outline(code).callee(instruction) or ""

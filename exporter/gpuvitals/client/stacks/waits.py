"""Tells from a stack whether its thread waits, and for what kind of thing."""

import enum
import re

from gpuvitals.client.stacks import bytecode, sites
from gpuvitals.client.stacks.frames import Stack


class Wait(enum.Enum):
    INPUT = "for something to do, or for room to put its result"
    EVENT = "for another thread, a timer or any of many sockets"
    POOL = "for a pool's results"
    LOCK = "for a lock"
    SLEEP = "for some time to pass"
    RECEIVE = "for data, which may be an answer or the next piece of work"
    ANSWER = "for a server or a command that it has asked"


def _table(**names: str) -> dict[str, Wait]:
    return {name: Wait[wait] for wait, text in names.items() for name in text.split()}


_BY_CALL = _table(
    INPUT="get input accept _accept pause sigwait sigwaitinfo sigtimedwait",
    EVENT="wait waitpid wait4 waitid select poll control run_until_complete run_forever",
    LOCK=f"acquire flock lockf {bytecode.ENTER}",
    SLEEP="sleep",
    RECEIVE="recv recv_into recvfrom recvmsg recv_multipart read readline readinto consume",
)
"""By the name of the function without a frame that the innermost frame calls."""

_BY_MODULE = {
    "threading": _table(EVENT="wait join _shutdown", LOCK="acquire __enter__"),
    "queue": _table(INPUT="get put join"),
    "multiprocessing.queues": _table(INPUT="get put join"),
    "multiprocessing.connection": _table(INPUT="recv recv_bytes poll", EVENT="wait"),
    "multiprocessing.pool": _table(POOL="get wait next join"),
    "concurrent.futures._base": _table(POOL="result wait as_completed __exit__"),
    "asyncio.locks": _table(LOCK="acquire", EVENT="wait"),
    "asyncio.queues": _table(INPUT="get put join"),
    "asyncio.tasks": _table(SLEEP="sleep", EVENT="wait"),
    "gevent.hub": _table(EVENT="run"),
    "http.client": _table(ANSWER="getresponse read readinto"),
    "httpcore._sync.http11": _table(ANSWER="_receive_event"),
    "subprocess": _table(ANSWER="run call communicate"),
}
"""Library functions that say better what the wait below them is for. The outermost decides."""

_ONLY_WAIT = {"threading", "selectors", "gevent.hub", "multiprocessing.connection"}
"""Modules in which any call that lasts is a wait, whatever its name."""
_ALWAYS_WAIT = {"sleep", "acquire", "run_until_complete", "run_forever", bytecode.ENTER}
_PACING = re.compile("wait|pace|sleep|throttle|limit|tick|idle|poll|delay|backoff|pause|nap")


def wait_of(stack: Stack, own: int | None, *, mostly_running: bool) -> Wait | None:
    """None unless the names show a wait.

    Names such as `get` and `select` have other uses, so outside the standard library's waits they
    count only for a thread that is not `mostly_running`.
    """
    code, instruction, _ = stack[0]
    module = sites.library_module(code.co_filename)
    # Reading bytecode takes time, and most functions have no name that could be a wait.
    if own != 0 and module not in _ONLY_WAIT and _BY_CALL.keys().isdisjoint(code.co_names):
        return _named_by_library(stack, own, None) if not mostly_running else None
    callee = bytecode.outline(code).callee(instruction)
    if callee is None:
        return None
    name = callee.rpartition(".")[2]
    if module in _ONLY_WAIT:
        return _named_by_library(stack, own, Wait.EVENT)
    if name not in _ALWAYS_WAIT and mostly_running:
        return None
    wait = Wait.RECEIVE if callee == bytecode.NEXT else _BY_CALL.get(name)
    return _named_by_library(stack, own, wait)


def awaited(stack: Stack, own: int | None) -> Wait | None:
    return _named_by_library(stack, own, None)


def _named_by_library(stack: Stack, own: int | None, wait: Wait | None) -> Wait | None:
    for code, *_ in stack[:own]:
        if names := _BY_MODULE.get(sites.library_module(code.co_filename) or ""):
            wait = names.get(code.co_name, wait)
    return wait


def is_in_loop(stack: Stack) -> bool:
    return any(bytecode.outline(code).loops_around(at) for code, at, *_ in stack)


def is_pacing(stack: Stack, own: int | None) -> bool:
    """Whether a sleep looks like a loop's pause, rather than a part of one item's work."""
    names = (sites.function_name(frame[0]) for frame in stack[: None if own is None else own + 1])
    return is_in_loop(stack[:1]) or any(_PACING.search(name.lower()) for name in names)

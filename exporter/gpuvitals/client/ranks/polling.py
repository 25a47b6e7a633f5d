"""Finds a `while` loop that only asks whether something is ready.

Its stack changes all the time, and would pass for a sign of work.
"""

import dis
import re
from types import CodeType
from typing import NamedTuple

from gpuvitals.client.stacks import bytecode, sites
from gpuvitals.client.stacks.frames import Stack

_QUESTION = re.compile(
    r".*(done|ready|complete|finished|arrived|exists).*|query|poll|[Tt]est(all)?|is_?file|listdir"
    r"|glob|getsize|unpack(_from)?"
)
_CLOCK = re.compile(r"(time|monotonic|perf_counter|process_time|thread_time)(_ns)?")
_CHEAP = {"sleep", "sched_yield", "len", "min", "max", "all", "any", "sum", "range", "list", "int"}
_CHEAP |= {"join", "str", "getppid", ""}
_MOST_LINES = 8
_DEEPEST = 12
_MOST_KEPT = 1024


class Polling(NamedTuple):
    depth: int
    """The position of the loop's frame in the stack."""
    line: int


_known: dict[tuple[int, bytes, range], bool] = {}


def find(stack: Stack) -> Polling | None:
    """The outermost one, since a question may have a loop of its own."""
    for depth, (code, instruction, _) in reversed(list(enumerate(stack[:_DEEPEST]))):
        if sites.library_module(code.co_filename) is None:
            for lines in reversed(bytecode.outline(code).loops_around(instruction)):
                if len(lines) <= _MOST_LINES and _is_polling(code, lines):
                    return Polling(depth, lines.start)
    return None


def _is_polling(code: CodeType, lines: range) -> bool:
    key = id(code), code.co_linetable, lines
    if key not in _known:
        if len(_known) >= _MOST_KEPT:
            _known.clear()
        _known[key] = _read(code, lines)
    return _known[key]


def _read(code: CodeType, lines: range) -> bool:
    outline = bytecode.outline(code)
    inside = [each for each in dis.get_instructions(code) if outline.line(each.offset) in lines]
    operations = " ".join(each.opname for each in inside)
    calls = {outline.callees.get(each.offset, "").rpartition(".")[2] for each in inside} - _CHEAP
    questions = set(filter(_QUESTION.fullmatch, calls))
    clocks = set(filter(_CLOCK.fullmatch, calls))
    if "_IF_" not in operations or calls - questions - clocks:
        return False
    # With no question, it may read shared memory. But one that counts, or watches a clock, works.
    return bool(questions) or not (clocks or "STORE_" in operations)

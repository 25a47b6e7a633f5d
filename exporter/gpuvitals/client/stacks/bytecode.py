"""What a function's bytecode says about the instruction that a frame is at.

A function written in C has no frame, so only its caller's bytecode can name it.
"""

import dis
import sys
from bisect import bisect_left, bisect_right
from types import CodeType
from typing import NamedTuple

ENTER, NEXT = "__enter__", "__next__"
_CALLS = {"CALL", "PRECALL", "CALL_KW", "CALL_FUNCTION_EX"}
_NAMES = {"LOAD_GLOBAL", "LOAD_NAME"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
_HANDLERS = {"PUSH_EXC_INFO", "CLEANUP_THROW"} if sys.version_info >= (3, 12) else set()
"""From Python 3.12 on, handlers follow the function's body, and jump back into it."""
_MOST_OUTLINES = 1024


class Outline(NamedTuple):
    """It holds only numbers and names, and so keeps nothing of the program alive."""

    offsets: list[int]
    lines: list[int]
    callees: dict[int, str]
    """By offset. The name is empty if what is called is a local variable or an expression."""
    loops: list[range]
    """The lines of each loop."""

    def line(self, instruction: int) -> int:
        return self.lines[self._index(instruction)]

    def callee(self, instruction: int) -> str | None:
        """None if the instruction calls nothing."""
        return self.callees.get(self.offsets[self._index(instruction)])

    def loops_around(self, instruction: int) -> list[range]:
        """The innermost first."""
        line = self.line(instruction)
        return sorted((loop for loop in self.loops if line in loop), key=len)

    def _index(self, instruction: int) -> int:
        return max(bisect_right(self.offsets, instruction) - 1, 0)


_outlines: dict[tuple[int, bytes], Outline] = {}


def outline(code: CodeType) -> Outline:
    key = id(code), code.co_linetable  # Another function may get the id of one that is gone.
    found = _outlines.get(key)
    if found is None:
        if len(_outlines) >= _MOST_OUTLINES:
            _outlines.clear()
        found = _outlines[key] = _read(code)
    return found


def line_of(code: CodeType, instruction: int) -> int:
    """For code that is seen too rarely to be worth an outline."""
    lines = (line for _, end, line in code.co_lines() if instruction < end and line)
    return next(lines, code.co_firstlineno)


def _read(code: CodeType) -> Outline:
    offsets: list[int] = []
    lines: list[int] = []
    callees: dict[int, str] = {}
    loops: dict[int, int] = {}
    # A call starts at the same place in the source as the expression that it calls.
    names: dict[tuple[int | None, int | None], str] = {}
    previous, in_body = "", True
    for each in dis.get_instructions(code):
        where, operation = each.positions or dis.Positions(), each.opname
        start = where.lineno, where.col_offset
        offsets.append(each.offset)
        lines.append(where.lineno or (lines[-1] if lines else code.co_firstlineno))
        if operation in _NAMES:
            names[start] = each.argval
        elif operation in _ATTRIBUTES:
            names[start] = f"{names[start]}.{each.argval}" if names.get(start) else each.argval
        elif operation == "BEFORE_WITH" or (operation == "CALL" and previous == "LOAD_SPECIAL"):
            callees[each.offset] = ENTER
        elif operation in _CALLS:
            # Python 3.11 calls from either of its two instructions, so the first keeps the name.
            name = names.get(start, "") if operation == "PRECALL" else names.pop(start, "")
            callees[each.offset] = name
        elif operation == "FOR_ITER":
            callees[each.offset], loops[each.offset] = NEXT, each.argval - 2
        elif operation in _HANDLERS:
            in_body = False
        elif in_body and "JUMP_BACKWARD" in operation and "NO_INTERRUPT" not in operation:
            loops[each.argval] = max(each.offset, loops.get(each.argval, 0))
        previous = operation
    spans = (lines[bisect_left(offsets, a) : bisect_right(offsets, b)] for a, b in loops.items())
    lines_of_loops = dict.fromkeys(range(min(each), max(each) + 1) for each in spans if each)
    return Outline(offsets, lines, callees, list(lines_of_loops))

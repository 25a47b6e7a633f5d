"""How the command ended, in figures and in words."""

import signal
from dataclasses import dataclass

from gpuvitals.run.program import CANNOT_EXECUTE, NOT_FOUND

_MEANINGS = {
    CANNOT_EXECUTE: "a command could not be executed",
    NOT_FOUND: "a command was not found",
}


@dataclass(frozen=True, slots=True)
class Ending:
    exit_code: int | None
    signal: str | None
    """The signal that killed the command."""
    interrupted_by: str | None
    """The signal that asked the command to end. It may have exited by itself after that."""
    summary: str


def ending_of(result: int, interrupted_by: int | None) -> Ending:
    """`result` is that of `Child.run`."""
    killer = _name(-result) if result < 0 else None
    interrupt = _name(interrupted_by) if interrupted_by else None
    if killer:
        how = f"was killed by {killer}"
    elif result in _MEANINGS:
        how = f"ended with exit status {result}: {_MEANINGS[result]}"
    else:
        how = f"{'failed' if result and not interrupt else 'ended'} with exit status {result}"
    if interrupt:
        how = f"was interrupted by {interrupt}" + ("" if killer == interrupt else f", and {how}")
    return Ending(None if killer else result, killer, interrupt, f"The command {how}.")


def _name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")

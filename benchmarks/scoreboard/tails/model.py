"""What a case declares: how to run a program, and what is true of its tail."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TailTruth:
    """With no cause, the program has no tail. Any other field that is empty is not checked."""

    cause: str | None = None
    # Any one of these is right.
    stages: tuple[str, ...] = ()
    # If the answer has code, the first entry must be in this function.
    function: str | None = None
    queue: str | None = None
    # The answer must have code, as for a blocked event loop.
    needs_code: bool = False
    # The stage of a saturated pipeline. Its verdict must name it, and need not give a cause.
    bottleneck: str | None = None


@dataclass(frozen=True)
class TailCase:
    name: str
    # Python's arguments. A free `port` fills that field.
    command: str
    truth: TailTruth
    # The flags of `gpuvitals run`, or None for a program that is instrumented by hand.
    run: str | None = None
    # For a server, the arguments of programs/clients.py.
    load: str | None = None
    # The exporter reads the NVML stand-in, whose state the program sets.
    gpu: bool = False
    # It takes minutes, so it runs only when it is asked for.
    long: bool = False

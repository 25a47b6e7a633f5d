"""What the rest of the client and the sampler tell each other."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from gpuvitals.client import runtime
from gpuvitals.segment.code import Site
from gpuvitals.segment.layout import Subject

PipelineName = tuple[str, ...]
"""Its name and its variant."""

pipelines: dict[PipelineName, None] = {}
"""Those that this process takes part in."""
roles: dict[Subject, str] = {}
"""Of the stages whose role is not `work`."""
helpers: dict[int, Subject] = {}
"""By thread: the stage that it works for, although another thread holds the timer."""
on_look: Callable[[Any], None] | None = None
"""The sampler calls it with each `Look`, at once."""
gil_taken: deque[bool] = deque(maxlen=8)
"""Whether each look had to wait for the GIL, until the process's figures take them."""


class Sighting(NamedTuple):
    """Where a thread, or one of its suspended tasks, was at one moment."""

    time: float
    thread: int
    task: int
    site: Site
    running: bool = False


sightings: deque[Sighting] = deque(maxlen=4096)
"""The recent ones, the oldest first, in which the code of slow items is looked up."""


class Automatic:
    """The pipeline of `gpuvitals run`. It appears only when there is something to show."""

    def __init__(self, name: PipelineName, show: Callable[[], object]) -> None:
        self.name = name
        self.show = show


automatic: Automatic | None = None


def pipeline_for_untimed_work() -> PipelineName | None:
    """For a thread that has run no stage. None if the program has several that it may belong to."""
    ours = automatic.name if automatic else None
    declared = [name for name in pipelines.copy() if name != ours]
    if len(declared) > 1:
        return None
    return declared[0] if declared else ours


for _each in (pipelines, helpers, gil_taken, sightings):
    runtime.on_fork(_each.clear)

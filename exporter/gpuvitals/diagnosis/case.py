"""A bottleneck that has been found, with all that is needed to explain it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gpuvitals.catalog import host
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.bottleneck import GIL_TAKEN, Bottleneck
from gpuvitals.diagnosis.profile import ON_THREADS, Profile
from gpuvitals.diagnosis.report import UNTIMED, Code, Forecast, Split
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import count, percent

_SHORT_PASSES = 0.1
"""With more passes a second than this, starting a loader's workers for each would matter."""


@dataclass(frozen=True)
class Case:
    window: Window
    bottleneck: Bottleneck
    stages: Sequence[load.StageLoad]
    profile: Profile
    config: AlertConfig

    @property
    def stage(self) -> load.StageLoad:
        return self.bottleneck.worker

    @property
    def split(self) -> Split | None:
        return self.stage.split

    @cached_property
    def program(self) -> load.ProgramLoad:
        return load.measure_program(self.window, self.stage)

    @cached_property
    def code(self) -> tuple[Code, ...]:
        doing = self.stage if self.stage.role == "fetch" else self.bottleneck.stage
        kinds = ON_THREADS if self.bottleneck.limit in ("event loop", "gil") else ()
        return self.profile.code(doing.name, *kinds)

    def top_code(self, sentence: str) -> str:
        return sentence.format(self.code[0].where) if self.code else ""

    @cached_property
    def used_cores(self) -> float:
        used = self.stage.busy if self.program.cpu is None else self.program.cpu
        # The CPU time of the commands that it runs is not its own, but is among the host's.
        if self.code and (self.code[0].calls or "").startswith(("subprocess.", "os.system")):
            return max(used, self.window.rate(host.CPU_BUSY) or 0.0)
        return used

    @cached_property
    def idle_cores(self) -> float:
        return load.idle_cores(self.window, self.program, self.used_cores)

    @property
    def sleeps_in_its_calls(self) -> bool:
        """Most of its time is seen in calls that wait, such as for a server's answer."""
        times = self.profile.total(self.stage.name, *ON_THREADS)
        return times.asleep > times.wall / 2

    @property
    def is_kept_from_running(self) -> bool:
        """It wants the CPU, and its threads queue for it or for the GIL."""
        split, wanted = self.split, self.stage.running >= 0.5 * self.used_cores
        if not split or split.cpu > 0.5 or not wanted or self.sleeps_in_its_calls:
            return False
        return split.core_wait >= split.cpu / 2 or self.program.gil_taken >= GIL_TAKEN

    @property
    def can_have_workers(self) -> bool:
        """A step must wait for the one before it, and we do not know what untimed code does."""
        if self.stage.role == "task" and not (self.stage.items or self.stage.backlog):
            return False  # It has no further task to give them.
        return self.stage.role not in ("step", "checkpoint", "untimed")

    @property
    def loader_name(self) -> str:
        view = self.bottleneck.loader
        others = load.measure_loaders(self.window, self.stage.labels[:3], 1)[1:]
        return str(view) if view and others else self.bottleneck.stage.name

    @property
    def workload(self) -> str:
        stage, view = self.stage, self.bottleneck.loader
        if self.bottleneck.limit == "event loop":
            name = "Code in no stage" if stage.name == UNTIMED else stage.name
            return f"{name} takes {percent(stage.saturation)} of the event loop's time"
        if not stage.workers:
            return f"{stage.name} has {count(stage.busy, 'item')} in flight"
        if stage.name == UNTIMED:
            threads = count(stage.workers, "thread")
            return f"Code in no stage takes {percent(stage.saturation)} of the time of {threads}"
        if stage.role in ("loader", "checkpoint"):
            name = self.loader_name if view else stage.name
            share = view.waited if view else stage.saturation
            return f"{name} takes {percent(share)} of the loop's time"
        if view and self.loader_name != self.bottleneck.stage.name:
            waited, workers = percent(view.waited), count(view.workers, "worker")
            return f"{self.loader_name} keeps the loop waiting {waited} of the time on {workers}"
        workers = count(stage.workers, "worker")
        return f"{stage.name} is busy {percent(stage.saturation)} on {workers}"

    def workers_in_words(self, forecast: Forecast) -> str:
        if view := self.bottleneck.loader:
            short = view.passes_per_second > _SHORT_PASSES
            return f"num_workers={forecast.workers}{' and persistent_workers=True' * short}"
        if self.stage.role == "loader":
            return f"{count(forecast.workers, 'worker')} to load ahead of the loop"
        if forecast.processes:
            return f"{forecast.workers} worker processes"
        # A server whose requests wait in a pool has threads, and calls its processes workers.
        in_pool = self.stage.role == "handler" and self.stage.inputs
        return count(forecast.workers, "thread" if in_pool else "worker")

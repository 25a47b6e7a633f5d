"""Invented items, as a client would have kept them."""

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.tail import find_slow_items
from gpuvitals.diagnosis.window import Window
from gpuvitals.segment import item_ring, subjects
from gpuvitals.segment.code import Site
from gpuvitals.segment.item_ring import Parts, SiteTime, Step, Timing
from gpuvitals.segment.layout import Subject
from gpuvitals.snapshot import ITEMS, MOST_SLOW, MOST_USUAL, KeptItems, Snapshot, Timings

PIPE = PipelineLabels("ann", "p", "default")
UUID, PID = "GPU-1", 100


def stage(name="work", size=0.0, at=None, unmeasured=0.0, kind=item_ring.STAGE, **parts):
    seconds = sum(parts.values()) + unmeasured
    sites = (SiteTime(Site(at, "app.py", 12, ""), seconds, False),) if at else ()
    return Step(kind, name, 0.0, seconds, seconds, size, Parts(**parts), sites)


def queue(seconds, ahead, name="inbox"):
    return stage(name, ahead, unmeasured=seconds, kind=item_ring.QUEUE)


def untimed(kind=item_ring.UNTIMED, **parts):
    return stage("", kind=kind, **parts)


class History:
    """Items that follow each other, `gap` seconds apart."""

    def __init__(self, objective=0.05, gap=0.2):
        self.objective, self.gap, self.now = objective, gap, 1000.0
        self.timings, self.throttled, self.capacities = {}, 0.0, {}
        self.workers, self.depth_is_known, self.on_gpu = {"work": 1}, ["inbox"], "work"
        self.changes, self.spells, self.processes = [], [], ()

    def add(self, *steps, name=ITEMS, start=None, item=0, weight=1.0):
        placed, seconds = [], 0.0
        for step in steps:
            placed.append(step._replace(start=seconds))
            seconds += step.seconds
        late = name == ITEMS and seconds > (self.objective or seconds)
        kind = subjects.STAGE if name else subjects.PIPELINE
        timing = Timing(
            *(Subject(kind, (*PIPE[1:], name)), item, PID, 1, start or self.now, seconds),
            *(late or not (self.objective and name == ITEMS), late, weight, weight, False),
            *(f"trace-{seconds:g}", tuple(placed)),
        )
        self.timings.setdefault(name, []).append(timing)
        if start is None:
            self.now += seconds + self.gap
        return timing

    def play(self, usual, slow, rounds=10, every=10):
        for _ in range(rounds):
            for _ in range(every - 1):
                self.add(*usual)
            self.add(*slow)
        return self

    @property
    def late(self):
        return [timing for timing in self.timings[ITEMS] if timing.late]

    def snapshot(self):
        timings = {
            name: Timings(
                tuple(t for t in every if t.slow)[-MOST_SLOW:],
                tuple(t for t in every if not t.late)[-MOST_USUAL:],
            )
            for name, every in self.timings.items()
        }
        series = {
            pipelines.PIPELINE_PROCESSES: {PIPE: 1},
            pipelines.PIPELINE_OBJECTIVE: {(*PIPE, "p99"): self.objective}
            if self.objective
            else {},
            pipelines.STAGE_WORKERS: {(*PIPE, name): n for name, n in self.workers.items()},
            pipelines.STAGE_INFO: {
                (*PIPE, name, "app.py", name): 1 for name in ("work", "handler")
            },
            pipelines.STAGE_GPU_INFO: {(*PIPE, self.on_gpu, UUID, ""): 1},
            pipelines.PROGRAM_CPU_THROTTLED: {("ann", "app.py"): self.throttled},
            pipelines.QUEUE_CAPACITY: {(*PIPE, name): n for name, n in self.capacities.items()},
            pipelines.QUEUE_DEPTH: {(*PIPE, name): 0 for name in self.depth_is_known},
            gpu.UP: {("3", UUID): 1},
        }
        kept = KeptItems(timings, tuple(self.changes), {UUID: tuple(self.spells)})
        return Snapshot(1.8e9, self.now, series, processes=self.processes, items={PIPE: kept})

    def tail(self, bottleneck=None, earlier=()):
        slow = find_slow_items(Window([*earlier, self.snapshot()]), PIPE)
        return slow and slow.tail(bottleneck)

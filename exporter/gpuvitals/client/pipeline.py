"""`Pipeline`, the client's entry point."""

from collections.abc import AsyncIterable, Callable, Iterable
from typing import Any, TypeVar

from gpuvitals.client import arguments, cuda, queues, ranks, runtime, stacks, vitals
from gpuvitals.client.cells import admit, drop
from gpuvitals.client.items import Item
from gpuvitals.client.iteration import Iteration
from gpuvitals.client.latency import LatencyRecorder
from gpuvitals.client.queue_metrics import PolledDepth, QueueMetrics
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.stacks import registry
from gpuvitals.client.stage import RefusedStage, Stage
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

_T = TypeVar("_T")
_Q = TypeVar("_Q")

_latencies: dict[Subject, LatencyRecorder] = {}
_watched: dict[Subject, tuple[QueueMetrics, PolledDepth]] = {}


class Pipeline:
    """Stages and queues that work on the same items.

    Objects with the same name and variant are the same pipeline, in any process. Set-up raises
    TypeError or ValueError for a wrong argument; after that nothing raises.

    Args:
        name: The `pipeline` label.
        variant: Tells two implementations apart, to compare them side by side.
        p95: The end-to-end time, in seconds, that 95% of the items should keep to.
        p99: The same for 99%.
    """

    def __init__(
        self,
        name: str,
        *,
        variant: str = "default",
        p95: float | None = None,
        p99: float | None = None,
    ) -> None:
        self._declare(
            arguments.name("a pipeline's name", name),
            arguments.name("variant", variant),
            arguments.objective("p95", p95),
            arguments.objective("p99", p99),
        )
        self._show()

    def stage(
        self,
        name: str,
        *,
        workers: int | None = None,
        p95: float | None = None,
        p99: float | None = None,
        gpu: int | str | None = None,
    ) -> Stage:
        """A step of the work. Asking again gives the same stage, with these options added.

        `workers` is summed over the processes that use the stage. A parent or child process that
        has never entered the stage is not counted while others have. On an event loop or among
        greenlets, `workers` has no default.

        Items over an objective are counted exactly, whatever the buckets, by each process that has
        declared it.

        `gpu` is an index as the program sees it, and is resolved once the program has started CUDA.
        Ask for the stage again to add another GPU.

        Args:
            name: The `stage` label.
            workers: How many items this process can have in the stage at once. By default, the
                live threads that have timed one.
            p95: The time in the stage, in seconds, that 95% of the items should keep to.
            p99: The same for 99%.
            gpu: A GPU that the stage uses: a CUDA index, or a UUID.
        """
        return self._stage(name, workers=workers, p95=p95, p99=p99, gpu=gpu)

    def queue(
        self, name: str, queue: _Q, *, producer: str | None = None, consumer: str | None = None
    ) -> _Q:
        """Wrap a queue from `queue`, `asyncio` or `multiprocessing`, and use the result for it.

        The result has the queue's whole interface, and can pass to a child process whenever the
        queue can. What is reported depends on the kind of queue:

        - `queue.Queue` and its subclasses, `asyncio.Queue`, and the queues of gevent and eventlet
          add up over processes. So do several queues of one name in a process.
        - `multiprocessing.Queue` and `JoinableQueue` count once, however many processes use them.
        - `multiprocessing.SimpleQueue` counts once, and has no depth. All time in `put` and `get`
          counts as blocked, as it does for any subclass that overrides them.
        - `Manager().Queue()` counts once, and has no capacity. The process that wrapped it asks for
          the depth once a second.

        Args:
            name: The `queue` label.
            queue: The queue.
            producer: The name of the stage that fills it.
            consumer: The name of the stage that drains it.
        """
        wrapped: _Q = queues.wrap(self, name, queue, *_ends(producer, consumer))
        return wrapped

    def watch_queue(
        self,
        name: str,
        depth: Callable[[], float],
        *,
        capacity: int | None = None,
        producer: str | None = None,
        consumer: str | None = None,
    ) -> None:
        """Report any other queue, by calling `depth` once a second on a thread of its own.

        A later call with the same name replaces this one. The rest is as for `queue`.

        The queue counts once, even across hosts, and has no blocked time. `depth` is called in this
        process and not in forked children. While it raises or takes over 3 seconds, the depth is
        absent. A command that `depth` starts inherits a mask that blocks the usual signals.

        Under gevent and eventlet, `depth` runs in a greenlet, since it may share the program's
        sockets. Like any endless greenlet, that keeps a bare `gevent.wait()` from returning.
        """
        if not callable(depth):
            raise TypeError(f"depth must be a function that returns the depth, not {depth!r}")
        capacity = arguments.count("capacity", capacity, 0)
        metrics = self._queue_metrics(
            name, producer=producer, consumer=consumer, scope=subjects.WATCHED
        )
        metrics.set_capacity(capacity)
        if metrics.admitted:
            _watched[metrics.subject.without_details()] = metrics, PolledDepth(metrics, depth)

    def begin(self, trace_id: str | None = None, *, started: float | None = None) -> Item:
        """Start an item's end-to-end clock.

        On one host the time comes from the monotonic clock. Between hosts it comes from their wall
        clocks, and is as good as their synchronisation.

        A trace id may have up to 64 bytes. It becomes an exemplar if its item is over an objective
        or, with no objective, among the slowest of the last few seconds. An OpenTelemetry trace is
        used only if it is sampled and the program has imported that library.

        Args:
            trace_id: The exemplar if the item is slow. By default the active OpenTelemetry trace.
            started: When the item was due, from `time.monotonic()`, if that was before now.
        """
        self._show()
        return Item._begin(self, trace_id, started)

    def resume(self, token: str | bytes) -> Item:
        """The item that `Item.token` stood for. A bad token is counted, and records nothing."""
        return Item._resume(self, token)

    def iterate(
        self, name: str, loader: Iterable[_T] | AsyncIterable[_T], *, step: str = "step"
    ) -> Iteration[_T]:
        """The loader's items. The wait for each is the stage `name`, the loop's body is `step`.

        The wait also counts as time blocked in the queue `name`. `async for` works too. A body that
        is left by `break` or by an exception is not counted as an item.
        """
        if not any(hasattr(loader, each) for each in ("__iter__", "__getitem__", "__aiter__")):
            raise TypeError(f"loader must be iterable, not {loader!r}")
        if name == step:
            raise ValueError(f"the loader and the step need different names, not both {name!r}")
        stages = self._stage(name, role="loader"), self._stage(step, role="step")
        return Iteration(loader, *stages, self._queue_metrics(name, producer=name, consumer=step))

    def __repr__(self) -> str:
        return f"<Pipeline {self.name!r}, variant {self.variant!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        p95, p99 = (value if value > 0 else None for value in self._latency._gauges.values)
        return _restore, (self.name, self.variant, p95, p99)

    def _declare(self, name: str, variant: str, p95: float | None, p99: float | None) -> None:
        self.name = name
        self.variant = variant
        subject = Subject(subjects.PIPELINE, (name, variant))
        self._latency = _shared(
            subject, lambda: LatencyRecorder(subject)
        ) or _RefusedLatencyRecorder(subject)
        self._latency._set_objectives(p95, p99)

    def _show(self) -> None:
        if not self._latency._joined and self._latency._join():
            vitals.show()
            stacks.add_pipeline((self.name, self.variant))
            ranks.show()

    def _stage(
        self,
        name: str,
        *,
        role: str | None = None,
        workers: int | None = None,
        p95: float | None = None,
        p99: float | None = None,
        gpu: int | str | None = None,
    ) -> Stage:
        if gpu is not None:
            cuda.check(gpu)
        if isinstance(gpu, str):
            gpu = arguments.name("gpu", gpu)
        stage = self._restore_stage(
            arguments.name("a stage's name", name),
            role,
            arguments.count("workers", workers, 1),
            arguments.objective("p95", p95),
            arguments.objective("p99", p99),
            () if gpu is None else (gpu,),
        )
        stage._show()
        return stage

    def _restore_stage(
        self,
        name: str,
        role: str | None,
        workers: int | None,
        p95: float | None,
        p99: float | None,
        gpus: tuple[int | str, ...],
    ) -> Stage:
        """Creates or finds a stage without reporting it.

        An unpickled stage is reported from its first use.
        """
        subject = Subject(subjects.STAGE, (self.name, self.variant, name))
        refused = isinstance(self._latency, _RefusedLatencyRecorder)
        stage = None if refused else _shared(subject, lambda: Stage(self, name))
        if not isinstance(stage, Stage):
            return RefusedStage(self, name)
        stage._configure(role, workers, p95, p99)
        if role:
            registry.roles[subject] = role
        for gpu in gpus:
            stage._gpus.add(gpu)
        return stage

    def _queue_metrics(
        self,
        name: str,
        *,
        producer: str | None = None,
        consumer: str | None = None,
        scope: str = subjects.PRIVATE,
    ) -> QueueMetrics:
        name = arguments.name("a queue's name", name)
        labels = (self.name, self.variant, name, *_ends(producer, consumer), scope)
        return QueueMetrics(labels, self._show)


class _RefusedLatencyRecorder(LatencyRecorder):
    __slots__ = ()

    def _join(self) -> bool:
        drop("over_limit", "the pipeline %r is over the limit", self._counters.subject.labels)
        return False


def _ends(producer: str | None, consumer: str | None) -> tuple[str, str]:
    return (
        arguments.name("producer", producer) if producer not in (None, "") else "",
        arguments.name("consumer", consumer) if consumer not in (None, "") else "",
    )


def _shared(subject: Subject, make: Callable[[], LatencyRecorder]) -> LatencyRecorder | None:
    """The process's one object for the subject, or None if it is over the limit."""
    if subject not in _latencies:
        with runtime.held_back(), PROCESS.locked():
            if subject not in _latencies and admit(subject):
                _latencies[subject] = make()
    return _latencies.get(subject)


def _restore(name: str, variant: str, p95: float | None, p99: float | None) -> Pipeline:
    pipeline = Pipeline.__new__(Pipeline)
    pipeline._declare(name, variant, p95, p99)
    return pipeline


def _tick() -> None:
    for latency in _latencies.copy().values():
        latency._tick()


def _after_fork() -> None:
    _watched.clear()
    for latency in _latencies.values():
        latency._after_fork()


runtime.on_tick(_tick)
runtime.on_fork(_after_fork)

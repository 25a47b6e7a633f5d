"""Names the cause that explains most of the slow items' extra time, and says what to do."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.report import Code, Tail, TailCause
from gpuvitals.diagnosis.tail import coincidence
from gpuvitals.diagnosis.tail.comparison import FEWEST_SLOW, Comparison, input_size
from gpuvitals.diagnosis.tail.excess import Excess, held_up_by, largest, shares, total
from gpuvitals.diagnosis.tail.views import step_name
from gpuvitals.diagnosis.words import amount, count, duration, listing, percent
from gpuvitals.segment import item_ring
from gpuvitals.segment.code import Site
from gpuvitals.segment.slowness import weighted_median
from gpuvitals.snapshot import ITEMS, Snapshot

_MOST = 0.5
_NEGLIGIBLE = 0.01
_WORTH_A_MENTION = 0.2
_SMALLEST_CODE_SHARE = 0.1
_MOST_LINES = 5
_WITH_CODE = ("input", "compute", "wait", "allocator")
_NAMES: dict[TailCause, str] = {
    "queue": "time in a queue",
    "input": "larger inputs",
    "compute": "more CPU time",
    "wait": "waiting",
    "gc": "garbage collection",
    "contention": "waiting to run",
    "gpu": "the GPU",
    "allocator": "the GPU memory allocator",
    "unknown": "unexplained",
}


@dataclass(frozen=True)
class Findings:
    now: Snapshot
    pipeline: PipelineLabels
    comparison: Comparison
    excesses: Sequence[Excess]
    """Of all the slow items, each weighted by how many it stands for."""
    culprits: Sequence[Excess]
    """The extra time in stages, which other items may have queued behind."""
    bottleneck: str | None


class _Case:
    """The excess of one cause, in the step where most of it fell."""

    def __init__(self, findings: Findings, excesses: Sequence[Excess]) -> None:
        self.findings = findings
        self.cause, self.of_cause = largest(excesses, lambda each: each.cause)
        _, self.here = largest(self.of_cause, lambda each: each.key)
        self.detail, _ = largest(self.here, lambda each: each.detail)
        self.step, self.usual = self.here[0].step, self.here[0].usual
        self.stage = step_name(self.step)
        self.place = f"in {self.stage}" if self.step.name else "outside every stage"
        self.extra = duration(self.typical(lambda each: each.step.own - each.usual.own))
        self.code, self.blocks_loop = self._code(total(excesses))
        self.at = f"in {self.code[0].where}" if self.code else self.place

    def typical(self, value: Callable[[Excess], float]) -> float:
        """The median, which goes by the items that have most of the excess."""
        return weighted_median([(value(each), each.seconds) for each in self.here])

    def _code(self, everything: float) -> tuple[tuple[Code, ...], bool]:
        if self.cause not in _WITH_CODE and self.detail != "gil":
            return (), False
        usual = self.findings.comparison.usual
        seconds: dict[Site, float] = defaultdict(float)
        blocking = set()
        for each in self.here:
            for site, spent, blocks_loop in each.step.sites:
                more = max(spent - usual.seconds_at(each.key, site), 0.0)
                seconds[site] += each.seconds * more / max(each.step.own, 1e-9)
                blocking |= {site} if blocks_loop else set()
        # A line is given once, with the call that takes most of its time.
        first: dict[tuple[str, str, int], Site] = {}
        for site in sorted(seconds, key=seconds.__getitem__, reverse=True):
            if (main := first.setdefault(site[:3], site)) is not site:
                seconds[main] += seconds.pop(site)
        seen = sum(seconds.values())
        most = sorted(seconds, key=seconds.__getitem__, reverse=True)[:_MOST_LINES]
        code = tuple(
            Code(
                function=site.function,
                file=site.file,
                line=site.line,
                calls=site.calls or None,
                stage=self.stage,
                share=seconds[site] / seen * total(self.here) / everything,
            )
            for site in most
            if seconds[site] > _SMALLEST_CODE_SHARE * seen
        )
        return code, bool(code) and most[0] in blocking


def too_few(comparison: Comparison) -> Tail:
    if len(comparison.slow) < FEWEST_SLOW:
        return Tail(
            cause="unknown",
            summary=f"Too few slow items to say why they are slow: {len(comparison.slow)} so far.",
            advice=f"A cause needs at least {FEWEST_SLOW}.",
        )
    return Tail(
        cause="unknown",
        summary="Nearly every item misses its objective, so too few are usual to compare with.",
        advice="This is no tail. Make the longest step faster, or check the objective.",
    )


def explain(findings: Findings) -> Tail:
    if not findings.excesses:
        return Tail(
            cause="unknown",
            summary="The slow items take no longer than the usual ones in any step.",
            advice="The objective is close to the usual time. Make the longest step faster.",
        )
    causes = shares(findings.excesses, lambda each: each.cause)
    case = _Case(findings, findings.excesses)
    share = causes[case.cause]
    causes = {cause: part for cause, part in causes.items() if part >= _NEGLIGIBLE}
    if share < _MOST or case.cause == "unknown":
        summary, advice = _unexplained(case) if share >= _MOST else _mixed(causes)
        known = max((part for cause, part in causes.items() if cause != "unknown"), default=0.0)
        return Tail(cause="unknown", share=known, summary=summary, advice=advice, causes=causes)

    stage: str | None = case.stage
    queue, code = None, case.code
    if case.cause == "queue":
        queue, (stage, code, predicate, advice) = case.stage, _queue(case)
    else:
        predicate, advice = _SENTENCES[case.cause](case)
        if case.step.kind == item_ring.QUEUE:
            stage, queue = _consumer(case), case.stage
    name = findings.comparison.name
    subject = "Slow items" if name == ITEMS else f"Slow passes through {name}"
    for cause, part in causes.items():
        if cause not in (case.cause, "unknown") and part >= _WORTH_A_MENTION:
            other = _Case(findings, [each for each in findings.excesses if each.cause == cause])
            advice += (
                f" Another {percent(part)} of their extra time is {_NAMES[cause]}, {other.at}."
            )
    return Tail(
        cause=case.cause,
        stage=stage,
        queue=queue,
        share=share,
        code=code,
        summary=f"{subject} {predicate}.",
        advice=advice,
        causes=causes,
    )


def _mixed(causes: dict[TailCause, float]) -> tuple[str, str]:
    parts = [f"{percent(part)} is {_NAMES[cause]}" for cause, part in causes.items() if part >= 0.1]
    return (
        f"No cause explains most of the slow items' extra time: {listing(parts)}.",
        "Look at the slowest items one by one.",
    )


def _unexplained(case: _Case) -> tuple[str, str]:
    start = f"No cause explains most of the slow items' extra time, which is {case.extra}"
    if case.detail:
        return (
            f"{start} {case.place}. They coincide with {case.detail}, but that may be chance.",
            "More slow items may settle it.",
        )
    if case.step.kind == item_ring.LATE:
        return (
            f"{start} between when they were due and when they began.",
            "They may arrive in bursts. Pass them through a wrapped queue, to see what is ahead.",
        )
    if case.step.kind == item_ring.UNTIMED:
        return (
            f"{start} in no stage and no wrapped queue.",
            "They may wait in a pool's backlog or a queue that is not wrapped, or in a stage on "
            "another thread that lacks item=.",
        )
    return f"{start} {case.place}.", (
        "Their thread's clocks do not show what that time was. If the work is done on another "
        "thread, time it there as a stage."
    )


def _input(case: _Case) -> tuple[str, str]:
    size = case.typical(lambda each: input_size(each.timing, each.step))
    sizes = case.findings.comparison.usual.sizes.get(case.here[0].key)
    usual = median(its for its, _ in sizes) if sizes else case.usual.size
    cost = f"That takes {case.extra} more {case.place}"
    if not case.here[0].timing.pixels:
        return (
            f"have inputs of size {amount(size)}; the usual one has {amount(usual)}. {cost}",
            "Limit or split large inputs, or give them their own workers and objective.",
        )
    large, small = amount(size / 1e6), amount(usual / 1e6)
    return (
        f"are {large}-megapixel images; the usual one has {small}. {cost}",
        "Decode at reduced size (Image.draft in Pillow, IMREAD_REDUCED_* in OpenCV), or limit the "
        "size of the images.",
    )


def _compute(case: _Case) -> tuple[str, str]:
    if case.blocks_loop:
        return (
            f"are held up for {case.extra} while the event loop computes {case.at}",
            "Move that work off the loop, to a process or to a thread if it releases the GIL.",
        )
    hint = "" if case.step.size else " If their inputs are larger, size= would show it."
    return (
        f"spend {case.extra} more on the CPU, {case.at}",
        f"Make that work cheaper, spread it over many items, or do it in the background.{hint}",
    )


def _wait(case: _Case) -> tuple[str, str]:
    if case.blocks_loop:
        return (
            f"are held up for {case.extra} while a call blocks the event loop, {case.at}",
            "Await an asynchronous call there, or move it to a thread with asyncio.to_thread.",
        )
    return (
        f"wait {case.extra} {case.at}",
        "They are asleep there: on I/O, a lock or a dependency. Do that ahead of time or in the "
        "background, or give it a timeout.",
    )


def _gc(case: _Case) -> tuple[str, str]:
    longest = weighted_median([(each.step.parts.gc, each.seconds) for each in case.of_cause], 0.75)
    return (
        f"meet garbage collections of {duration(longest)}, which stop every thread",
        "Try gc.freeze() after start-up, so that collections skip the objects that stay. If those "
        "keep growing, raise the thresholds with gc.set_threshold().",
    )


def _contention(case: _Case) -> tuple[str, str]:
    waits = f"wait {case.extra} {case.place}"
    if case.detail == "gil":
        holder = f"another thread holds {case.at}" if case.code else "another thread holds"
        return f"{waits} for the GIL, which {holder}", "Move that thread's work to another process."
    if case.detail == "loop":
        return (
            f"{waits} for their turn on an event loop that other tasks keep busy",
            "Run more worker processes, or limit how many items the loop takes at once.",
        )
    now, owner, info = case.findings.now, case.findings.pipeline.owner, pipelines.STAGE_INFO
    programs = {
        info.label("program", k) for k in now.family(info) if k[:3] == case.findings.pipeline
    }
    throttled = max(
        (now.value(pipelines.PROGRAM_CPU_THROTTLED, owner, p) or 0 for p in programs), default=0
    )
    if throttled >= total(case.here) / 2:
        return (
            f"{waits} for a core, and their cgroup has been throttled for {duration(throttled)}",
            "Raise the cgroup's CPU limit, or run fewer threads in it.",
        )
    return (
        f"{waits} for a core",
        "Other work takes the cores at those moments. Give it other cores or a lower priority.",
    )


def _gpu(case: _Case) -> tuple[str, str]:
    advice = "Move that work to another GPU, or give each program its own MIG instance."
    if case.detail.startswith(coincidence.THROTTLING):
        advice = "Check that GPU's cooling and power, or move the stage to another GPU."
    return f"spend {case.extra} more {case.place}, and coincide with {case.detail}", advice


def _allocator(case: _Case) -> tuple[str, str]:
    advice = "Warm up with the largest input, pad inputs to a few sizes, and avoid empty_cache()."
    if case.detail == coincidence.RETRIES:
        advice = (
            "A retry frees the whole cache and waits for the GPU. Use less memory, pad inputs to a "
            "few sizes, or in PyTorch set PYTORCH_ALLOC_CONF=expandable_segments:True."
        )
    return f"spend {case.extra} more {case.place}, and coincide with {case.detail}", advice


_SENTENCES: dict[TailCause, Callable[[_Case], tuple[str, str]]] = {
    "input": _input,
    "compute": _compute,
    "wait": _wait,
    "gc": _gc,
    "contention": _contention,
    "gpu": _gpu,
    "allocator": _allocator,
}


def _consumer(case: _Case) -> str | None:
    """As declared, or else the stage that its items go to next."""
    info, labels = pipelines.QUEUE_INFO, (*case.findings.pipeline, case.step.name)
    declared = (
        info.label("consumer", k) for k in case.findings.now.family(info) if k[:4] == labels
    )
    later = (
        s
        for s in case.here[0].timing.steps
        if s.kind == item_ring.STAGE and s.start > case.step.start
    )
    return next(filter(None, declared), None) or next((step.name for step in later), None)


def _queue(case: _Case) -> tuple[str | None, tuple[Code, ...], str, str]:
    findings, stage = case.findings, _consumer(case)
    waits = f"wait {case.extra} in {case.stage}"
    if bottleneck := findings.bottleneck:
        return stage, (), waits, f"Start with the bottleneck, {bottleneck}."
    behind = [(each, held_up_by(each, findings.culprits)) for each in case.here]
    if total(each for each, culprits in behind if culprits) >= _MOST * total(case.here):
        ahead = _Case(findings, list({id(c): c for _, its in behind for c in its}.values()))
        predicate, advice = _SENTENCES[ahead.cause](ahead)
        return stage, ahead.code, f"{waits}, behind a few that {predicate}", advice

    workers = findings.now.value(pipelines.STAGE_WORKERS, *findings.pipeline, stage or "")
    usual = findings.comparison.usual
    burst = max(each.step.size for each in case.here) + 1
    work = sum(step.own for step in usual.steps.values() if step.kind != item_ring.QUEUE)
    # With a bound on the queue, the rest of a burst waits in the queues before it.
    longest = weighted_median([(e.timing.seconds, e.seconds) for e in case.here], 0.9) - work
    if burst * work / (workers or 1) < case.typical(lambda each: each.step.own) / 2:
        return (
            stage,
            (),
            f"{waits}, though few are ahead of them",
            "Its workers pause, or spend time outside their stages. Time all that they do.",
        )
    advice = f"Give {stage or 'it'} more workers, or spread the arrivals."
    objectives = (
        findings.now.value(pipelines.PIPELINE_OBJECTIVE, *findings.pipeline, name)
        for name in ("p99", "p95")
    )
    named = next(((n, s) for n, s in zip(("p99", "p95"), objectives, strict=True) if s), None)
    if named and workers and (room := named[1] - work) > 0:
        needed = min(max(math.ceil(workers * longest / room), workers + 1), max(burst, workers + 1))
        its = usual.steps.get((item_ring.STAGE, stage or ""))
        cores = ", each with a core of its own," if its and its.parts.cpu > its.own / 2 else ""
        goal = f"the {named[0]} under {duration(named[1])}"
        advice = f"{count(needed, 'worker')} for {stage}{cores} would keep {goal}."
    return stage, (), f"{waits}, behind bursts of {amount(burst)}", advice

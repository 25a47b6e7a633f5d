"""For each cause, what the slow items do and what to do about it."""

import math
from collections.abc import Callable
from statistics import median

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import Code, TailCause
from gpuvitals.diagnosis.tail import coincidence
from gpuvitals.diagnosis.tail.comparison import input_size
from gpuvitals.diagnosis.tail.excess import held_up_by, total
from gpuvitals.diagnosis.tail.main_cause import MainCause
from gpuvitals.diagnosis.words import amount, count, duration
from gpuvitals.segment import item_ring
from gpuvitals.segment.slowness import weighted_median


def _input(main: MainCause) -> tuple[str, str]:
    size = main.typical(lambda each: input_size(each.timing, each.step))
    sizes = main.evidence.comparison.usual.sizes.get(main.here[0].key)
    usual = median(its for its, _ in sizes) if sizes else main.usual.size
    cost = f"That takes {main.extra} more {main.place}"
    if not main.here[0].timing.pixels:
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


def _compute(main: MainCause) -> tuple[str, str]:
    if main.blocks_loop:
        return (
            f"are held up for {main.extra} while the event loop computes {main.at}",
            "Move that work off the loop, to a process or to a thread if it releases the GIL.",
        )
    hint = "" if main.step.size else " If their inputs are larger, size= would show it."
    return (
        f"spend {main.extra} more on the CPU, {main.at}",
        f"Make that work cheaper, spread it over many items, or do it in the background.{hint}",
    )


def _wait(main: MainCause) -> tuple[str, str]:
    if main.blocks_loop:
        return (
            f"are held up for {main.extra} while a call blocks the event loop, {main.at}",
            "Await an asynchronous call there, or move it to a thread with asyncio.to_thread.",
        )
    return (
        f"wait {main.extra} {main.at}",
        "They are asleep there: on I/O, a lock or a dependency. Do that ahead of time or in the "
        "background, or give it a timeout.",
    )


def _gc(main: MainCause) -> tuple[str, str]:
    longest = weighted_median([(each.step.parts.gc, each.seconds) for each in main.of_cause], 0.75)
    return (
        f"meet garbage collections of {duration(longest)}, which stop every thread",
        "Try gc.freeze() after start-up, so that collections skip the objects that stay. If those "
        "keep growing, raise the thresholds with gc.set_threshold().",
    )


def _contention(main: MainCause) -> tuple[str, str]:
    waits = f"wait {main.extra} {main.place}"
    if main.detail == "gil":
        holder = f"another thread holds {main.at}" if main.code else "another thread holds"
        return f"{waits} for the GIL, which {holder}", "Move that thread's work to another process."
    if main.detail == "loop":
        return (
            f"{waits} for their turn on an event loop that other tasks keep busy",
            "Run more worker processes, or limit how many items the loop takes at once.",
        )
    window, pipeline, info = main.evidence.window, main.evidence.pipeline, pipelines.STAGE_INFO
    programs = {(pipeline.owner, info.label("program", k)) for k in window.under(info, pipeline)}
    throttled = max(
        (window.increase(pipelines.PROGRAM_CPU_THROTTLED, each) or 0 for each in programs),
        default=0,
    )
    meanwhile = total(each for each in main.here if each.end > window.frames[0].monotonic)
    if throttled and throttled >= meanwhile / 2:
        return (
            f"{waits} for a core. Their cgroup was throttled for {duration(throttled)} of the last "
            f"{duration(window.seconds)}",
            "Raise the cgroup's CPU limit, or run fewer threads in it.",
        )
    return (
        f"{waits} for a core",
        "Other work takes the cores at those moments. Give it other cores or a lower priority.",
    )


def _gpu(main: MainCause) -> tuple[str, str]:
    advice = "Move that work to another GPU, or give each program its own MIG instance."
    if main.detail.startswith(coincidence.THROTTLING):
        advice = "Check that GPU's cooling and power, or move the stage to another GPU."
    return f"spend {main.extra} more {main.place}, and coincide with {main.detail}", advice


def _allocator(main: MainCause) -> tuple[str, str]:
    advice = "Warm up with the largest input, pad inputs to a few sizes, and avoid empty_cache()."
    if main.detail == coincidence.RETRIES:
        advice = (
            "A retry frees the whole cache and waits for the GPU. Use less memory, pad inputs to a "
            "few sizes, or in PyTorch set PYTORCH_ALLOC_CONF=expandable_segments:True."
        )
    return f"spend {main.extra} more {main.place}, and coincide with {main.detail}", advice


SENTENCES: dict[TailCause, Callable[[MainCause], tuple[str, str]]] = {
    "input": _input,
    "compute": _compute,
    "wait": _wait,
    "gc": _gc,
    "contention": _contention,
    "gpu": _gpu,
    "allocator": _allocator,
}


def consumer_of(main: MainCause) -> str | None:
    """As declared, or else the stage that its items go to next."""
    info, labels = pipelines.QUEUE_INFO, (*main.evidence.pipeline, main.step.name)
    declared = (info.label("consumer", key) for key in main.evidence.window.under(info, labels))
    later = (
        s
        for s in main.here[0].timing.steps
        if s.kind == item_ring.STAGE and s.start > main.step.start
    )
    return next(filter(None, declared), None) or next((step.name for step in later), None)


def queue_sentence(main: MainCause) -> tuple[str | None, tuple[Code, ...], str, str]:
    evidence, stage = main.evidence, consumer_of(main)
    waits = f"wait {main.extra} in {main.stage}"
    if bottleneck := evidence.bottleneck:
        return stage, (), waits, f"Start with the bottleneck, {bottleneck}."
    behind = [(each, held_up_by(each, evidence.culprits)) for each in main.here]
    if total(each for each, culprits in behind if culprits) >= total(main.here) / 2:
        ahead = MainCause(evidence, list({id(c): c for _, its in behind for c in its}.values()))
        predicate, advice = SENTENCES[ahead.cause](ahead)
        return stage, ahead.code, f"{waits}, behind a few that {predicate}", advice

    workers = evidence.window.now.value(pipelines.STAGE_WORKERS, *evidence.pipeline, stage or "")
    usual = evidence.comparison.usual
    burst = max(each.step.size for each in main.here) + 1
    work = sum(step.own for step in usual.steps.values() if step.kind != item_ring.QUEUE)
    # With a bound on the queue, the rest of a burst waits in the queues before it.
    longest = weighted_median([(e.timing.seconds, e.seconds) for e in main.here], 0.9) - work
    if burst * work / (workers or 1) < main.typical(lambda each: each.step.own) / 2:
        return (
            stage,
            (),
            f"{waits}, though few are ahead of them",
            "Its workers pause, or spend time outside their stages. Time all that they do.",
        )
    advice = f"Give {stage or 'it'} more workers, or spread the arrivals."
    objectives = (
        evidence.window.now.value(pipelines.PIPELINE_OBJECTIVE, *evidence.pipeline, name)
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

"""For each cause, what the slow items do and what to do about it."""

from collections.abc import Callable
from statistics import median

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import TailCause
from gpuvitals.diagnosis.tail import coincidence
from gpuvitals.diagnosis.tail.comparison import input_size
from gpuvitals.diagnosis.tail.excess import total
from gpuvitals.diagnosis.tail.main_cause import MainCause
from gpuvitals.diagnosis.words import amount, duration
from gpuvitals.segment.slowness import weighted_quantile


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
    longest = weighted_quantile(
        [(each.step.parts.gc, each.seconds) for each in main.of_cause], 0.75
    )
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

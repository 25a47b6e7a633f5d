"""What bounds a saturated stage, and what to do about it.

The first of these that fits applies:

- gpu: the stage's GPU is busy for `GPU_BUSY` of the stage's own busy time. CPU time is ignored,
  since CUDA spins while it waits.
- memory: the host reads more back from swap than HostSwapping allows.
- contention: its items queue for a lock.
- io: the loop waits for a loader whose workers are mostly idle.
- contention: the program's cgroup is throttled.
- contention: `GIL_TAKEN` of the probes find the GIL taken, and the stage either fills the GIL, or
  runs and also sleeps for `DELAYED` of its time. Half a core must be free, and the stage must not
  be mostly in calls that wait.
- contention: the stage waits for a core for `DELAYED` of its time, or for the GIL while no core is
  free.
- cpu: the stage, or the native threads that it waits for, are on a CPU for most of its time.
- io: the stage is asleep for most of its time.
"""

from typing import NamedTuple

from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.bottleneck import GIL_TAKEN, workers_are_busy
from gpuvitals.diagnosis.case import Case
from gpuvitals.diagnosis.forecast import forecast
from gpuvitals.diagnosis.report import UNTIMED, Bound, Forecast
from gpuvitals.diagnosis.words import amount, count, listing, percent, size
from gpuvitals.segment import code

GPU_BUSY = 0.8
"""A stage is bound by a GPU that is busy for this share of the stage's own busy time."""
DELAYED = 0.25
"""The share of a stage's time, lost in a wait for a core or the GIL, that makes it contention."""
_A_FREE_CORE = 0.5


class Cause(NamedTuple):
    bound: Bound | None
    """None if the measurements cannot tell."""
    reason: str
    """Ends the sentence "The stage is the bottleneck: ..."."""
    advice: str
    evidence: tuple[str, ...] = ()
    forecast: Forecast | None = None


def find_cause(case: Case) -> Cause:
    """The first explanation that fits. The GPU is first: a wait for it looks like CPU work."""
    for explain in (_gpu, _swap, _lock, _idle_workers, _cpu_limit, _gil, _cores, _cpu, _io):
        if cause := explain(case):
            return cause
    return Cause(
        None,
        "its CPU time is not measured",
        f"{case.workload}. Time it with `with stage.time()` to learn what it waits for.",
    )


def _gpu(case: Case) -> Cause | None:
    on_gpu = case.stage if case.stage.devices else case.bottleneck.stage
    gpus = load.measure_gpus(case.window, on_gpu, case.config)
    if not gpus:
        return None
    enough = GPU_BUSY * (case.stage.saturation or 1)
    # GPUs that work in step all look busy, and the throttled one sets their pace.
    saturated = [gpu for gpu in gpus if (gpu.utilization or 0) >= enough]
    gpu = max(saturated or gpus, key=lambda gpu: (gpu.utilization is not None, bool(gpu.faults)))
    if gpu.utilization is None:
        return Cause(
            None,
            "its GPU's utilisation is unknown",
            f"{case.workload}. Without the GPU's utilisation, a spinning wait for it looks like "
            "CPU work. Run gpuvitals doctor, or profile the stage with Nsight Systems.",
        )
    if not saturated:
        return None

    alike = len(saturated) > 1 and not gpu.faults
    subject = f"{len(saturated)} GPUs are" if alike else f"{gpu.name} is"
    busy = f"{case.workload} and {subject} {percent(gpu.utilization)} busy"
    evidence = []
    if case.split and case.split.cpu >= 0.5:
        evidence.append("CUDA spins while it waits, so the stage's CPU time is no sign of work.")
    clock = f", at {gpu.clock}" if gpu.clock else ""
    held = gpu.slowdowns
    if shares := [f"{reason} {percent(share)}" for reason, share in held.items()]:
        evidence.append(f"Time that its clocks are held down: {listing(shares)}.")
    if faults := gpu.faults:
        cure = "power supply and cooling"
        if "thermal" in faults[0]:
            cure = "sensors or firmware (it is cold)" if gpu.cold else "cooling"
        return Cause(
            "gpu",
            f"{gpu.name} is saturated and throttled ({', '.join(faults)})",
            f"{busy}, but {faults[0]} slows it {percent(held[faults[0]])} of the "
            f"time{clock}: fix its {cure} before you change any code.",
            tuple(evidence),
        )
    capped = f" at the power limit (sw_power_cap{clock})" if held else ""
    return Cause(
        "gpu",
        f"{subject} saturated{' at the power limit' if held else ''}",
        f"{busy}{capped}: more workers will not help. Try larger batches, lower precision or "
        "another GPU.",
        tuple(evidence),
    )


def _swap(case: Case) -> Cause | None:
    # Reclaim and compressed swap run on the CPU, so a stage that swaps need not look asleep.
    if not (swapped := load.swapping(case.window, case.config)):
        return None
    return Cause(
        "memory",
        "the host is swapping",
        f"{case.workload} while the host reads {size(swapped)}/s back from swap: more workers "
        "would make it worse. Shorten the queues, use fewer workers or add memory.",
        (f"The host swaps in {size(swapped)}/s.",),
    )


def _lock(case: Case) -> Cause | None:
    if case.bottleneck.limit != "lock":
        return None
    waits = case.profile.total(case.stage.name, code.LOCK)
    (lock, *_) = case.profile.code(case.stage.name, code.LOCK)
    return Cause(
        "contention",
        "its items queue for a lock",
        f"On average {count(waits.wall, 'item')} wait at {lock.where}: more threads or tasks "
        f"will not help. Speed up the work under that lock{case.top_code(', which is mostly {}')}, "
        "or let more through at once: raise its limit, batch them, or copy what it guards.",
    )


def _idle_workers(case: Case) -> Cause | None:
    found = case.bottleneck
    if case.stage.role != "fetch" or workers_are_busy(case.stage, found.loader, found.stage):
        return None
    view = found.loader
    restarts = view is not None and view.waited_for_first > view.waited / 2
    cure = (
        "Most of the wait is for the first batch of each pass: set persistent_workers=True, or "
        "make the passes longer."
        if restarts
        else "Handing a batch over costs more than making it: use larger batches, or fewer and "
        "larger tensors in each."
    )
    return Cause(
        "io",
        "its workers are slow to start" if restarts else "its batches are slow to hand over",
        f"{case.loader_name} keeps the loop waiting, yet its workers are busy only "
        f"{percent(case.stage.saturation)}: more workers will not help. {cure}",
    )


def _cpu_limit(case: Case) -> Cause | None:
    program, split = case.program, case.split
    if program.throttled < 0.1 or not program.cores or (split and split.cpu > 1 - DELAYED):
        return None
    # A neighbour in the cgroup may be what hits the limit, while this stage sleeps on I/O.
    if split and split.core_wait < DELAYED and case.stage.busy * split.cpu < program.cores / 2:
        return None
    limit = count(program.cores, "core")
    return Cause(
        "contention",
        "its cgroup's CPU limit holds it back",
        f"{case.workload}, but its cgroup allows only {limit}: more workers will not help. "
        "Raise the CPU limit, or make the work cheaper.",
        (f"The cgroup is throttled for {amount(program.throttled * 1000)} ms a second.",),
    )


def _gil(case: Case) -> Cause | None:
    program, split = case.program, case.split
    if not split or program.gil_taken < GIL_TAKEN:
        return None
    # A stage that hardly runs is waiting for its I/O, whoever holds the GIL.
    fills_gil = case.bottleneck.limit == "gil"
    if not fills_gil and (split.off_cpu < DELAYED or case.stage.running < 0.2):
        return None
    # With no core free it would wait anyway, and so it would if it is asleep in its own calls.
    if case.idle_cores < _A_FREE_CORE or case.sleeps_in_its_calls:
        return None
    expected = forecast(case, processes=True)
    cure = f"Use processes{f': try {expected.workers}' if expected else ''}."
    if not case.can_have_workers:
        cure = "Move the other threads' Python code to processes."
    return Cause(
        "contention",
        "its threads wait for the GIL",
        f"{case.workload} but gets only {count(case.stage.busy * split.cpu, 'core')}, as the GIL "
        f"runs one thread at a time: more threads will not help. {cure}",
        (f"{percent(program.gil_taken)} of the probes found the GIL taken.",),
        expected,
    )


def _cores(case: Case) -> Cause | None:
    split = case.split
    if not split:
        return None
    cores = f", with {count(case.program.cores, 'core')} allowed" if case.program.cores else ""
    if split.core_wait >= DELAYED and split.off_cpu < 0.5:
        waits = f"spends {percent(split.core_wait)} of that waiting for a core"
    # Threads that queue for the GIL are asleep to the kernel, and so are those that wait for it
    # behind one that has no core.
    elif case.idle_cores < _A_FREE_CORE and case.is_kept_from_running:
        waits = "no core is free"
    else:
        return None
    return Cause(
        "contention",
        "it waits for a free core",
        f"{case.workload} but {waits}{cores}: more workers will not help. Run fewer busy "
        "processes, add cores, or make the work cheaper.",
    )


def _cpu(case: Case) -> Cause | None:
    program = case.program
    if case.split:
        if case.split.off_cpu >= 0.5:
            return None
    elif program.cpu is None or program.cpu < 0.7 * min(case.stage.busy, program.processes):
        return None
    evidence = [
        f"{gpu.name} is only {percent(gpu.utilization)} busy, so the stage does not wait for it."
        for gpu in load.measure_gpus(case.window, case.stage, case.config)
        if gpu.utilization is not None
    ]
    expected = forecast(case) if case.idle_cores >= _A_FREE_CORE else None
    return Cause(
        "cpu", "it is bound by the CPU", _cpu_advice(case, expected), tuple(evidence), expected
    )


def _cpu_advice(case: Case, expected: Forecast | None) -> str:
    program, cheaper = case.program, case.top_code(", starting with {}")
    if case.stage.devices:
        return (
            f"{case.workload}, mostly on the CPU, while its GPU has time to spare: move "
            "preprocessing to a stage of its own, or launch fewer, larger kernels."
        )
    if case.stage.role == "step":
        return f"{case.workload}, on the CPU: make the step cheaper, or run it on a GPU."
    if case.stage.role == "checkpoint":
        return _checkpoint_advice(case)
    if case.stage.name == UNTIMED:
        return f"{case.workload}, on the CPU: make it cheaper{cheaper}."
    if expected:
        idle = (
            ""
            if case.idle_cores == float("inf")
            else f" with {count(case.idle_cores, 'core')} idle"
        )
        return f"{case.workload}{idle}: try {case.workers_in_words(expected)}."
    if program.cores and program.cores - case.used_cores < _A_FREE_CORE:
        return (
            f"{case.workload} and the program already uses {amount(case.used_cores)} of its "
            f"{count(program.cores, 'core')}: make the work cheaper, or add cores."
        )
    if case.idle_cores < _A_FREE_CORE:
        return (
            f"{case.workload}, but other programs leave no core idle: free one, then try more "
            "workers."
        )
    return f"{case.workload}, and more workers would gain little: make the work cheaper{cheaper}."


def _io(case: Case) -> Cause | None:
    if case.split:
        waits = f"sleeps for {percent(case.split.off_cpu)} of that"
    elif case.program.cpu is not None:
        waits = f"its program uses only {percent(case.program.cpu)} of a core"
    else:
        return None
    if case.stage.role == "checkpoint":
        return Cause("io", "it waits for I/O", _checkpoint_advice(case))
    expected = forecast(case)
    cure = f"speed up what it waits for{case.top_code(' in {}')}"
    if case.bottleneck.limit == "event loop":
        cure = f"await the blocking call{case.top_code(' in {}')}, or move it to a thread"
        if expected:
            cure += f". Failing that, try {case.workers_in_words(expected)}"
        return Cause(
            "io", "it blocks the event loop", f"{case.workload} and {waits}: {cure}.", (), expected
        )
    if expected:
        cure = (
            f"try {case.workers_in_words(expected)} to overlap the waits, or speed up what it calls"
        )
    elif case.stage.name == UNTIMED:
        cure += ", or do that in the background"
    return Cause("io", "it waits for I/O", f"{case.workload} and {waits}: {cure}.", (), expected)


def _checkpoint_advice(case: Case) -> str:
    return f"{case.workload}: save less often, in the background, or to faster storage."

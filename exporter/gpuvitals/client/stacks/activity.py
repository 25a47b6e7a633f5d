"""Decides what one look at a thread means: work, a wait that is part of work, or idleness.

Inside a stage all time is work, except a wait for a lock or for something to do. Outside every
stage, it depends on what the thread does:

- Running on a CPU is work, and so is waiting while a library's native threads run.
- Importing a module is start-up, which is left out.
- Waiting on a queue, an event, another thread or an event loop's sockets is idleness.
- Sleeping is work if the thread has an item or blocks an event loop. A thread has an item from
  `begin()` or a wrapped queue's `get`, until `end()` or its next `put` or `get`.
- Waiting in a loop for an HTTP answer, a command or any other call is work.
- Sleeping in a function that a loop calls is work if the thread feeds no queue, and runs stages or
  is the only thread. Otherwise it is unsure.
- Sleeping in the loop itself, or in a function with a name such as `throttle` or `wait_for_frame`,
  is idleness if the program times its own stages. Under `gpuvitals run` it is unsure.
- Reading from a socket or a file in a loop is unsure, since it may be a wait for the next piece of
  work.

The last two are idleness on a thread that runs no stage, unless it is the program's only thread or
sleeps in a generator. An unsure wait becomes idleness after 5 seconds.
"""

from typing import NamedTuple

from gpuvitals.client.stacks import registry, sites, waits
from gpuvitals.client.stacks.frames import Stack
from gpuvitals.client.stacks.waits import Wait
from gpuvitals.segment import code
from gpuvitals.segment.code import Site
from gpuvitals.segment.layout import Subject

CO_GENERATOR, CO_COROUTINE = 0x20, 0x80
_RUNNING = 0.25
"""A thread that had a CPU for this share of the time since the last look is not merely waiting."""
_MOSTLY_RUNNING = 0.6


class Context(NamedTuple):
    """What is known about the thread, other than its stack."""

    stages: tuple[Subject, ...]
    cpu_share: float
    helped: bool
    """Threads outside Python are at work, and it may be waiting for them."""
    has_item: bool
    in_greenlet: bool
    """Its timers belong to greenlets, which share it as tasks share an event loop."""
    feeds: bool
    """It begins items or fills queues."""
    drives: bool
    """It runs stages, or is the program's only thread."""
    instrumented: bool
    """By hand, so that the program says itself what its work is."""


class Activity(NamedTuple):
    kind: int | None
    """None if the thread is idle."""
    site: Site = Site()
    asleep: bool = False
    cpu_only: bool = False
    """It mostly waits for something unknown, so only its CPU time is known to be work."""
    starting: bool = False


IDLE = Activity(None, asleep=True)
_STARTING = Activity(None, starting=True)


def of_thread(stack: Stack, context: Context) -> Activity:
    own = sites.own_frame(stack)
    if not context.stages and sites.is_importing(stack, own):
        return _STARTING
    wait = waits.wait_of(stack, own, mostly_running=context.cpu_share >= _MOSTLY_RUNNING)
    in_task = any(frame[0].co_flags & CO_COROUTINE for frame in stack)
    in_task |= context.in_greenlet and bool(context.stages)
    work = code.ON_LOOP if in_task else code.WORK
    cpu_only = False
    kind: int | None
    if context.stages or in_task or context.has_item:
        kind = _at_work(wait, context, in_task=in_task)
    elif wait is None and (context.cpu_share >= _RUNNING or (context.helped and own is not None)):
        kind = work
    elif own is not None and wait not in (Wait.INPUT, Wait.EVENT) and waits.is_in_loop(stack):
        kind = _wait_in_a_loop(stack, own, wait, context)
    else:
        kind, cpu_only = (None if wait else work), True
    if kind is None:
        return IDLE
    return Activity(kind, sites.site_of(stack, own), asleep=wait is not None, cpu_only=cpu_only)


def _at_work(wait: Wait | None, context: Context, *, in_task: bool) -> int | None:
    if in_task:
        return code.ON_LOOP
    if wait is Wait.LOCK:
        return code.LOCK
    if wait is not Wait.INPUT:
        return code.WORK
    if not context.stages:
        return None
    # A loader is there to wait for input, and a request that waits on a queue waits for its answer.
    role = registry.roles.get(context.stages[-1], "work")
    return code.NO_INPUT if role in ("work", "task") else code.WORK


def _wait_in_a_loop(stack: Stack, own: int, wait: Wait | None, context: Context) -> int | None:
    """Outside every stage and item, a wait is work only if the loop runs flat out."""
    if wait in (None, Wait.ANSWER):
        return code.WORK
    # A feeder that waits for a semaphore is waiting for earlier tasks to end.
    if wait is Wait.POOL or (wait is Wait.LOCK and context.feeds):
        return code.POOL_WAIT
    if wait is not Wait.SLEEP:
        return code.UNSURE if context.drives else None
    if waits.is_pacing(stack, own):
        is_source = context.drives or stack[own][0].co_flags & CO_GENERATOR
        return code.UNSURE if is_source and not context.instrumented else None
    return code.WORK if context.drives and not context.feeds else code.UNSURE


def of_task(stack: Stack, *, at_work: bool) -> Activity:
    """A suspended task. One with no code of the user's waits for a thread or for another task."""
    own = sites.own_frame(stack)
    if own is None or stack[0][0].co_name == "run_sync_in_worker_thread":
        return IDLE
    wait = waits.awaited(stack, own)
    kind = code.LOCK if wait is Wait.LOCK else code.AWAIT if at_work else code.UNSURE
    paces = wait is Wait.SLEEP and waits.is_pacing(stack[own:], 0)
    if not at_work and (paces or wait in (Wait.INPUT, Wait.EVENT)):
        return IDLE
    return Activity(kind, sites.site_of(stack, own), asleep=True)

"""Turns an item's visits into steps, each with its own time and the code that was seen in it.

A kept item has up to 24 steps, taken from its first 128 passes. Repeated passes through one stage
are added up.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from operator import add, itemgetter

from gpuvitals.client.slow_items import visits
from gpuvitals.client.slow_items.visits import Visit
from gpuvitals.client.stacks.registry import Sighting
from gpuvitals.segment import item_ring, subjects
from gpuvitals.segment.code import Site
from gpuvitals.segment.item_ring import Parts, SiteTime, Step

_TIME = itemgetter(0)
_ASLEEP = Parts._fields.index("asleep")


class _Node:
    """A visit, less the visits that began inside it."""

    def __init__(self, kind: int, visit: Visit, parts: Parts) -> None:
        self.kind = kind
        self.visit = visit
        self.own = visit.seconds
        self.size = visit.size
        self.parts = list(parts)
        self.inside: list[Visit] = []
        self.repeats_parent = False

    def take_out(self, child: "_Node") -> None:
        mine, its = self.visit, child.visit
        seconds = min(its.end, mine.end) - its.start
        parts = Parts(*child.parts)
        if (its.clocks, its.task) != (mine.clocks, mine.task) and not (its.task and mine.task):
            parts = Parts(asleep=seconds, gc=parts.gc)
        self.own -= seconds
        self.parts = [have - gone for have, gone in zip(self.parts, parts, strict=True)]
        self.inside.append(its)

    def own_parts(self) -> Parts:
        own = max(self.own, 0.0)
        *parts, gc = (min(max(part, 0.0), own) for part in self.parts)
        if (total := sum(parts)) > own:
            parts = [part * own / total for part in parts]
        # A collection is CPU time on the thread that runs it, and a wait on the others.
        left = gc - max(own - total, 0.0)
        for position in sorted(range(len(parts)), key=parts.__getitem__, reverse=True):
            taken = min(max(left, 0.0), parts[position])
            parts[position], left = parts[position] - taken, left - taken
        return Parts._make([*parts, gc])

    def longest_gap_start(self) -> float:
        gaps, at = [], self.visit.start
        for child in self.inside:
            gaps.append((child.start - at, at))
            at = max(at, child.end)
        return max([*gaps, (self.visit.end - at, at)])[1]


def of_item(
    whole: Visit,
    lateness: Visit | None,
    passes: Sequence[Visit],
    sightings: Sequence[Sighting],
    *,
    slow: bool,
) -> tuple[Step, ...]:
    """`whole` is the item's time from when it began, which `lateness` comes before."""
    root = _Node(item_ring.UNTIMED, whole, visits.split(whole, slow=slow))
    nodes, open_nodes = [root], [root]
    pipeline = whole.subject.labels
    for visit in sorted(passes, key=lambda visit: (visit.start, -visit.seconds)):
        if not whole.start <= visit.start < whole.end:
            continue
        visit = visit._replace(seconds=min(visit.end, whole.end) - visit.start)
        while len(open_nodes) > 1 and open_nodes[-1].visit.end <= visit.start:
            open_nodes.pop()
        parent = open_nodes[-1]
        if visit.subject.labels[:2] != pipeline:
            # Under `gpuvitals run`, an image library's stage knows the size of this one's input.
            parent.size = parent.visit.size or max(parent.size, visit.size)
            # A pool's task ran on another thread, so the wait for it is not known to be sleep.
            if visit.clocks is not parent.visit.clocks:
                parent.parts[_ASLEEP] -= visit.seconds
            continue
        kind = item_ring.QUEUE if visit.subject.kind == subjects.QUEUE else item_ring.STAGE
        node = _Node(kind, visit, visits.split(visit, slow=slow))
        node.repeats_parent = visit.subject == parent.visit.subject
        parent.take_out(node)
        nodes.append(node)
        open_nodes.append(node)
    if lateness:
        nodes.insert(0, _Node(item_ring.LATE, lateness, visits.split_lateness(lateness)))
    return _summed(nodes, (lateness or whole).start, sightings)


def of_pass(visit: Visit, sightings: Sequence[Sighting], *, slow: bool) -> tuple[Step, ...]:
    node = _Node(item_ring.STAGE, visit, visits.split(visit, slow=slow))
    return _summed([node], visit.start, sightings)


def _summed(
    nodes: Sequence[_Node], began: float, sightings: Sequence[Sighting]
) -> tuple[Step, ...]:
    steps: dict[tuple[int, str], Step] = {}
    sites: dict[tuple[int, str], dict[tuple[Site, bool], float]] = {}
    for node in nodes:
        visit, own, named = node.visit, max(node.own, 0.0), node.kind <= item_ring.QUEUE
        key = node.kind, visit.subject.labels[-1] if named else ""
        start, seconds = visit.start, 0.0 if node.repeats_parent else visit.seconds
        if node.kind == item_ring.UNTIMED:
            start, seconds = node.longest_gap_start(), own
        own_parts, during = node.own_parts(), _during(node, sightings)
        # The thread that it awaits may be one that computes, or one that sleeps beside those.
        if _awaits_a_thread(visit, during) and visits.other_threads_were_busy(visit):
            own_parts = own_parts._replace(asleep=0.0, gil=0.0)
        step = Step(*key, max(start - began, 0.0), seconds, own, node.size, own_parts)
        if old := steps.get(key):
            step = old._replace(
                seconds=old.seconds + seconds,
                own=old.own + own,
                size=old.size + step.size,
                parts=Parts._make(map(add, old.parts, step.parts)),
            )
        steps[key] = step
        seen = _seen_in(node, own_parts, during)
        for where in seen:
            sites.setdefault(key, defaultdict(float))[where] += own / len(seen)
    for key, times in sites.items():
        most = sorted(times.items(), key=lambda pair: -pair[1])[: item_ring.MOST_SITES]
        found = tuple(SiteTime(site, seconds, blocks) for (site, blocks), seconds in most)
        steps[key] = steps[key]._replace(sites=found)
    longest = sorted(steps.values(), key=lambda step: -step.own)[: item_ring.MOST_STEPS]
    return tuple(sorted(longest, key=lambda step: (step.start, -step.seconds)))


def _during(node: _Node, sightings: Sequence[Sighting]) -> list[Sighting]:
    """The sampler may add to the sightings meanwhile, so their positions can shift a little."""
    start, end = node.visit.start, node.visit.end
    positions = range(
        bisect_left(sightings, start, key=_TIME), bisect_right(sightings, end, key=_TIME)
    )
    return [
        each
        for each in map(sightings.__getitem__, positions)
        if start <= each.time <= end
        and not any(child.start <= each.time <= child.end for child in node.inside)
    ]


def _awaits_a_thread(visit: Visit, during: Sequence[Sighting]) -> bool:
    """Such a stage counts as a wait, or as unknown if other threads computed meanwhile."""
    calls = (each.site.calls for each in during if each.task and each.task == visit.task)
    return any(call.endswith(("to_thread", "run_in_executor")) for call in calls)


def _seen_in(node: _Node, parts: Parts, during: Sequence[Sighting]) -> list[tuple[Site, bool]]:
    """One site for each look, and whether it blocks an event loop.

    It is the code that held the item up, which may be that of another task or another thread.
    """
    visit = node.visit
    if not visit.clocks:
        return []
    thread = visit.clocks.ident
    if parts.gil > max(node.own / 2, 2 * parts.cpu):
        return [(each.site, False) for each in during if each.running and each.thread != thread]
    during = [each for each in during if each.thread == thread]
    shared = visit.task or node.kind == item_ring.LATE
    held_up = (
        [(a[0], b[0]) for a, b, _ in visits.long_stretches(visit)] if during and shared else []
    )
    seen: dict[float, tuple[Site, bool]] = {}
    for each in during:
        if each.task:
            if each.task == visit.task and parts.asleep > parts.cpu:
                seen.setdefault(each.time, (each.site, False))
        elif not shared or any(start <= each.time <= end for start, end in held_up):
            seen[each.time] = each.site, bool(visit.task)
    return list(seen.values())

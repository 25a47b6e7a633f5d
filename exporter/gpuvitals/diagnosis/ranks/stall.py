"""Says where the ranks of a stalled job are, which one the others wait for, and if it is a hang.

A job has stalled when all its ranks have, one of them has work, and none shows a sign of work. The
ranks are then grouped by stack. The odd one is the first that this list sets apart:

- It has ended, or no longer reports.
- It is stopped or holds the GIL, so that its sampler is silent.
- It has begun fewer collectives, or is not in a wait.
- Its GPU has a fault, or its node has a port that is down.
- It has the rarest stack, or waits where it has not been before.

A fault of the odd rank's GPU or port is always given as the cause. If over half the ranks are
equally odd, none is named.

A node that has only waiting ranks blames none of them. The rules compare the ranks of all nodes.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuvitals.catalog import Metric, ranks
from gpuvitals.catalog.alerts import ranks as alerts
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.labels import PlaceLabels
from gpuvitals.diagnosis import code_lines
from gpuvitals.diagnosis.ranks.job import Rank, RankJob, named
from gpuvitals.diagnosis.report import Finding, RankCause
from gpuvitals.diagnosis.words import count, duration
from gpuvitals.durations import parse_duration
from gpuvitals.snapshot import Snapshot

WAITS = ("waiting", "polling")
_SILENT = ("stopped", "silent")
_AT_WORK_SECONDS = 12.0
"""A rank that has shown a sign of work this lately is still at it."""
_MOST_GROUPS = 4


class JobStall(NamedTuple):
    job: RankJob
    ordered: Sequence[Rank]
    """The odd one first, and the rest by how rare their stack is."""
    suspect: Rank | None
    cause: RankCause | None
    summary: str
    advice: str
    evidence: tuple[str, ...]
    paused: bool
    """A rank works, although none makes progress."""
    pages: bool = False
    """JobHung's condition holds for these ranks, and has for as long as that alert waits."""


def find_stall(
    job: RankJob, now: Snapshot, faults: Sequence[Finding], config: AlertConfig
) -> JobStall | None:
    if not any(rank.has_work for rank in job.ranks):
        return _lone_stall(job, now, faults, config)
    if all(rank.place for rank in job.ranks):
        return _StalledJob(job, now, faults, config).stall()
    waiting = [rank for rank in job.ranks if rank.state in WAITS]
    if not (waiting and all(now.value(ranks.COLLECTIVES, *rank.labels) for rank in waiting)):
        return None
    going = [rank for rank in job.ranks if not rank.place]
    summary = f"Paused: {_describe(_groups(waiting), None)}, while {named(going)} makes progress."
    advice = "That may be validation or a checkpoint. To save the wait, share it among the ranks."
    return JobStall(job, job.ranks, None, None, summary, advice, (), paused=True)


def _lone_stall(
    job: RankJob, now: Snapshot, faults: Sequence[Finding], config: AlertConfig
) -> JobStall | None:
    """A rank that is stuck between steps has no item, but other nodes' ranks may wait for it."""
    stuck = all(r.place and r.detail.trains and r.state != "ended" for r in job.ranks)
    return _StalledJob(job, now, faults, config).stall() if stuck and not job.is_whole else None


class _StalledJob:
    def __init__(
        self, job: RankJob, now: Snapshot, faults: Sequence[Finding], config: AlertConfig
    ) -> None:
        self._job, self._now, self._config = job, now, config
        self._faults = {rank: _fault_of(rank, faults) for rank in job.ranks}
        numbers = {rank: now.value(ranks.COLLECTIVES, *rank.labels) for rank in job.ranks}
        # The last number of a rank that no longer reports is from before it stopped.
        self._numbers = {
            rank: number
            for rank, number in numbers.items()
            if number is not None and rank.state not in (*_SILENT, "ended")
        }

    def stall(self) -> JobStall:
        job, suspicion = self._job, self._suspicion()
        stopped_first = {rank: -self._age(ranks.LAST_PROGRESS, [rank]) for rank in job.ranks}
        ordered = sorted(job.ranks, key=lambda rank: (-suspicion[rank], stopped_first[rank]))
        suspects = [rank for rank in ordered if suspicion[rank] > suspicion[ordered[0]] - 1e-7]
        stalled = self._age(ranks.LAST_PROGRESS, job.ranks)
        outlasted = stalled >= self._limit(alerts.LONGEST_STALL)
        working = [r for r in ordered if self._age(ranks.LAST_WORK, [r]) < _AT_WORK_SECONDS]
        since = f"for {duration(round(stalled))}"
        if working and not outlasted:
            rest = [rank for rank in ordered if rank not in working]
            summary = f"Paused, with no step {since}: {named(working)} is at work"
            summary = summary.replace(" is at", " are at") if len(working) > 1 else summary
            summary += f" {where}" if (where := _where(working[0])) else ""
            summary += f"; {_describe(_groups(rest), None)}." if rest else "."
            advice = "That may be a checkpoint, validation or compiling. See if it lasts."
            return JobStall(job, [*working, *rest], None, None, summary, advice, (), paused=True)

        suspect = suspects[0] if self._stand_out(suspects) else None
        cause, reason, advice = self._cause(suspect)
        summary = f"{_describe(_groups(ordered), suspect)}.{reason}"
        quiet = self._age(ranks.LAST_WORK, job.ranks)
        wait = alerts.LONG_QUIET if self._may_be_slow(suspects) else alerts.QUIET
        evidence = [f"No rank has made progress {since}."]
        if not working:
            evidence.append(f"None has shown a sign of work for {duration(round(quiet))}.")
        evidence += self._collectives(suspect)
        if not job.is_whole:
            evidence.append(f"This node has {len(job.ranks)} of its {job.size} ranks.")
        pages = outlasted or quiet >= self._limit(wait)
        return JobStall(job, ordered, suspect, cause, summary, advice, (*evidence,), False, pages)

    def _suspicion(self) -> dict[Rank, float]:
        """The same sum as in JobHung's rules."""
        everyone = self._job.ranks

        def minority(some: list[Rank]) -> list[Rank]:
            return some if 2 * len(some) <= len(everyone) else []

        def having(*states: str) -> list[Rank]:
            return [rank for rank in everyone if rank.state in states]

        reasons = {
            "ended": having("ended"),
            "silent": having(*_SILENT),
            "behind": minority([rank for rank in everyone if self._behind(rank)]),
            "elsewhere": having("io") + minority(having("other")),
            "fault": [rank for rank in everyone if self._faults[rank]],
            "new_place": [rank for rank in everyone if _place(rank).new_place],
            "polling": having("polling"),
        }
        alike = Counter(_place(rank).stack for rank in everyone)
        sums = {rank: 1 / alike[_place(rank).stack] for rank in everyone}
        for name, weight in (alerts.SUSPICION | alerts.TIE_BREAKS).items():
            for rank in reasons[name]:
                sums[rank] += weight
        return sums

    def _behind(self, rank: Rank) -> float:
        most = max(self._numbers.values(), default=0.0)
        behind = most - self._numbers.get(rank, most)
        return behind if behind <= alerts.BEHIND_BY + alerts.BEHIND_RATIO * most else 0.0

    def _stand_out(self, suspects: Sequence[Rank]) -> bool:
        job, first = self._job, suspects[0]
        if 2 * len(suspects) <= len(job.ranks):
            return True
        # With no rank here to compare them with, there must be a reason of their own.
        unusual = first.state == "other" and _place(first).new_place
        reason = unusual or first.state in ("silent", "io") or self._faults[first]
        return bool(reason) and not job.is_whole and 2 * len(suspects) <= job.size

    def _may_be_slow(self, suspects: Sequence[Rank]) -> bool:
        everyone = self._job.ranks
        return (
            any(rank.state in ("io", "unknown") for rank in suspects)
            or any(_place(rank).starting for rank in everyone)
            or all(rank.state in (*_SILENT, "ended") for rank in everyone)
            or not self._job.is_whole
        )

    def _cause(self, suspect: Rank | None) -> tuple[RankCause | None, str, str]:
        """With a sentence to end the summary, and the advice."""
        job, restart = self._job, "Then restart the job from its checkpoint."
        if suspect is None:
            return None, "", self._advice_for_all()
        number, pid = suspect.number, suspect.detail.pid
        if fault := self._faults[suspect]:
            reason = f" The cause is a fault of its {'GPU' if fault.uuid else 'network'}: "
            advice = f"{fault.next_step} Restart the job on other hardware."
            return "gpu_fault" if fault.uuid else "network", reason + fault.summary, advice
        if suspect.state == "ended":
            how = "an exception, or for fewer batches than the others had"
            if not suspect.detail.exited:
                how = "a crash, and in the kernel's log for the OOM killer"
            return "ended", "", f"Look in rank {number}'s log for {how}. {restart}"
        if suspect.state == "stopped":
            return "silent", "", f"If nobody is debugging it, let it go on: kill -CONT {pid}."
        dump = f"py-spy dump --native --pid {pid}"
        if suspect.state == "silent":
            return "silent", "", f"Its stack cannot be read from inside. Run {dump}. {restart}"
        if suspect.state == "waiting" and all(rank.state == "waiting" for rank in job.ranks):
            advice = (
                "Every rank must call the same collectives in the same order. Look for a branch on "
                f"the rank or on the data, or for unequal numbers of batches. {restart}"
            )
            return "collectives", " They are in different collectives.", advice
        worker = suspect.detail.worker_site
        reason = ""
        if worker and worker.function:
            reason = f" Its loader's worker is in {code_lines.where(worker)}."
        cause: RankCause = "loader" if worker else "code"
        if suspect.state == "io":
            advice = "It is in a file or network call, which may only be slow: check its other end."
            return cause, reason, advice
        return cause, reason, f"See what rank {number} waits for there ({dump}). {restart}"

    def _advice_for_all(self) -> str:
        job = self._job
        states = {rank.state for rank in job.ranks}
        if states <= set(_SILENT):
            return "The job may have been suspended. If not, run py-spy dump --native on a rank."
        if not job.is_whole:
            return "No rank on this node stands out. The Job dashboard compares all its nodes."
        if "io" in states:
            return "A file or network call may only be slow: check its other end."
        if states <= set(WAITS) and len(_groups(job.ranks)) > 1:
            return "They are in different collectives. Look for a branch on the rank or the data."
        if states <= set(WAITS):
            return (
                "All wait in the same place, which points to the network or a GPU. Look in the "
                "kernel's log, and run it again with NCCL_DEBUG=INFO."
            )
        return "No rank stands out. Keep their stacks, and restart the job from its checkpoint."

    def _collectives(self, suspect: Rank | None) -> list[str]:
        numbers = self._numbers
        if suspect and (behind := self._behind(suspect)):
            begun = count(numbers[suspect], "collective")
            return [f"Rank {suspect.number} has begun {begun}, {behind:.0f} fewer than the others."]
        if len(numbers) > 1 and len(set(numbers.values())) == 1:
            return [f"Each rank has begun {count(max(numbers.values()), 'collective')}."]
        return []

    def _age(self, metric: Metric, some: Iterable[Rank]) -> float:
        latest = max(self._now.value(metric, *rank.labels) or 0.0 for rank in some)
        return self._now.timestamp - latest

    def _limit(self, window: str) -> float:
        return parse_duration(window) + self._config.wait_seconds(alerts.JOB_HUNG)


def _place(rank: Rank) -> PlaceLabels:
    return rank.place or PlaceLabels()


def _fault_of(rank: Rank, faults: Sequence[Finding]) -> Finding | None:
    its_gpu = (f for f in faults if f.alert in alerts.GPU_FAULTS and f.uuid == rank.host.uuid)
    ports = (fault for fault in faults if fault.alert in alerts.PORT_FAULTS)
    return next(its_gpu, None) or next(ports, None)


def _groups(some: Iterable[Rank]) -> list[list[Rank]]:
    """By stack, in the order of their first ranks."""
    groups: dict[str, list[Rank]] = {}
    for rank in some:
        groups.setdefault(_place(rank).stack, []).append(rank)
    return list(groups.values())


def _describe(groups: Sequence[Sequence[Rank]], suspect: Rank | None) -> str:
    """The odd rank comes first, since a summary may be cut short."""
    if suspect and len(groups[0]) > 1:
        groups = [[suspect], [rank for rank in groups[0] if rank is not suspect], *groups[1:]]
    places = Counter(_where(rank) for rank in {_place(g[0]).stack: g[0] for g in groups}.values())
    parts = []
    for group in groups[:_MOST_GROUPS]:
        first = group[0]
        part = f"{named(sorted(group, key=lambda rank: rank.number))} {_doing(first, len(group))}"
        if places[_where(first)] > 1 and (frame := _distinguishing_frame(first, groups)):
            part += f", with {frame} on its stack" if len(group) == 1 else f", by way of {frame}"
        if first is suspect:
            pid, index = first.detail.pid, first.host.gpu
            part += f", PID {pid}" * bool(pid) + f", GPU {index}" * bool(index)
        parts.append(part)
    if rest := sum(map(len, groups[_MOST_GROUPS:])):
        parts.append(f"{count(rest, 'other')} elsewhere")
    return "; ".join(parts)


def _doing(rank: Rank, ranks_there: int) -> str:
    one, several = {
        "ended": ("has exited", "have exited") if rank.detail.exited else ("has died", "have died"),
        "stopped": ("is stopped", "are stopped"),
        "silent": ("is silent: it holds the GIL or is stopped", "are silent"),
        "waiting": ("waits", "wait"),
        "polling": ("waits", "wait"),
    }.get(rank.state, ("is", "are") if _where(rank) else ("stands still", "stand still"))
    return " ".join(filter(None, (one if ranks_there == 1 else several, _where(rank))))


def _where(rank: Rank) -> str:
    place = _place(rank)
    if not place.function:
        return ""
    by_call = place.calls and (place.state == "waiting" or place.function == "<module>")
    return f"in {place.calls if by_call else place.function} ({place.file}:{place.line})"


def _distinguishing_frame(rank: Rank, groups: Sequence[Sequence[Rank]]) -> str:
    """A frame that sets its stack apart from others that end at the same line."""
    others = [g[0] for g in groups if _place(g[0]).stack != _place(rank).stack]
    shared = {frame for other in others for frame in other.detail.stack}
    return next((code_lines.where(frame) for frame in rank.detail.stack if frame not in shared), "")

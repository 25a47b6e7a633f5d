"""Reports this process as a rank of a distributed job, if it is one."""

import functools
import os
from time import monotonic

from gpuvitals.client import cuda, jobs, runtime, threads
from gpuvitals.client.ranks import identity
from gpuvitals.client.ranks.loop import Loop
from gpuvitals.client.ranks.process_group import ProcessGroup
from gpuvitals.client.ranks.signs import Signs
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.stacks import registry
from gpuvitals.segment import rank
from gpuvitals.segment.rank import RankRecord
from gpuvitals.segment.writer import Writer

_QUIET_SECONDS = 2.0
"""Other signs of work cost more to read, so they wait until the loop has stood this long."""

_group = ProcessGroup()


class _Reporter:
    def __init__(self, inherited: identity.Identity | None) -> None:
        self.identity = self._inherited = inherited
        self.shown = False
        self._loop = Loop(_group)
        self._signs = Signs()
        self._cell: int | None = None
        self._flags = 0

    def report(self) -> None:
        if not self.shown:
            return
        # A job that has destroyed its process group is still the same job.
        in_group = _group.rank_and_size()
        self.identity = (
            identity.find(in_group) if in_group or not self._flags & rank.HAS_GROUP else None
        ) or self.identity
        if self.identity:
            self._flags |= rank.HAS_GROUP * bool(in_group)
            registry.on_look = self._loop.add
            PROCESS.claim(functools.partial(self._write, rank.pack(self._record(self.identity))))

    def note_exit(self) -> None:
        self._flags |= rank.EXITED
        self.report()

    def _record(self, who: identity.Identity) -> RankRecord:
        loop, now = self._loop, monotonic()
        helps = "fetch" in registry.roles.values() or (
            who == self._inherited and not self._flags & rank.HAS_GROUP
        )
        collectives = _group.sequence_numbers()
        if not helps and threads.in_ours():
            self._signs.mark(who.rank)
        if helps or now - loop.moved_at < _QUIET_SECONDS:
            self._signs.rest()
        elif threads.in_ours():
            self._signs.look(loop.thread, waiting=loop.place.waits)
        flags = rank.HELPER * helps | rank.TRAINS * loop.trains | rank.NEW_PLACE * loop.is_new
        blocked = self._signs.in_disk_wait and loop.place.call == rank.OTHER
        return RankRecord(
            *who,
            pid=os.getpid(),
            pid_namespace=jobs.pid_namespace(),
            flags=self._flags | flags,
            call=rank.IO if blocked else loop.place.call,
            written_at=now,
            worked_at=max(loop.worked_at, self._signs.worked_at),
            collectives=collectives[0] if collectives else -1,
            all_collectives=sum(collectives),
            samples=loop.samples,
            slurm_job=os.environ.get("SLURM_JOB_ID", ""),
            device=cuda.only_visible_device(),
            site=loop.place.site,
            stack=loop.place.stack,
        )

    def _write(self, record: bytes, writer: Writer) -> None:
        self._cell = self._cell or writer.rank_record()
        if self._cell:
            writer.write_rank(self._cell, record)


_reporter = _Reporter(None)


def show() -> None:
    """Call it when the process joins a pipeline. Until then it may be only a launcher."""
    if not (_reporter.shown or threads.in_subinterpreter()):
        _reporter.shown = True
        runtime.contain(_report)


def _report() -> None:
    _reporter.report()


def _note_exit() -> None:
    _reporter.note_exit()


def _after_fork() -> None:
    global _reporter
    # A loader starts its workers before its loop has shown a pipeline.
    in_group = _group.leave()
    registry.on_look = None
    _reporter = _Reporter(identity.find(in_group) if in_group else _reporter.identity)


runtime.on_tick(_report)
runtime.on_exit(_note_exit)
runtime.on_fork(_after_fork)

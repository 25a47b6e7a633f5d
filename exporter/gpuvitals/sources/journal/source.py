"""Hands snapshots to the journal's thread, and exports what the journal knows."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue

import structlog

from gpuvitals.catalog import gpu, journal
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.diagnosis.report import Check
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.journal import quiet, reading
from gpuvitals.sources.journal.recorder import Recorder
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.source import Draft

log = structlog.get_logger()

_REFRESHES_APART = 3
_USUAL_GAP_SECONDS, _LONGEST_GAP_SECONDS = 3.0, 30.0
_QUIET_GAPS = 4
"""While the node is quiet, only every so many looks are made."""
_SHARE_OF_A_CORE = 0.01
_OVERDUE_SECONDS = 60
_WAIT_SECONDS = 3


class JournalSource:
    """The last source. No refresh waits for the journal, but for that of `ack --repaired`."""

    collector = "journal"

    def __init__(self, settings: Settings, diagnosis: NodeDiagnosis) -> None:
        self._recorder = Recorder(settings)
        self.store = self._recorder.store
        self._diagnosis = diagnosis
        # A little short, so that a refresh that comes early is not passed over.
        self._least_gap = 0.9 * min(_REFRESHES_APART * settings.interval, _USUAL_GAP_SECONDS)
        self._gap, self._looked = self._least_gap, -math.inf
        self._cost, self._failing = 0.0, False
        self._states: object = None
        self._passed_over = 0
        self._all_was_well = False
        # Not an executor, whose thread would keep the process from ending if the disk hangs.
        self._tasks: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        threading.Thread(target=self._run, name="journal", daemon=True).start()
        self._submit(lambda: self._recorder.start(time.time()))

    def read(self, draft: Draft) -> None:
        idle, summary = self._task.done(), self._recorder.summary
        trouble = summary.trouble if summary else None
        if self._failing:
            trouble = "The journal has failed. The exporter's log says why."
        elif not idle and draft.monotonic - self._submitted > _OVERDUE_SECONDS:
            trouble = "The journal hangs, perhaps on its disk, so nothing new is kept."
        export(summary, trouble, draft, self._diagnosis)
        draft.set(journal.JOURNAL_UP, (), int(not trouble))
        if draft.ack:
            _count_afresh(draft, draft.ack)
        if draft.ack or (idle and draft.monotonic - self._looked >= self._gap):
            self._looked = draft.monotonic
            if not draft.ack and not trouble and self._may_pass_over(draft):
                return
            now, ack = draft.finish(), draft.ack
            self._submit(lambda: self._look(now, ack))
            if ack and ack.repaired:
                ack.saved &= self._wait() and not self.store.write_error

    def close(self) -> None:
        self._submit(self._recorder.stop)
        self._wait()

    def _may_pass_over(self, draft: Draft) -> bool:
        earlier, self._states = self._states, quiet.states(draft)
        is_quiet = self._all_was_well and self._states == earlier
        self._passed_over = (self._passed_over + 1) % _QUIET_GAPS if is_quiet else 0
        return self._passed_over > 0

    def _look(self, now: Snapshot, ack: Ack | None) -> None:
        began, self._all_was_well = time.thread_time(), False
        report = self._diagnosis.report(now)
        self._recorder.record(now, report, ack)
        self._all_was_well = quiet.is_all_well(report)
        # With very many pipelines a report takes long, and is then made less often. One slow
        # look is no reason for that, since a garbage collection may have fallen on it.
        earlier, self._cost = self._cost, time.thread_time() - began
        cost = min(earlier, self._cost)
        self._gap = min(max(self._least_gap, cost / _SHARE_OF_A_CORE), _LONGEST_GAP_SECONDS)

    def _submit(self, work: Callable[[], None]) -> None:
        self._task: Future[None] = Future()
        self._submitted = time.monotonic()
        self._tasks.put((work, self._task))

    def _wait(self) -> bool:
        return bool(wait([self._task], _WAIT_SECONDS).done) and not self._failing

    def _run(self) -> None:
        while True:
            work, task = self._tasks.get()
            try:
                work()
                self._failing = False
            except Exception:  # The death of a thread would end the exporter.
                if not self._failing:
                    log.exception("the journal has failed")
                self._failing = True
            task.set_result(None)


class SavedJournalSource:
    """For a command that reads the node itself: an exporter's journal, read once."""

    collector = None

    def __init__(self, store: Store, diagnosis: NodeDiagnosis) -> None:
        self._diagnosis = diagnosis
        self._summary = reading.summarise(store, time.time())
        self._exists = bool(self._summary.trouble) or store.path.exists()

    def read(self, draft: Draft) -> None:
        if self._exists:
            export(self._summary, self._summary.trouble, draft, self._diagnosis)

    def close(self) -> None:
        """Nothing is held open."""


def export(
    summary: reading.Summary | None, trouble: str | None, draft: Draft, diagnosis: NodeDiagnosis
) -> None:
    if summary is None:
        trouble = trouble or "The journal is still being opened."
    detail = trouble or (summary.beginning if summary else "")
    state = Check("journal", "unknown" if trouble else "ok", detail, complete=not trouble)
    diagnosis.remember(summary.lately if summary else (), state)
    if summary and summary.recent_faults is not None:
        faults = summary.recent_faults
        # A GPU that has just gone down may be failing now, so its 0 would be no fact.
        draft.series[journal.RECENT_FAULTS] = {
            card: faults[card.uuid]
            for card in _named(draft)
            if faults[card.uuid] or draft.family(gpu.UP)[card]
        }


def _count_afresh(draft: Draft, ack: Ack) -> None:
    ack.done += [f"{uuid}: its failures are counted afresh from now." for uuid in ack.repaired]
    for card in _named(draft):
        if card.uuid in ack.repaired:
            draft.set(journal.RECENT_FAULTS, card, 0)


def _named(draft: Draft) -> list[GpuLabels]:
    return [card for card in map(GpuLabels._make, draft.family(gpu.UP)) if card.uuid]

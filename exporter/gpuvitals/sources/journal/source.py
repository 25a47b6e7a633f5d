"""Hands snapshots to the journal's thread, and exports what the journal knows."""

import math
import threading
import time
from queue import SimpleQueue
from typing import NamedTuple

import structlog

from gpuvitals.catalog import gpu, journal
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.diagnosis.report import Check
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.journal import reading
from gpuvitals.sources.journal.recorder import Recorder
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.source import Draft

log = structlog.get_logger()

_REFRESHES_APART = 3
_USUAL_GAP_SECONDS, _LONGEST_GAP_SECONDS = 3.0, 30.0
_SHARE_OF_A_CORE = 0.01
_OVERDUE_SECONDS = 60
_STOP_SECONDS = 3
_ACK_SECONDS = 3


class _Look(NamedTuple):
    now: Snapshot
    ack: Ack | None
    done: threading.Event


class JournalSource:
    """The last source. No refresh waits for the journal, but for one that `ack` asks for."""

    collector = "journal"

    def __init__(self, settings: Settings, diagnosis: NodeDiagnosis) -> None:
        self._recorder = Recorder(settings)
        self.store = self._recorder.store
        self._diagnosis = diagnosis
        # A little short, so that a refresh that comes early is not passed over.
        self._least_gap = 0.9 * min(_REFRESHES_APART * settings.interval, _USUAL_GAP_SECONDS)
        self._gap = self._least_gap
        self._looks: SimpleQueue[_Look | None] = SimpleQueue()
        self._last: _Look | None = None
        self._failing = False
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()

    def read(self, draft: Draft) -> None:
        last, ack = self._last, draft.ack
        busy = last is not None and not last.done.is_set()
        waited = draft.monotonic - last.now.monotonic if last else math.inf
        self._export(draft)
        if ack and ack.repaired:
            cards = [labels for labels, _ in draft.finish().rows(gpu.UP) if labels["uuid"]]
            for card in (card for card in cards if ack.covers(card["uuid"])):
                ack.repaired_gpus.append(card["uuid"])
                ack.done.append(f"GPU {card['gpu']}: its faults are counted afresh from now.")
                draft.series.get(journal.RECENT_FAULTS, {})[card["gpu"], card["uuid"]] = 0
        if ack or (not busy and waited >= self._gap):
            self._last = _Look(draft.finish(), ack, threading.Event())
            self._looks.put(self._last)
            if ack and ack.repaired:
                ack.saved &= self._last.done.wait(_ACK_SECONDS) and not self.store.write_error
        hung = busy and waited > _OVERDUE_SECONDS
        draft.set(
            journal.JOURNAL_UP, (), int(not (hung or self._failing or reading.trouble(self.store)))
        )

    def close(self) -> None:
        self._looks.put(None)
        self._thread.join(_STOP_SECONDS)

    def _export(self, draft: Draft) -> None:
        if summary := self._recorder.summary:
            export(summary, self.store, draft, self._diagnosis)

    def _run(self) -> None:
        self._contain(None)
        while look := self._looks.get():
            began = time.thread_time()
            self._contain(look)
            # With very many pipelines a report takes long, and is then made less often.
            cost = time.thread_time() - began
            self._gap = min(max(self._least_gap, cost / _SHARE_OF_A_CORE), _LONGEST_GAP_SECONDS)
            look.done.set()
        self._recorder.stop(time.time())

    def _contain(self, look: _Look | None) -> None:
        """Whatever goes wrong here must not end the exporter, as a thread's death would."""
        try:
            if look:
                self._recorder.record(look.now, self._diagnosis.report(look.now), look.ack)
            else:
                self._recorder.start(time.time())
        except Exception:
            if not self._failing:
                log.exception("the journal has failed")
            self._failing = True
        else:
            self._failing = False


class SavedJournalSource:
    """For a command that reads the node itself: an exporter's journal, read once."""

    collector = None

    def __init__(self, store: Store, diagnosis: NodeDiagnosis) -> None:
        self._store, self._diagnosis = store, diagnosis
        self._summary = reading.summarise(store, time.time())

    def read(self, draft: Draft) -> None:
        if self._store.read_error or self._store.path.exists():
            export(self._summary, self._store, draft, self._diagnosis)

    def close(self) -> None:
        """Nothing is held open."""


def export(summary: reading.Summary, store: Store, draft: Draft, diagnosis: NodeDiagnosis) -> None:
    trouble = reading.trouble(store)
    state = Check("journal", "unknown" if trouble else "ok", trouble or "", complete=not trouble)
    diagnosis.remember(summary.lately, state)
    cards = (key for key in draft.family(gpu.UP) if gpu.UP.label("uuid", key))
    counts = summary.recent_faults
    draft.series[journal.RECENT_FAULTS] = {key: counts[gpu.UP.label("uuid", key)] for key in cards}

"""Where a report's facts come from: an exporter, the node itself, or only a journal."""

import time
from collections.abc import Callable
from typing import Any, Protocol, TypeVar
from urllib.parse import urlencode

from gpuvitals.diagnosis.report import Report
from gpuvitals.doctor.local import OwnReadings
from gpuvitals.doctor.outcome import NoAnswer
from gpuvitals.doctor.remote import Refused, RunningExporter
from gpuvitals.exposition.gpus import describe
from gpuvitals.sources.journal import reading
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.journal.tables import Filter

_T = TypeVar("_T")
Json = dict[str, Any]
_NO_JOURNAL: Json = {"incidents": [], "next": None, "gpus": [], "beginning": ""}


class Origin(Protocol):
    """The answers have the form of the exporter's routes. Each may raise `NoAnswer`."""

    def present(self) -> tuple[Report | None, list[Json]]:
        """The diagnosis and the GPUs as they are now."""

    def incidents(self, wanted: Filter) -> Json: ...

    def history(self, uuid: str | None) -> Json: ...


class FromExporter:
    def __init__(self, exporter: RunningExporter, deadline: float) -> None:
        self._exporter, self._deadline = exporter, deadline

    def present(self) -> tuple[Report | None, list[Json]]:
        report = self._within_rate_limit(lambda: self._exporter.look(self._deadline))
        return report, self._get("/api/v1/gpus")["gpus"]

    def incidents(self, wanted: Filter) -> Json:
        names = ("limit", "before", "since", "uuid")
        query = {name: getattr(wanted, name) for name in names}
        return self._from_journal("incidents", **query, hardware=str(wanted.hardware).lower())

    def history(self, uuid: str | None) -> Json:
        return self._from_journal("history", uuid=uuid)

    def _from_journal(self, route: str, **query: object) -> Json:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        try:
            return self._get(f"/api/v1/{route}?{given}")
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return _NO_JOURNAL | {
                "trouble": "This exporter keeps no journal, so there is no history."
            }

    def _get(self, route: str) -> Json:
        return self._within_rate_limit(lambda: self._exporter.get(route, self._deadline, dict))

    def _within_rate_limit(self, ask: Callable[[], _T]) -> _T:
        while True:
            try:
                return ask()
            except Refused as refusal:
                if refusal.status != 429 or time.monotonic() + refusal.wait > self._deadline:
                    raise
                time.sleep(refusal.wait)


class FromJournal:
    """Reads the journal's file. With `readings`, it also reads the present state of this node."""

    def __init__(self, store: Store, readings: OwnReadings | None, deadline: float) -> None:
        self._store, self._readings, self._deadline = store, readings, deadline

    def present(self) -> tuple[Report | None, list[Json]]:
        if self._readings is None:
            if trouble := self.history(None)["trouble"]:
                raise NoAnswer(trouble)
            return None, []
        try:
            report = self._readings.look(self._deadline)
        except NoAnswer:
            return None, []  # The history of a node that hangs is what is wanted most.
        assert self._readings.snapshot
        return report, describe(self._readings.snapshot)["gpus"]

    def incidents(self, wanted: Filter) -> Json:
        return reading.page(self._store, wanted)

    def history(self, uuid: str | None) -> Json:
        answer = reading.gpu_history(self._store, uuid)
        if not answer["trouble"] and not self._store.path.exists():
            answer["trouble"] = "The state folder has no journal, so there is no history."
        return answer

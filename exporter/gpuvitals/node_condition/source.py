"""Judges and publishes on a thread of its own, so that no reading or scrape waits for either.

The GPUs are judged at least every 3 s. The Node is read about every 30 s, and a condition that
someone has removed or changed is put back then. After a failure, the pauses between tries grow to
30 s, and each kind of failure is logged once.
"""

import asyncio
import contextlib
import random
import threading
import time
from collections.abc import Sequence

import structlog

from gpuvitals.catalog import exporter
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.node_condition.api import ApiError, ApiServer, variable
from gpuvitals.node_condition.judge import FAILED, STARTING, STUCK, Health, Judge
from gpuvitals.node_condition.publisher import Publisher
from gpuvitals.settings import Settings, SetupError
from gpuvitals.sources.diagnosis import find_diagnosis
from gpuvitals.sources.sampler import Sampler
from gpuvitals.sources.source import Draft, Source

log = structlog.get_logger()

POLL_SECONDS = 30.0
"""How often the Node is read, to see whether someone has removed or changed the condition."""
_FIRST_RETRY_SECONDS = 1.0
_REFRESHES_APART, _LONGEST_GAP_SECONDS = 3, 3.0
_CLOSE_SECONDS = 1.0


class NodeConditionSource:
    """As a source it only says whether publishing works."""

    collector = None

    def __init__(self, settings: Settings) -> None:
        if "diagnosis" not in settings.collectors:
            raise SetupError("--kubernetes.node-condition needs the diagnosis collector")
        self._node = variable("NODE_NAME", r"[a-z0-9][a-z0-9.-]{0,252}", "name for a Node")
        self._api = ApiServer(settings.service_account_dir)
        self._publisher = Publisher(self._api, self._node)
        self._judge = Judge(settings.interval, time.monotonic())
        self._gap = min(_REFRESHES_APART * settings.interval, _LONGEST_GAP_SECONDS)
        self._up: bool | None = None
        self._errors = 0
        self._logged: set[int | None] = set()
        self._check_fails = False
        self._changed = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread: threading.Thread | None = None

    def start(self, sampler: Sampler, sources: Sequence[Source]) -> None:
        diagnosis = find_diagnosis(sources)
        assert diagnosis
        work = self._run(sampler, diagnosis)
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[work], name="node-condition", daemon=True
        )
        self._thread.start()

    def read(self, draft: Draft) -> None:
        if self._up is not None:
            draft.set(exporter.NODE_CONDITION_UP, (), int(self._up))
        draft.set(exporter.NODE_CONDITION_ERRORS, (), self._errors)

    def close(self) -> None:
        """Leaves the condition as it is, since a rollout says nothing of the GPUs."""
        self._loop.call_soon_threadsafe(self._stopping.set)
        if self._thread:
            self._thread.join(_CLOSE_SECONDS)

    async def _run(self, sampler: Sampler, diagnosis: NodeDiagnosis) -> None:
        async with contextlib.aclosing(self._api), asyncio.TaskGroup() as group:
            works = self._keep_judging(sampler, diagnosis), self._keep_publishing()
            tasks = [group.create_task(work) for work in works]
            await self._stopping.wait()
            for task in tasks:
                task.cancel()

    async def _keep_judging(self, sampler: Sampler, diagnosis: NodeDiagnosis) -> None:
        while True:
            health = self._look(sampler, diagnosis)
            if health and self._publisher.update(health):
                log.info("the GPUs are judged", healthy=health.status, message=health.message)
                self._changed.set()
            await asyncio.sleep(self._gap)

    def _look(self, sampler: Sampler, diagnosis: NodeDiagnosis) -> Health | None:
        now = sampler.snapshot
        if sampler.stuck or now is None:
            return self._judge.unknown(STUCK if sampler.stuck else STARTING, time.monotonic())
        try:
            health = self._judge.look(now, diagnosis.hardware_report(now))
        except Exception:  # The death of this thread would end the exporter.
            if not self._check_fails:
                log.exception("the check for the node condition has failed")
            self._check_fails = True
            return self._judge.unknown(FAILED, time.monotonic())
        self._check_fails = False
        return health

    async def _keep_publishing(self) -> None:
        retry = _FIRST_RETRY_SECONDS
        while True:
            self._changed.clear()
            self._up = await self._publish()
            pause = POLL_SECONDS if self._up else retry
            retry = _FIRST_RETRY_SECONDS if self._up else min(2 * retry, POLL_SECONDS)
            # The pause is random, so that the nodes do not all call at once after an outage.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), pause * random.uniform(0.8, 1))

    async def _publish(self) -> bool:
        try:
            await self._publisher.publish()
        except Exception as error:  # Also for an answer that is not what the API would give.
            self._errors += 1
            # A refusal that follows an outage needs another fix, so each status is logged once.
            status = error.status if isinstance(error, ApiError) else None
            if status not in self._logged:
                self._logged.add(status)
                cause = str(error) if isinstance(error, ApiError) else repr(error)
                log.warning("cannot keep the node condition", server=self._api.url, error=cause)
            return False
        if not self._up:
            log.info("the node condition is kept", node=self._node, server=self._api.url)
        self._logged.clear()
        return True
